//! A part of a model as one command stream.

use std::sync::Arc;

use super::vela::Run;
use crate::diag::Report;
use crate::ir::Model;
use crate::program::Port;
use crate::rewrite::{Change, Optimization};

/// A graph without variables, and the stream that Vela made of it.
#[derive(Clone)]
pub(crate) struct Part {
    /// As it was cut from the user's model.
    pub source: Arc<Model<'static>>,
    /// As Vela got it. It may have more outputs than `source`.
    pub legal: Legal,
    /// What Vela got beyond the user's flags.
    pub flags: Vec<String>,
    pub run: Arc<Run>,
    /// In the stream's own scratch.
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// What else was done for it, one line each.
    pub notes: Vec<String>,
    /// Whether a fault of Vela's that no rule knows was worked round.
    pub is_rescued: bool,
}

/// A graph that is ready for Vela, and how it came about.
#[derive(Clone)]
pub(crate) struct Legal {
    pub model: Arc<Model<'static>>,
    pub changes: Vec<Change>,
    pub optimizations: Vec<Optimization>,
    pub report: Report,
}

impl Part {
    pub(super) fn scratch_size(&self) -> u64 {
        self.run.archive.scratch_size.max(1)
    }

    pub(crate) fn cycles(&self) -> u64 {
        self.run.summary.cycles
    }

    /// What the stream has in SRAM.
    pub(super) fn sram(&self) -> u64 {
        let (archive, summary) = (&self.run.archive, &self.run.summary);
        let scratch = if summary.scratch_is_in_dram { 0 } else { archive.scratch_size };
        let weights = if summary.weights_are_in_sram { archive.weights.len() as u64 } else { 0 };
        scratch + weights + archive.fast_scratch_size
    }
}

impl Legal {
    /// `model` as it is.
    pub(super) fn of(model: &Model<'_>) -> Self {
        let model = Arc::new(model.clone().detached());
        Self { model, changes: Vec::new(), optimizations: Vec::new(), report: Report::default() }
    }

    /// The same account of a model that was changed further.
    pub(super) fn with(&self, model: &Model<'_>) -> Self {
        Self { model: Arc::new(model.clone().detached()), ..self.clone() }
    }
}
