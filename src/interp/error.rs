//! Why a model did not run to the end.

use std::fmt;

use super::extents::{coordinates, extents};
use crate::diag::Report;
use crate::ir::{OpId, OpView};

/// Why a model was refused, or why a run gave no outputs.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The model is not valid TOSA, or has a dynamic shape.
    #[error("the model is not fit to run:\n{0}")]
    Invalid(Report),
    /// The model is valid, but uses something that the interpreter does not cover.
    #[error("{0}")]
    Unsupported(String),
    /// The model is past [`Options::max_memory`](super::Options::max_memory).
    #[error(
        "the tensors alive at one time take {} MiB, and the limit is {} MiB",
        needed.div_ceil(1 << 20),
        limit >> 20
    )]
    #[non_exhaustive]
    Memory {
        /// The bytes that a run would take.
        needed: u64,
        /// The bytes that it may take.
        limit: u64,
    },
    /// The model is past the limit on work or on nesting.
    #[error("{0}")]
    TooLarge(String),
    /// A tensor does not suit the use it was given for.
    #[error("{0}")]
    Input(String),
    /// A REQUIRE of the specification failed, so TOSA does not define the result.
    #[error("the result is undefined: {0}")]
    Undefined(Box<Fault>),
    /// A WHILE_LOOP went past [`Options::max_iterations`](super::Options::max_iterations).
    #[error("{0}")]
    LoopBound(Box<Fault>),
}

/// The operator at which a run stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// The operator, as the specification spells it.
    pub operator: String,
    /// The name of the tensor it was computing.
    pub tensor: String,
    /// The element of that tensor, if one is to blame.
    pub index: Option<Vec<usize>>,
    /// What went wrong, with the values involved.
    pub reason: String,
    /// The operator of the main graph that was executing: this one, or the control flow around it.
    pub(crate) outermost: Option<OpId>,
}

impl Fault {
    pub(super) fn new(op: OpView<'_>, id: OpId, element: Option<usize>, reason: String) -> Self {
        let result = op.output_values().next();
        Self {
            operator: op.kind.spec_name(),
            tensor: result.map(|it| it.name.to_string()).unwrap_or_default(),
            index: element.zip(result).map(|(flat, it)| coordinates(&extents(it), flat)),
            reason,
            outermost: Some(id),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} computing {:?}", self.operator, self.tensor)?;
        if let Some(index) = self.index.as_ref().filter(|it| !it.is_empty()) {
            write!(f, " at {index:?}")?;
        }
        write!(f, ": {}", self.reason)
    }
}
