//! Repairs that are made only to be measured.
//!
//! A plan needs each repair's verdict and cost, and not its operators. A small repair stays in the
//! draft, because later rules look back at it. A large one is taken out again, and its operator is
//! *left out*: kept as it is, with the errors on it ignored. So memory is that of one repair, and
//! an operator like one that was left out before takes no time.

use super::budget::Size;
use super::rule::Call;
use super::{Emitter, Purpose, Repair, Results, price};
use crate::diag::Refusal;
use crate::ir::{DType, OpKind, OpView, ValueId};

/// The most that a repair may take and stay in the draft.
const SMALL: Size = Size { operators: 24, bytes: 1 << 16 };

/// The verdict on a large repair, and what it took of the budget.
pub(super) type Verdict = (Result<Repair, Refusal>, Size);

/// The lengths of the draft's lists before a repair.
#[derive(Clone, Copy)]
struct Mark {
    ops: usize,
    values: usize,
    repairs: usize,
}

impl Emitter<'_> {
    /// Like [`lower`](Self::lower), for an operator of the source.
    pub(super) fn estimate(&self, call: Call) -> Results {
        let (site, mark) = (self.site.get(), self.mark());
        let has_verdicts = !self.verdicts.borrow().is_empty();
        let likeness = has_verdicts.then(|| self.likeness(&call));
        let known = likeness.and_then(|likeness| self.verdicts.borrow().get(&likeness).cloned());
        let (verdict, size) = match known {
            Some((verdict, size)) => {
                self.meter.spend(size);
                (verdict.map(|repair| Repair { site, ..repair }), size)
            }
            None => {
                let results = self.lower(call.clone());
                let size = self.meter.spent();
                let is_folded = results.iter().all(|&result| self.is_constant(result));
                let is_small = is_folded || size.within(SMALL);
                let Some(verdict) = self.judge(mark, &results, is_small) else { return results };
                self.roll_back(mark);
                (verdict, size)
            }
        };
        // A RESCALE's repair depends on the operator before it.
        if call.kind != OpKind::Rescale {
            self.verdicts.borrow_mut().insert(self.likeness(&call), (verdict.clone(), size));
        }
        match verdict {
            Ok(repair) => {
                self.draft.borrow_mut().repairs.push(Repair { is_left_out: true, ..repair })
            }
            Err(refusal) => self.refuse(refusal),
        }
        let repaired = self.site.replace(site);
        self.keep(call.op.clone());
        self.site.set(repaired);
        call.op.outputs.clone()
    }

    /// Prices the repair made since `mark`, if any. A large one is taken off the list and judged.
    fn judge(
        &self,
        mark: Mark,
        results: &[ValueId],
        is_small: bool,
    ) -> Option<Result<Repair, Refusal>> {
        let draft = &mut *self.draft.borrow_mut();
        let refusal = self.meter.excess().or(self.refusal.borrow().clone());
        let Some(repair) = draft.repairs.get_mut(mark.repairs) else {
            return refusal.filter(|_| !is_small).map(Err);
        };
        let ops = price::live_ops(&draft.block, mark.ops, results);
        if self.purpose == Purpose::Price && self.is_for_npu {
            repair.cost = price::of(&draft.block, &ops, results, &*self.backend);
        }
        if is_small {
            return None;
        }
        let mut ops = ops.iter().map(|&op| draft.block.view(op));
        let foreign = ops.find(|&op| !op.inputs.is_empty() && !self.backend.accepts(op));
        let obstacle = foreign.map(|op| {
            let lacks = || Refusal::inexact(format!("it would need {}", op.kind.spec_name()));
            Self::type_obstacle(op).unwrap_or_else(lacks)
        });
        Some(refusal.or(obstacle).map_or(Ok(*repair), Err))
    }

    /// Why the types of `op` keep it off the NPU, if they do.
    pub(in crate::passes::rewrite) fn type_obstacle(op: OpView<'_>) -> Option<Refusal> {
        let mut dtypes = op.input_values().chain(op.output_values()).map(|value| value.dtype);
        if dtypes.clone().any(DType::is_float) {
            return Some(Refusal::Float);
        }
        let unstorable = dtypes.find(|dtype| matches!(dtype, DType::I48 | DType::I64));
        unstorable.map(|dtype| Refusal::Unstorable { dtype })
    }

    fn mark(&self) -> Mark {
        let draft = self.draft.borrow();
        Mark { ops: draft.block.ops.len(), values: draft.facts.len(), repairs: draft.repairs.len() }
    }

    fn roll_back(&self, mark: Mark) {
        let draft = &mut *self.draft.borrow_mut();
        draft.block.ops.truncate(mark.ops);
        draft.block.values.truncate(mark.values);
        draft.facts.truncate(mark.values);
        draft.repairs.truncate(mark.repairs);
        self.constants.take();
        self.conversions.take();
        self.evaluations.borrow_mut().retain(|_, result| result.index() < mark.values);
    }
}
