//! What a verification found.

use super::deviation::Deviation;
use super::runner::PlayFault;
use super::slots::SlotError;
use crate::diag::Origin;
use crate::interp::{self, Fault, Port, Scalar, Tensor, coordinates};
use crate::ir::{Model, Site};

/// The answer. It displays as one line for a person, or up to three for a difference.
#[derive(Debug)]
#[must_use]
#[non_exhaustive]
pub enum Outcome {
    /// The two sides agreed on every input on which the first is defined, and there was at least one.
    Equal(Coverage),
    /// They disagree.
    Mismatch(Box<Mismatch>),
    /// Nothing was shown either way.
    NotVerified(Obstacle),
}

/// What a model is compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Subject {
    /// Another model.
    Model,
    /// A command stream, on the simulator of the NPU.
    Stream,
    /// Command streams on the simulator, with operators on the CPU between them.
    Mixed,
    /// Firmware that leaves nothing to the NPU.
    Cpu,
}

/// How much was tried.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Coverage {
    /// The runs in which both sides gave the same outputs.
    pub compared: u64,
    /// The runs that did not count, because the first model was undefined or reached the loop bound.
    pub discarded: u64,
    /// Whether the runs prove the models equal on every input on which the first is defined.
    pub exhaustive: bool,
    /// What the first model was compared with.
    pub subject: Subject,
    /// An inner tensor that both models have, and that differed although no output did.
    pub inner_difference: Option<String>,
    /// The differences that the tolerance allowed, if there were any.
    pub deviation: Option<Deviation>,
    pub(super) floats: bool,
    pub(super) stateful: bool,
}

/// An input on which the models disagree.
#[derive(Debug)]
#[non_exhaustive]
pub struct Mismatch {
    /// The inputs by name. Given back as [`Options::inputs`](super::Options), they show it again.
    /// If it took several inferences, each has a leading axis with a frame for each.
    pub inputs: Vec<(String, Tensor)>,
    /// Which inference since the reset, from 1. Only a model with variables runs more than one.
    pub inference: u32,
    /// Which of the given frames, from 0, if several were given.
    pub frame: Option<usize>,
    /// The differences on all the inputs, if the comparison went on after this one.
    pub deviation: Option<Deviation>,
    /// How they disagree.
    pub cause: Cause,
    /// The first operator of the first model that goes wrong, where it can be found.
    pub culprit: Option<Culprit>,
    pub(super) subject: Subject,
}

/// An operator of the user's model.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Culprit {
    /// The operator, as the model's format spells it: TOSA's `CONV2D`, or TFLite's `FULLY_CONNECTED`.
    pub operator: String,
    /// The name of the tensor that it computes.
    pub tensor: String,
    /// Where it came from, if the exporter said.
    pub origin: Option<Origin>,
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
    /// The model is defined, and the firmware does something that a board would suffer from.
    Fault(PlayFault),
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
    /// The interpreter cannot run the model that firmware is to be compared with.
    #[error("cannot interpret the model: {0}")]
    Model(interp::Error),
    /// The simulator cannot start the firmware.
    #[error("{0}")]
    Unplayable(PlayFault),
    /// The ports of a command stream are not the model's.
    #[error("the stream does not suit the model: {0}")]
    Slots(#[from] SlotError),
    /// A port is a float in the first model and an integer in the second.
    #[error("BEFORE has the port {before} where AFTER has {after}")]
    #[non_exhaustive]
    FloatPort {
        /// In the first model.
        before: Box<Port>,
        /// In the second.
        after: Box<Port>,
    },
    /// Their inputs or outputs do not correspond.
    #[error("{0}")]
    Ports(String),
    /// A given input does not suit them.
    #[error("{0}")]
    Input(String),
    /// Every input was discarded.
    #[error(
        "{} has no result on any input tried ({discarded} in all); on the last, {last}",
        subject.names()[0]
    )]
    #[non_exhaustive]
    NeverDefined {
        /// How many there were.
        discarded: u64,
        /// Why the last one was.
        last: Box<Fault>,
        /// What it was to be compared with.
        subject: Subject,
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

impl Subject {
    /// What messages call the two sides.
    pub(super) fn names(self) -> [&'static str; 2] {
        match self {
            Self::Model => ["BEFORE", "AFTER"],
            Self::Stream => ["the model", "the command stream"],
            Self::Mixed | Self::Cpu => ["the model", "the firmware"],
        }
    }
}

impl Coverage {
    pub(super) fn none(subject: Subject) -> Self {
        Self {
            compared: 0,
            discarded: 0,
            exhaustive: false,
            subject,
            inner_difference: None,
            deviation: None,
            floats: false,
            stateful: false,
        }
    }
}

impl Culprit {
    /// The operator of `model` that stands for the user's at `site`.
    pub(crate) fn at(model: &Model<'_>, site: Site) -> Option<Self> {
        let mut ops = model.blocks().flat_map(|(id, block)| {
            block.op_ids().map(move |op| (Site { block: id, op }, block.view(op)))
        });
        let (_, op) =
            ops.find(|(own, op)| op.origin.unwrap_or(*own) == site && !op.inputs.is_empty())?;
        let original = model.import.original.as_deref();
        let own = original.and_then(|original| original.operator_at(&op.location));
        let result = own.and_then(|own| original?.tensors.get(own.outputs.first()?));
        let result = result.map(|tensor| tensor.name.clone()).filter(|name| !name.is_empty());
        Some(Self {
            operator: own.map_or_else(|| op.kind.spec_name(), |own| own.name.clone()),
            tensor: result.or_else(|| Some(op.output_values().next()?.name.to_string()))?,
            origin: Origin::parse(&op.location),
        })
    }
}

impl Difference {
    pub(super) fn between(name: &str, before: &Tensor, after: &Tensor) -> Option<Self> {
        if before.data() == after.data() {
            return None;
        }
        let flat = (0..before.count()).find(|&flat| before.cell(flat) != after.cell(flat))?;
        Some(Self {
            tensor: name.into(),
            index: coordinates(before.shape(), flat),
            before: before.scalar(flat),
            after: after.scalar(flat),
        })
    }
}

impl From<Obstacle> for Outcome {
    fn from(obstacle: Obstacle) -> Self {
        Self::NotVerified(obstacle)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::OpKind;

    #[test]
    fn the_culprit_in_a_tflite_model_is_its_own_operator() {
        let file = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tflite/models/hybrid_layer.tflite");
        let source = crate::Source::open(file).unwrap();
        let model = source.model().unwrap();
        let block = model.main_id().unwrap();
        let ops: Vec<_> = model[block].op_ids().collect();
        let op = ops.into_iter().rfind(|&op| model[block][op].kind == OpKind::Conv2d).unwrap();
        let last = Culprit::at(&model, Site { block, op }).unwrap();
        assert_eq!(last.to_string(), "FULLY_CONNECTED computing \"t1_9\"");
    }
}
