//! The graph under search: its prefixes, and its spellings with changes made.

use std::hash::{Hash, Hasher};

use itertools::Itertools;

use super::change::{Change, give_plain_names, is_view};
use crate::edit::{self, Editor};
use crate::faults::{self, Workaround};
use crate::ir::{Block, DType, Model, OpId, OpKind, Site, ValueId, Wiring};
use crate::target::Npu;

/// The most changes that are tried for one suspect.
const MAX_CANDIDATES: usize = 14;
/// How many operators before a suspect may be to blame. Vela fuses short chains only.
const REACH: usize = 3;

/// One change at one operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Step {
    pub op: OpId,
    pub change: Change,
}

impl Hash for Step {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.op.hash(hasher);
    }
}

/// A graph in an order of execution. Steps name its operators, whatever other steps do.
pub(super) struct Draft<'m> {
    pub block: Block<'m>,
    wiring: Wiring,
    npu: Npu,
}

impl<'m> Draft<'m> {
    pub fn of(model: &Model<'m>, npu: Npu) -> Option<Self> {
        let mut block = model.main()?.clone();
        edit::tidy(&mut block);
        Some(Self { wiring: Wiring::of(&block), block, npu })
    }

    fn computes(&self, op: OpId) -> bool {
        !self.block[op].inputs.is_empty() && self.block[op].outputs.len() == 1
    }

    fn operators(&self) -> impl Iterator<Item = OpId> {
        self.block.op_ids().filter(|&op| self.computes(op))
    }

    /// The operators that stand for the user's operator at `site`.
    pub fn made_from(&self, site: Site) -> Vec<OpId> {
        self.operators().filter(|&op| self.block[op].origin == Some(site)).collect()
    }

    /// The operators with which a prefix can end, and the last of all. An int48 cannot be an
    /// output, and a view adds nothing.
    pub fn prefix_ends(&self) -> Vec<OpId> {
        let (mut ends, mut needed_until) = (Vec::new(), None);
        for op in self.operators() {
            let result = self.block[op].outputs[0];
            if self.block[result].dtype == DType::I48 {
                needed_until =
                    needed_until.max(self.wiring.consumers(result).iter().max().copied());
            }
            if needed_until <= Some(op) && !is_view(self.block[op].kind) {
                ends.push(op);
            }
        }
        ends.into_iter().chain(self.operators().last()).dedup().collect()
    }

    /// The graph with `steps` made, up to `last` if that is given.
    pub fn spell(&self, steps: &[Step], last: Option<OpId>) -> Model<'m> {
        let mut editor =
            Editor::of_block(last.map_or_else(|| self.block.clone(), |last| self.prefix(last)));
        let within = steps.iter().filter(|step| last.is_none_or(|last| step.op <= last));
        // What replaces an operator takes over the copies round it.
        for step in within.sorted_by_key(|step| (step.change.replaces(), step.op)) {
            if editor.is_live(step.op) {
                step.change.apply(&mut editor, step.op, self.npu);
            }
        }
        let mut block = editor.finish_block();
        if steps.iter().any(|step| step.change == Change::PlainNames) {
            give_plain_names(&mut block);
        }
        Model::of_block(block)
    }

    /// The operators up to `last`, with an output for each result that the rest needs.
    fn prefix(&self, last: OpId) -> Block<'m> {
        let mut block = self.block.clone();
        block.ops.truncate(last.index() + 1);
        let results =
            self.operators().take_while(|&op| op <= last).map(|op| self.block[op].outputs[0]);
        let outputs = results.filter_map(|result| match self.block.outputs.contains(&result) {
            true => Some(result),
            false if self.wiring.consumers(result).iter().any(|&op| op > last) => {
                self.behind_views(result)
            }
            false => None,
        });
        block.outputs = outputs.unique().collect();
        block
    }

    /// The computed tensor that `value` is a view of, if there is one.
    fn behind_views(&self, mut value: ValueId) -> Option<ValueId> {
        loop {
            let op = self.wiring.producer(value).filter(|&op| self.computes(op))?;
            if !is_view(self.block[op].kind) {
                return Some(value);
            }
            value = self.block[op].inputs[0];
        }
    }

    fn producers(&self, op: OpId) -> impl Iterator<Item = OpId> {
        let producers =
            self.block[op].inputs.iter().filter_map(|&value| self.wiring.producer(value));
        producers.filter(|&op| self.computes(op))
    }

    /// The steps at `suspects` and near them, up to `last`. The cheap and the near come first.
    pub fn candidates(&self, suspects: &[OpId], last: Option<OpId>) -> Vec<Step> {
        let mut near: Vec<OpId> = suspects.iter().rev().copied().collect();
        for _ in 0..REACH {
            let before: Vec<_> = near.iter().flat_map(|&op| self.producers(op)).collect();
            near = near.into_iter().chain(before).unique().take(MAX_CANDIDATES).collect();
        }
        let readers =
            suspects.iter().flat_map(|&op| self.wiring.consumers(self.block[op].outputs[0]));
        near.extend(
            readers.filter(|&&op| self.computes(op) && last.is_none_or(|last| op <= last)).take(2),
        );
        let steps = near.iter().unique().enumerate().flat_map(|(distance, &op)| {
            let changes = Change::all_at(&self.block, op, self.npu).into_iter();
            changes.map(move |change| {
                (distance + if change.is_cheap() { 0 } else { 2 }, Step { op, change })
            })
        });
        let steps = steps.sorted_by_key(|&(rank, _)| rank).map(|(_, step)| self.canonical(step));
        steps.unique().take(MAX_CANDIDATES).collect()
    }

    /// A copy for the only reader of a tensor is the same as a copy for all its readers.
    fn canonical(&self, step: Step) -> Step {
        let Change::Workaround(Workaround::CopyOperand(index)) = step.change else { return step };
        let value = self.block[step.op].inputs[index];
        let is_only_use =
            self.wiring.consumers(value).len() == 1 && !self.block.outputs.contains(&value);
        match self.wiring.producer(value) {
            Some(op) if is_only_use => {
                Step { op, change: Change::Workaround(Workaround::CopyResult) }
            }
            _ => step,
        }
    }

    /// Whether two steps are the same change among the same kinds of operator.
    pub fn is_like(&self, first: Step, second: Step) -> bool {
        let pattern = |Step { op, change }| {
            let kind = |op: OpId| (self.block[op].kind, self.block.view(op).output().dtype);
            let readers = self.wiring.consumers(self.block[op].outputs[0]).iter();
            let readers: Vec<_> = readers.map(|&op| self.block[op].kind).collect();
            (change, kind(op), self.producers(op).map(kind).collect::<Vec<_>>(), readers)
        };
        pattern(first) == pattern(second)
    }

    pub fn all_like(&self, step: Step) -> Vec<Step> {
        let steps = self.operators().map(|op| Step { op, ..step });
        let fits =
            |other: &Step| Change::all_at(&self.block, other.op, self.npu).contains(&step.change);
        steps.filter(|&other| self.is_like(step, other)).filter(fits).collect()
    }

    /// Plain names, and a copy of each operand but an accumulator on its way to its RESCALE.
    pub fn sweep(&self) -> Vec<Step> {
        let names = self.operators().take(1).map(|op| Step { op, change: Change::PlainNames });
        let copies = self.operators().flat_map(|op| {
            let is_accumulator = self.block[op].kind == OpKind::Rescale
                && self
                    .producers(op)
                    .any(|producer| self.block[producer].attr.acc_type().is_some());
            let is_wanted = move |workaround: &Workaround| match workaround {
                Workaround::CopyOperand(_) => !is_accumulator,
                Workaround::CopyResult => self.block.outputs.contains(&self.block[op].outputs[0]),
                _ => false,
            };
            let workarounds = faults::workarounds(&self.block, op).into_iter().filter(is_wanted);
            workarounds.map(move |workaround| Step { op, change: Change::Workaround(workaround) })
        });
        names.chain(copies).collect()
    }
}
