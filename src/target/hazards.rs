//! Pairs of operators that Vela compiles rightly one by one, and wrongly or not at all together.
//!
//! Each function names the edge between the two. A plain copy on that edge keeps them apart.

use super::fusion::{OperandScaling, Scaling};
use super::graph::{Edge, Graph, HORIZON, is_erased};
use super::limits::{MAX_STRIDE, NARROW};
use super::transposition::{self, Transposition};
use super::window::{self, Sweep};
use crate::ir::{DType, OpKind, OpView, ValueId};

/// Where a hazard lies, seen from the operator that was asked about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Operand,
    /// The value that the next operator reads.
    Result(ValueId),
}

/// Why a RESCALE by 1 must not be folded into an operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Misfusion {
    /// Vela fails, because the NPU operation would have these types.
    Types,
    /// Vela loses the RESCALE's change of type or zero point, or applies it with the wrong sign.
    Values,
}

impl<'g> Graph<'g> {
    /// Every edge that needs a copy, in order. A TILE by all ones is a copy that Vela keeps.
    pub(crate) fn hazards(self) -> Vec<Edge> {
        let mut edges = Vec::new();
        for id in self.block.op_ids().filter(|&id| self.wiring.is_live(id) && (self.is_valid)(id)) {
            let op = self.block.view(id);
            let on_operand = |found: bool| found.then_some(Side::Operand);
            let sides = match op.kind {
                OpKind::Rescale => [
                    on_operand(self.misplaces_saturation(op) || self.mixes_channels(op)),
                    on_operand(self.misreads_part(op)),
                    self.miswrites_part(op).or(self.misfusion(op).map(|(side, _)| side)),
                    self.confuses_shapes(op),
                ],
                _ => [
                    on_operand(
                        self.mismatched_factors(op).is_some()
                            || self.unfit_host(op).is_some()
                            || self.drops_zero_point(op)
                            || self.pads_large_stride(op)
                            || self.swallows_output(op)
                            || self.outgrows_transposition(op)
                            || self.transposes_among_weights(op)
                            || self.misreads_part(op),
                    ),
                    self.misfusion(op).map(|(side, _)| side),
                    self.confuses_shapes(op),
                    self.miswrites_part(op),
                ],
            };
            edges.extend(sides.into_iter().flatten().filter_map(|side| match side {
                Side::Operand => Some(Edge { op: id, operand: 0 }),
                Side::Result(value) => self.edge_from(value),
            }));
        }
        edges.sort_unstable();
        edges.dedup();
        edges
    }

    /// The factors of an ADD or SUB whose operands Vela scales in a mode that cannot express them.
    pub(crate) fn mismatched_factors(self, op: OpView<'_>) -> Option<[i64; 2]> {
        if !matches!(op.kind, OpKind::Add | OpKind::Sub) {
            return None;
        }
        match self.operand_scaling(op)? {
            OperandScaling::Mismatched(factors) => Some(factors),
            OperandScaling::Exact => None,
        }
    }

    /// Whether fusing `rescale` moves the saturation of its narrow operand to after the scaling.
    pub(crate) fn misplaces_saturation(self, rescale: OpView<'_>) -> bool {
        let Some(scaling) = Scaling::of(rescale).filter(|it| NARROW.contains(&it.from.dtype))
        else {
            return false;
        };
        if self.is_clipped_once_merged(rescale, scaling) || self.scales_negation(rescale, scaling) {
            return true;
        }
        // A RESCALE by 1 that is fused itself leaves its host free to take another.
        let through_rescale = || {
            let first = self.feeder(rescale.inputs[0])?;
            let vanishes =
                Scaling::of(first).is_some_and(|it| it.is_by_one() && it.to.zero_point == 0);
            let host = self.host_before(first).filter(|_| vanishes)?;
            (scaling.from.zero_point == 0 && self.could_host(host, scaling)).then_some(first)
        };
        let Some(host) = self.host_before(rescale).or_else(through_rescale) else { return false };
        let (least, greatest) = scaling.from.bounds();
        let result = (self.range)(rescale.outputs[0]);
        // The range of an unsigned result is that of its bits as signed, which says nothing here.
        let clipped = !scaling.is_by_one() && (result.lo < least || result.hi > greatest)
            || scaling.to.unsigned
                && scaling.to.zero_point != 0
                && matches!(host.kind, OpKind::Rescale | OpKind::ReduceMin);
        let moved =
            !scaling.is_by_one() || scaling.to.zero_point != 0 && scaling.from.dtype == DType::I8;
        // Two RESCALEs by 1, there and back, merge into a clamp that their reader then drops.
        let returns = |first: Scaling| {
            first.is_by_one() && first.from.dtype.bits() <= scaling.to.dtype.bits()
        };
        let dropped = Scaling::of(host).is_some_and(returns)
            && self.readers(rescale.outputs[0]).next().is_some()
            && !self.fuses_forward(rescale);
        clipped || (moved || dropped) && self.may_saturate(host)
    }

    /// Whether `rescale` fuses backwards only once the RESCALE after it has narrowed its result.
    fn is_clipped_once_merged(self, rescale: OpView<'_>, scaling: Scaling) -> bool {
        let next = self.follower(rescale).map(|(next, _)| next);
        let Some(next) = next.filter(|&it| self.host_before(it).is_some()) else { return false };
        let last = self.last_merged(next);
        let merged = Scaling::of(last).map(|it| Scaling { to: it.to, ..scaling });
        let (least, greatest) = scaling.from.bounds();
        let result = (self.range)(last.outputs[0]);
        !scaling.is_by_one()
            && (result.lo < least || result.hi > greatest)
            && merged.is_some_and(|it| self.host_of(rescale, it).is_some())
    }

    /// Whether `rescale` and the next merge into one that scales, and so into a saturating NEGATE.
    fn scales_negation(self, rescale: OpView<'_>, scaling: Scaling) -> bool {
        let Some(negate) = self.feeder(rescale.inputs[0]).filter(|it| it.kind == OpKind::Negate)
        else {
            return false;
        };
        let next = self.scaling_after(rescale).filter(|_| scaling.from.is_plain());
        next.is_some_and(|it| it.is_by_one() != scaling.is_by_one()) && self.may_saturate(negate)
    }

    fn could_host(self, host: OpView<'_>, scaling: Scaling) -> bool {
        use OpKind::*;
        match host.kind {
            Conv2d | Conv3d | DepthwiseConv2d => true,
            Maximum | Minimum | ArithmeticRightShift | TransposeConv2d | Resize => false,
            _ => scaling.factor.is_some(),
        }
    }

    fn may_saturate(self, op: OpView<'_>) -> bool {
        let (least, greatest) = op.output().dtype.bounds().unwrap_or_default();
        let operand = || (self.range)(op.inputs[0]);
        match (op.kind, Scaling::of(op)) {
            (OpKind::Negate, _) => {
                let zero_point = op.input(1).int(0).unwrap_or(0);
                zero_point - operand().lo > greatest || zero_point - operand().hi < least
            }
            (_, Some(it)) if it.is_by_one() && !it.from.unsigned => {
                operand().lo - it.from.zero_point < least
                    || operand().hi - it.from.zero_point > greatest
            }
            (_, Some(_)) => {
                let result = (self.range)(op.outputs[0]);
                result.lo == least || result.hi == greatest
            }
            _ => false,
        }
    }

    /// Whether a per-channel RESCALE ends up on an operation whose channels are numbered otherwise.
    pub(crate) fn mixes_channels(self, rescale: OpView<'_>) -> bool {
        if Scaling::of(rescale).is_none_or(|it| it.factor.is_some()) {
            return false;
        }
        let channels = rescale.input(0).dims.last();
        match self.joined(rescale) {
            Some(join) => join.input(0).dims.last() != channels,
            None => self.host_before(rescale).is_some_and(|it| it.output().dims.last() != channels),
        }
    }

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

    /// Whether a TRANSPOSE of a constant takes several steps. Vela places the tensors between them
    /// in the operand's memory, which is read-only.
    pub(crate) fn transposes_among_weights(self, op: OpView<'_>) -> bool {
        op.kind == OpKind::Transpose
            && self.is_known(op.inputs[0])
            && Transposition::within(op).is_some_and(|it| it.swaps().len() > 1)
    }

    /// The operator that Vela wrongly merges a CLAMP or TABLE into: a narrowing CAST or ARGMAX,
    /// which has clamping off, or a RESCALE whose result is unsigned.
    pub(crate) fn unfit_host(self, op: OpView<'_>) -> Option<OpKind> {
        if !matches!(op.kind, OpKind::Clamp | OpKind::Table) {
            return None;
        }
        let host = self.feeder(op.inputs[0])?;
        let narrows = || host.output().dtype.bits() < host.input(0).dtype.bits();
        // ARGMAX ends in a CAST from int16. Such a CAST narrows once it takes a RESCALE to int8.
        let casts_int16 = |op: &OpView<'_>| {
            op.kind == OpKind::ArgMax || op.kind == OpKind::Cast && op.input(0).dtype == DType::I16
        };
        if op.kind == OpKind::Clamp
            && Scaling::of(host).is_some_and(|it| it.is_by_one() && it.to.dtype == DType::I8)
            && let Some(cast) = self.host_before(host).filter(casts_int16)
        {
            return Some(cast.kind);
        }
        let unclamped = op.kind == OpKind::Clamp && host.kind == OpKind::Cast && narrows();
        (unclamped || Scaling::of(host).is_some_and(|it| it.to.unsigned)).then_some(host.kind)
    }

    /// The PAD that Vela turns into the padding of convolution `op`.
    pub(crate) fn folded_pad(self, op: OpView<'_>) -> Option<OpView<'g>> {
        if !matches!(op.kind, OpKind::Conv2d | OpKind::DepthwiseConv2d) {
            return None;
        }
        let pad = self.source(op.inputs[0]).filter(|pad| pad.kind == OpKind::Pad)?;
        let widths: Vec<i64> = pad.input(1).ints().collect();
        let [outer @ .., top, _, left, _, 0, 0] = &widths[..] else { return None };
        let sweeps = Sweep::both(op);
        let folds = pad.input(2).int(0) == Some(0)
            && outer.iter().all(|&width| width == 0)
            && pad
                .output()
                .dims
                .iter()
                .rev()
                .skip(1)
                .take(2)
                .eq(op.input(0).dims[1..3].iter().rev())
            && sweeps
                .iter()
                .zip([top, left])
                .all(|(it, &before)| !it.is_padded() && before < it.reach());
        folds.then_some(pad)
    }

    /// Whether a convolution loses its input zero point to the PAD that is folded into it.
    pub(crate) fn drops_zero_point(self, op: OpView<'_>) -> bool {
        self.folded_pad(op).is_some() && op.input(3).int(0) != Some(0)
    }

    /// Whether folding a PAD into a convolution gives padding to a stride that allows none.
    pub(crate) fn pads_large_stride(self, op: OpView<'_>) -> bool {
        op.attr.stride().iter().any(|&stride| i64::from(stride) > MAX_STRIDE)
            && self.folded_pad(op).is_some_and(|pad| pad.input(0).dims != pad.output().dims)
            && window::stride_limit(op, true).is_some()
    }

    /// Whether a TRANSPOSE is too large only because Vela merges the ones before it into it.
    fn outgrows_transposition(self, op: OpView<'_>) -> bool {
        op.kind == OpKind::Transpose
            && transposition::oversized(op).is_none()
            && self.oversized_transposition(op).is_some()
    }

    /// The kind of a later operator that reads the weights of `depthwise`, and so sees them with
    /// the last two axes merged. A copy does not help: it would be such a reader too.
    pub(crate) fn shares_depthwise_weights(self, depthwise: OpView<'_>) -> Option<OpKind> {
        let weights = depthwise.inputs[1];
        let as_weights =
            |op: OpView<'_>| op.kind == OpKind::DepthwiseConv2d && op.inputs[0] != weights;
        // The reader does this before dead operators go, so `depthwise` may be one of them.
        let first = self.wiring.producer(depthwise.outputs[0])?;
        let mut later = self.readers(weights).filter(|&(id, _)| id >= first).map(|(_, op)| op);
        let other = later.find(|&op| !as_weights(op) && op.kind != OpKind::Reshape)?;
        (self.block[weights].dims[..3] != [1, 1, 1]).then_some(other.kind)
    }

    /// Whether Vela merges the operator that writes a graph output into `op`, and so loses it.
    pub(crate) fn swallows_output(self, op: OpView<'_>) -> bool {
        let Some(&operand) = op.inputs.first() else { return false };
        match op.kind {
            OpKind::Conv2d | OpKind::DepthwiseConv2d => {
                self.folded_pad(op).is_some() && self.is_output(operand)
            }
            OpKind::Transpose if !is_erased(op) => self.merged_transposition(op).1,
            _ => false,
        }
    }
}
