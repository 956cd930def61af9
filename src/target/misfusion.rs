//! RESCALEs by 1 that Vela folds into an operator that cannot carry them.

use super::fusion::Scaling;
use super::graph::{Graph, HORIZON};
use super::hazards::Side;
use super::window;
use crate::ir::{DType, OpKind, OpView, ValueId};

/// Why a RESCALE by 1 must not be folded into an operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Misfusion {
    /// Vela fails, because the NPU operation would have these types.
    Types,
    /// Vela loses the RESCALE's change of type or zero point, or applies it with the wrong sign.
    Values,
}

impl<'g> Graph<'g> {
    /// Whether a RESCALE by 1 is folded into an operator that Vela rewrites only afterwards.
    pub(crate) fn misfusion(self, op: OpView<'_>) -> Option<(Side, Misfusion)> {
        use OpKind::*;
        if op.kind == Rescale {
            return self.passes_on_unsigned(op);
        }
        if !matches!(op.kind, ArgMax | Cast | Negate | ReduceMin | Resize) {
            return self.loses_rescale(op).map(|result| (Side::Result(result), Misfusion::Types));
        }
        let is_free = |operand| op.kind != Negate || op.input(operand).int(0) == Some(0);
        if is_free(1) && self.merely_narrows_int48(op.inputs[0]) {
            return Some((Side::Operand, Misfusion::Types));
        }
        let after = self.scaling_after(op).filter(|_| is_free(2));
        let (next, result) = self.follower(op).unzip();
        if op.kind != Negate
            && let Some(after) = after.filter(|it| it.factor.is_none() && it.starts_by_one)
        {
            let fails = match op.kind {
                ReduceMin => !after.from.has_type_of(after.to),
                _ => op.kind == Cast && after.to.is_uint16(),
            };
            let fault = if fails { Misfusion::Types } else { Misfusion::Values };
            return Some((Side::Result(result?), fault));
        }
        if op.kind == Negate && after.is_some_and(|it| it.to.is_uint16() && it.factor.is_some()) {
            return Some((Side::Result(result?), Misfusion::Types));
        }
        if op.kind == ArgMax {
            return None;
        }
        let before = self.conversion_before(op.inputs[0]).filter(|_| is_free(1));
        // Vela works backwards from the outputs, so RESCALEs in a row merge first.
        let after = after.filter(|it| it.is_by_one()).and_then(|first| {
            Some(Scaling { to: Scaling::of(self.last_merged(next?))?.to, ..first })
        });
        let (from, to) = match (before, after) {
            (None, None) => return None,
            (Some(before), None) => (before.from, before.to),
            (None, Some(after)) => (after.from, after.to),
            (Some(before), Some(after)) => (before.from, after.to),
        };
        let uint16 = before.is_some_and(|it| it.from.is_uint16()) || to.is_uint16();
        let single_pixel = op.kind == Resize && op.input(0).dims[1..3] == [1, 1];
        let fault = match op.kind {
            Cast | Negate => uint16.then_some(Misfusion::Types)?,
            ReduceMin if uint16 || !from.has_type_of(to) => Misfusion::Types,
            Resize if single_pixel && !from.has_type_of(to) => Misfusion::Types,
            _ if from.has_type_of(to) && from.zero_point == to.zero_point => return None,
            _ => Misfusion::Values,
        };
        let changes_operand = before.is_some_and(|it| it.from != it.to && !to.is_uint16());
        let side = if changes_operand { Side::Operand } else { Side::Result(self.follower(op)?.1) };
        Some((side, fault))
    }

    /// What goes wrong when a RESCALE from an unsigned type merges with the operator after it.
    fn passes_on_unsigned(self, rescale: OpView<'_>) -> Option<(Side, Misfusion)> {
        let scaling = Scaling::of(rescale).filter(|it| it.from.unsigned)?;
        let (next, _) = self.follower(rescale)?;
        let moves = scaling.is_by_one() && scaling.can_move_forward();
        let needs_signed = match next.kind {
            OpKind::Rescale if moves || self.host_before(next).is_some() => {
                self.last_merged(next).output().dtype == DType::I32
            }
            kind => moves && kind == OpKind::ArgMax,
        };
        let saturates = scaling.from.bounds().1 - scaling.from.zero_point > scaling.to.bounds().1;
        let fault = match scaling.from.is_uint16() && needs_signed {
            true => Misfusion::Types,
            false => (moves && saturates).then_some(Misfusion::Values)?,
        };
        Some((Side::Result(rescale.outputs[0]), fault))
    }

    /// What the RESCALEs by 1 in front of `value` do together, as far back as the first change.
    fn conversion_before(self, value: ValueId) -> Option<Scaling> {
        let nearest = Scaling::of(self.rescales_by_one(value).next()?)?;
        let merged = || {
            let chain = self.rescales_by_one(value).filter_map(Scaling::of);
            chain
                .map(move |it| Scaling { from: it.from, ..nearest })
                .filter(|it| it.can_move_forward())
        };
        merged().find(|it| it.from != it.to).or_else(|| merged().next())
    }

    /// The result of the RESCALE by 1 that has to be fused into an int48 convolution, if what reads
    /// it prevents that: a RESCALE that scales and merges into it first, or readers that split it.
    fn loses_rescale(self, op: OpView<'_>) -> Option<ValueId> {
        let takes_only_one = op.kind == OpKind::TransposeConv2d || !window::is_planar(op);
        if !takes_only_one || op.output().dtype != DType::I48 || !self.absorbs_int48(op) {
            return None;
        }
        let (rescale, _) = self.follower(op)?;
        let next = |&it: &OpView<'g>| {
            Scaling::of(it).filter(|it| it.is_by_one() && it.to.is_plain())?;
            self.follower(it).map(|(next, _)| next)
        };
        let mut later = std::iter::successors(next(&rescale), next).take(HORIZON);
        let scales = later
            .any(|it| Scaling::of(it).is_some_and(|it| !it.starts_by_one && it.from.is_plain()));
        let is_split =
            op.attr.pad().iter().any(|&pad| pad > 0) && self.copies_for_readers(rescale).is_some();
        (scales || is_split).then_some(rescale.outputs[0])
    }

    /// Whether `value` is int48 after RESCALEs by 1. Vela's test that it fits overflows and passes,
    /// so the reader takes them over, and leaves the convolution with a result it cannot store.
    fn merely_narrows_int48(self, value: ValueId) -> bool {
        self.rescales_by_one(value).any(|rescale| rescale.input(0).dtype == DType::I48)
    }

    /// The RESCALEs by 1 that lead to `value` through tensors that can go, the nearest first.
    fn rescales_by_one(self, value: ValueId) -> impl Iterator<Item = OpView<'g>> {
        let by_one = move |value| {
            let rescale = self.feeder(value)?;
            Scaling::of(rescale).filter(|it| it.is_by_one() && it.to.is_plain()).map(|_| rescale)
        };
        std::iter::successors(by_one(value), move |it| by_one(it.inputs[0])).take(HORIZON)
    }
}
