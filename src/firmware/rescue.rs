//! Works round a fault of Vela's that no rule knows.

use crate::ir::{Model, Site};
use crate::target::Npu;

/// How Vela failed on a graph.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Failure {
    Crash,
    /// `site` is the origin of the first operator that goes wrong.
    Wrong { site: Option<Site> },
}

pub(super) struct Rescued<B> {
    pub built: B,
    pub line: String,
}

pub(super) fn search<B>(
    _legal: &Model<'_>,
    _npu: &Npu,
    first: Failure,
    _attempt: &mut dyn FnMut(&Model<'_>) -> Result<(B, u64), Failure>,
) -> Result<Rescued<B>, Option<Site>> {
    Err(if let Failure::Wrong { site } = first { site } else { None })
}
