//! Compiles a model that is shared out between the NPU and the CPU.
//!
//! A stream on which Vela fails in every spelling is cut in two at the culprit. An operator that
//! fails even alone goes to the CPU.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::compiler::Compiler;
use super::link::{Task, Tasks};
use super::partition::can_cross;
use super::partition::stages::{Sides, Stage, stages};
use super::{CpuReason, Error};
use crate::edit::{self, Extract};
use crate::ir::{Block, BlockId, HashMap, HashSet, Model, OpId, Site, ValueId, Wiring};
use crate::parallel;

/// After so many cuts in one build, something other than the model is wrong with Vela.
const MAX_CUTS: usize = 24;

/// By graph: the main one and those that it calls.
pub(super) type Placed = Vec<(BlockId, Sides)>;

pub(super) struct Splitter<'b> {
    compiler: Compiler<'b>,
    model: &'b Model<'b>,
    /// The inputs of the main graph that must overlap no output.
    guarded: HashSet<ValueId>,
    wirings: HashMap<BlockId, Wiring>,
    cuts: AtomicUsize,
}

impl<'b> Splitter<'b> {
    pub(super) fn new(compiler: Compiler<'b>, model: &'b Model<'b>, guarded: &[usize]) -> Self {
        let inputs = model.main().map_or(&[][..], |main| &main.inputs);
        let guarded = guarded.iter().map(|&at| inputs[at]).collect();
        let wirings = model.blocks().map(|(id, block)| (id, Wiring::of(block))).collect();
        Self { compiler, model, guarded, wirings, cuts: AtomicUsize::new(0) }
    }

    /// With `is_careful`, each stream is verified on its own.
    pub(super) fn compile(&self, placed: &Placed, is_careful: bool) -> Result<Tasks, Error> {
        let mut tasks = Tasks::new();
        for (id, sides) in placed {
            let compile = |stage| match stage {
                Stage::Cpu(ops) => Ok(vec![Task::Cpu(ops)]),
                Stage::Npu(ops) => self.stream(*id, &ops, is_careful),
            };
            let all = parallel::tasks(stages(&self.model[*id], sides).into_iter(), compile);
            tasks.insert(*id, all.into_iter().collect::<Result<Vec<_>, _>>()?.concat());
        }
        Ok(tasks)
    }

    fn stream(&self, id: BlockId, ops: &[OpId], is_careful: bool) -> Result<Vec<Task>, Error> {
        let (block, wiring) = (&self.model[id], &self.wirings[&id]);
        let inside: HashSet<OpId> = ops.iter().copied().collect();
        let leaves = |value: ValueId| {
            let mut readers = wiring.consumers(value).iter().filter(|&&op| wiring.is_live(op));
            wiring.is_output(value) || readers.any(|op| !inside.contains(op))
        };
        let Extract { block: piece, originals } = edit::extract(block, ops.iter().copied(), leaves);
        let [inputs, outputs]: [Vec<ValueId>; 2] = [&piece.inputs, &piece.outputs]
            .map(|ports| ports.iter().map(|port| originals[port.index()]).collect());
        // An input is only at risk from the stream that makes the outputs.
        let is_last =
            Some(id) == self.model.main_id() && outputs.iter().any(|&id| wiring.is_output(id));
        let guarded = (0..inputs.len()).filter(|&at| is_last && self.guarded.contains(&inputs[at]));
        let guarded: Vec<usize> = guarded.collect();
        let error = match self.compiler.compile(Model::of_block(piece), &guarded, is_careful) {
            Ok(part) => return Ok(vec![Task::Npu { part: Arc::new(part), inputs, outputs }]),
            Err(error) => error,
        };
        let reason = match &error {
            Error::Rejected(_) => CpuReason::Unsupported,
            Error::VelaFailed { .. } | Error::Miscompiled(_) => CpuReason::Miscompiled,
            _ => return Err(error),
        };
        tracing::debug!(operators = ops.len(), %error, "cutting a stream");
        if self.cuts.fetch_add(1, Ordering::Relaxed) >= MAX_CUTS {
            return Err(error);
        }
        let Some(cut) = place_to_cut(block, wiring, ops, error.culprit()) else {
            return Ok(ops.iter().map(|&op| Task::Cpu(vec![(op, reason)])).collect());
        };
        Ok([self.stream(id, &ops[..cut], is_careful)?, self.stream(id, &ops[cut..], is_careful)?]
            .concat())
    }
}

/// How many of `ops` to keep in the first half: up to `culprit`, or else half of them, or as near
/// to that as the types of the tensors in between allow.
fn place_to_cut(
    block: &Block<'_>,
    wiring: &Wiring,
    ops: &[OpId],
    culprit: Option<Site>,
) -> Option<usize> {
    let positions: HashMap<OpId, usize> = ops.iter().copied().zip(0..).collect();
    let (mut tied_until, mut places) = (0, Vec::new());
    for (position, &op) in ops.iter().enumerate() {
        places.extend((position > tied_until).then_some(position));
        let tied = block[op].outputs.iter().filter(|&&result| !can_cross(block[result].dtype));
        let readers =
            tied.flat_map(|&result| wiring.consumers(result)).filter_map(|op| positions.get(op));
        tied_until = readers.copied().fold(tied_until, usize::max);
    }
    let wanted = culprit.and_then(|site| ops.iter().position(|&op| block[op].origin == Some(site)));
    places.into_iter().min_by_key(|place| place.abs_diff(wanted.unwrap_or(ops.len() / 2)))
}
