//! Pairs of operators that Vela compiles rightly one by one, and wrongly or not at all together.
//!
//! Each function names the edge between the two. A plain copy on that edge keeps them apart.
//! The larger families have files of their own: `misfusion`, `parts`, `reshapes` and `saturation`.

use super::fusion::{OperandScaling, Scaling};
use super::graph::{Edge, Graph, is_erased};
use super::limits::MAX_STRIDE;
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
