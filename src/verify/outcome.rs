//! What a verification found.

use std::fmt;

use crate::interp::{self, Fault, Scalar, Tensor};

/// The answer. It displays as one or two lines for a person.
#[derive(Debug)]
#[must_use]
#[non_exhaustive]
pub enum Outcome {
    /// The models agreed on every input on which the first is defined, and there was at least one.
    Equal(Coverage),
    /// They disagree.
    Mismatch(Box<Mismatch>),
    /// Nothing was shown either way.
    NotVerified(Obstacle),
}

/// How much was tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Coverage {
    /// The runs in which both models gave the same outputs.
    pub compared: u64,
    /// The runs that did not count, because the first model was undefined or reached the loop bound.
    pub discarded: u64,
    /// Whether the runs prove the models equal on every input on which the first is defined.
    pub exhaustive: bool,
}

/// An input on which the models disagree.
#[derive(Debug)]
#[non_exhaustive]
pub struct Mismatch {
    /// The inputs by name. Given back as [`Options::inputs`](super::Options), they show it again.
    pub inputs: Vec<(String, Tensor)>,
    /// Which inference on those inputs, from 1. Only a model with variables runs more than one.
    pub inference: u32,
    /// How they disagree.
    pub cause: Cause,
}

/// How two models disagree.
#[derive(Debug)]
#[non_exhaustive]
pub enum Cause {
    /// They give different values.
    #[non_exhaustive]
    Values {
        /// The first output that differs.
        output: Difference,
        /// The earliest tensor on the way to it that both models have, and that differs too.
        first: Difference,
    },
    /// The first model is defined, and the second is not.
    Undefined(Fault),
}

/// The first element at which two tensors of one name differ.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Difference {
    /// The name.
    pub tensor: String,
    /// The element.
    pub index: Vec<usize>,
    /// Its value in the first model.
    pub before: Scalar,
    /// Its value in the second.
    pub after: Scalar,
}

/// Why the models could not be compared.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Obstacle {
    /// The interpreter cannot run the first model.
    #[error("cannot run BEFORE: {0}")]
    Before(interp::Error),
    /// The interpreter cannot run the second model.
    #[error("cannot run AFTER: {0}")]
    After(interp::Error),
    /// Their inputs or outputs do not correspond.
    #[error("{0}")]
    Ports(String),
    /// A given input does not suit them.
    #[error("{0}")]
    Input(String),
    /// Every input was discarded.
    #[error("BEFORE has no result on any input tried ({discarded} in all); on the last, {last}")]
    #[non_exhaustive]
    NeverDefined {
        /// How many there were.
        discarded: u64,
        /// Why the last one was.
        last: Box<Fault>,
    },
    /// No trial was asked for.
    #[error("no input was tried")]
    NoTrials,
}

impl Outcome {
    /// Whether this is [`Outcome::Equal`].
    pub fn is_equal(&self) -> bool {
        matches!(self, Self::Equal(_))
    }
}

impl From<Obstacle> for Outcome {
    fn from(obstacle: Obstacle) -> Self {
        Self::NotVerified(obstacle)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Equal(coverage) => write!(f, "verified: {coverage}"),
            Self::Mismatch(mismatch) => write!(f, "mismatch: {mismatch}"),
            Self::NotVerified(obstacle) => write!(f, "not verified: {obstacle}"),
        }
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (count, plural) = (self.compared, if self.compared == 1 { "" } else { "s" });
        match self.exhaustive {
            true => write!(f, "equal on every possible input, in {count} run{plural}")?,
            false => write!(f, "equal on {count} input{plural}")?,
        }
        match self.discarded {
            0 => Ok(()),
            count => write!(f, "; discarded {count} on which BEFORE has no result"),
        }
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.inference > 1 {
            write!(f, "in inference {} on the same inputs, ", self.inference)?;
        }
        match &self.cause {
            Cause::Values { output, first } if output.tensor == first.tensor => {
                write!(f, "the output {output}")
            }
            Cause::Values { output, first } => write!(f, "{first}\nand so the output {output}"),
            Cause::Undefined(fault) => write!(f, "BEFORE is defined but AFTER is not: {fault}"),
        }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { tensor, index, before, after } = self;
        write!(f, "{tensor:?} at {index:?} is {before} in BEFORE and {after} in AFTER")
    }
}
