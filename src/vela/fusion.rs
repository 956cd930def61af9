//! Which operator takes over each RESCALE: `FuseRescale` in `graphir_optimiser.cpp`.
//!
//! The NPU scales a result as it writes it, and some operands as it reads them. So a RESCALE
//! *fuses backwards* into the operator before it, its *host*, or *forwards* into its readers. One
//! that changes only the type and the zero point is *by 1*, and fuses almost anywhere.
//!
//! ```text
//! %a32 = rescale %a       forwards, into the ADD
//! %b32 = rescale %b       forwards, into the ADD
//! %sum = add %a32, %b32
//! %y   = rescale %sum     backwards: the ADD is its host
//! ```

use std::ops::Deref;

use crate::ir::{DType, OpId, OpKind, OpView, ValueId};
use crate::scaling::Scaling;
use crate::spec::typed;
use crate::target::cost::Fusing;
use crate::target::limits::NARROW;
use crate::target::resize::{self, Lowering};
use crate::target::{GraphView, HORIZON, is_erased, is_same_shape, window};

/// A graph, to which it dereferences, and what becomes of each of its RESCALEs.
pub(crate) struct Fusion<'g> {
    graph: GraphView<'g>,
    /// By the RESCALE's result.
    fates: Vec<Fate>,
}

#[derive(Clone, Copy, Default)]
struct Fate {
    host: Option<OpId>,
    forwards: bool,
}

/// How the NPU applies the RESCALEs in front of both operands of an operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OperandScaling {
    /// By the same whole factor.
    Equal,
    /// It scales this operand, and shifts the other by a fixed amount.
    One(usize),
    /// Unequal whole factors, for which Vela selects that mode although it does not fit.
    Mismatched([i64; 2]),
}

impl<'g> Fusion<'g> {
    pub(crate) fn of(graph: GraphView<'g>) -> Self {
        let mut fates = vec![Fate::default(); graph.block.values.len()];
        for (_, rescale) in graph.ops_of(&[OpKind::Rescale]) {
            let host = Scaling::of(rescale).and_then(|scaling| graph.host_for(rescale, scaling));
            fates[rescale.outputs[0].index()] = Fate {
                host: host.and_then(|host| graph.wiring.producer(host.outputs[0])),
                forwards: graph.readers_take(rescale),
            };
        }
        Self { graph, fates }
    }

    /// The operator that takes over `rescale` as the scaling of its own result.
    pub(crate) fn host_before(&self, rescale: OpView<'_>) -> Option<OpView<'g>> {
        self.fate(rescale).host.map(|host| self.graph.block.view(host))
    }

    /// Whether every reader takes over `rescale` as the scaling of an operand.
    pub(crate) fn fuses_forward(&self, rescale: OpView<'_>) -> bool {
        self.fate(rescale).forwards
    }

    /// The RESCALE that computes `operand`, if its readers take that over.
    pub(crate) fn scaling_of(&self, operand: ValueId) -> Option<OpView<'g>> {
        self.source(operand).filter(|&op| self.fuses_forward(op))
    }

    /// The tensor that is really read for `operand`: that before such a RESCALE.
    pub(crate) fn unscaled(&self, operand: ValueId) -> ValueId {
        self.scaling_of(operand).map_or(operand, |rescale| rescale.inputs[0])
    }

    /// The RESCALE that `op` is the host of.
    pub(crate) fn guest(&self, op: OpView<'_>) -> Option<OpView<'g>> {
        self.follower(op).map(|(next, _)| next).filter(|&next| self.host_before(next).is_some())
    }

    /// The last of the RESCALEs that fuse backwards into `op`, or else `op`.
    pub(crate) fn last_merged(&self, op: OpView<'g>) -> OpView<'g> {
        std::iter::successors(Some(op), |&op| self.guest(op)).take(HORIZON).last().unwrap_or(op)
    }

    /// Whether `rescale`, with those merged into it, is left for `RewriteRescale` to make a MUL of.
    pub(crate) fn becomes_mul(&self, rescale: OpView<'g>) -> bool {
        let last = self.last_merged(rescale);
        // If `last` is another and fuses forwards, it leaves `rescale` behind.
        let reads_int32 = rescale.input(0).dtype == DType::I32 && !self.fuses_forward(rescale);
        let writes_int32 = last.output().dtype == DType::I32 && !self.fuses_forward(last);
        // Vela works backwards from the outputs, so the host is offered them all as one.
        let merged = Scaling::of(rescale).zip(Scaling::of(last).filter(|_| writes_int32));
        let host = match merged {
            Some((first, last)) => self.host_for(rescale, Scaling { to: last.to, ..first }),
            None => self.host_before(rescale),
        };
        (reads_int32 || writes_int32) && host.is_none()
    }

    /// The result of `rescale`, if several elementwise operators read it. `MakeSinglePathRescale`
    /// gives each a copy of the RESCALE, in the hope that it can take that over.
    pub(crate) fn copies_for_readers(&self, rescale: OpView<'_>) -> Option<ValueId> {
        let vanishes = |op: OpView<'_>| {
            (changes_nothing(op)
                || Scaling::of(op).is_some_and(|it| it.is_by_one() && it.from == it.to))
                && self.follower(op).is_some_and(|(next, _)| is_elementwise(next.kind))
        };
        let is_elementwise =
            |op: OpView<'_>| is_elementwise(op.kind) || self.fuses_forward(op) || vanishes(op);
        let count = |value: ValueId| {
            self.readers(value)
                .map(|(_, op)| is_elementwise(op).then_some(1))
                .sum::<Option<usize>>()
        };
        let result = self.renamed(rescale.outputs[0]);
        // The readers of a SLICE read the whole tensor.
        let uses = self.readers(result).map(|(_, op)| match op.kind {
            OpKind::Slice => {
                let part = self.renamed(op.outputs[0]);
                is_same_shape(&self.block[part].dims, &op.output().dims).then(|| count(part))?
            }
            _ => is_elementwise(op).then_some(1),
        });
        (uses.sum::<Option<usize>>()? > 1 && !self.wiring.is_output(result)).then_some(result)
    }

    fn fate(&self, op: OpView<'_>) -> Fate {
        op.outputs.first().map(|result| self.fates[result.index()]).unwrap_or_default()
    }
}

impl Fusing for Fusion<'_> {
    fn host_before(&self, rescale: OpView<'_>) -> Option<OpView<'_>> {
        self.host_before(rescale)
    }

    fn fuses_forward(&self, rescale: OpView<'_>) -> bool {
        self.fuses_forward(rescale)
    }
}

impl<'g> Deref for Fusion<'g> {
    type Target = GraphView<'g>;

    fn deref(&self) -> &GraphView<'g> {
        &self.graph
    }
}

impl<'g> GraphView<'g> {
    /// The RESCALE whose result is `value`, if the reader of `value` could take it over.
    pub(crate) fn scaling_before(self, value: ValueId) -> Option<Scaling> {
        Scaling::of(self.feeder(value)?).filter(|scaling| scaling.can_move_forward())
    }

    /// The SLICE that the reader of `value` takes over, perhaps along with a RESCALE by 1.
    pub(crate) fn slice_behind(self, value: ValueId) -> Option<OpView<'g>> {
        let source = self.wiring.has_any(&[OpKind::Slice]).then(|| self.source(value))??;
        let is_by_one = |_: &_| self.scaling_before(value).is_some_and(Scaling::is_by_one);
        let slice = match source.kind {
            OpKind::Rescale => self.slice(source.inputs[0]).filter(is_by_one)?,
            _ => self.slice(value)?,
        };
        is_same_shape(&slice.output().dims, &self.block[value].dims).then_some(slice)
    }

    /// The RESCALE that reads the result of `op`, if `op` could take it over.
    pub(crate) fn scaling_after(self, op: OpView<'_>) -> Option<Scaling> {
        Scaling::of(self.follower(op)?.0).filter(|scaling| scaling.from.is_plain())
    }

    /// The RESCALE that scales the result of `rescale`, if that is by 1 and merges into it.
    pub(crate) fn taken_by_next(self, rescale: OpView<'_>) -> Option<(OpView<'g>, Scaling)> {
        Scaling::of(rescale).filter(|first| first.is_by_one() && first.can_move_forward())?;
        let (next, _) = self.follower(rescale)?;
        Scaling::of(next).filter(|scaling| !scaling.is_by_one()).map(|scaling| (next, scaling))
    }

    /// The host of `rescale`, were it to do `scaling`: `SupportedOFMQuant` in
    /// `ethos_u55_constraints.cpp`.
    pub(crate) fn host_for(self, rescale: OpView<'_>, scaling: Scaling) -> Option<OpView<'g>> {
        use OpKind::*;
        let host = self.feeder(rescale.inputs[0]).filter(|_| scaling.from.is_plain())?;
        let is_zero = |operand| host.input(operand).int(0) == Some(0);
        let by_one = scaling.is_by_one();
        let arithmetic = || by_one || scaling.suits_arithmetic_on(host.input(0).dtype);
        let fuses = match host.kind {
            Conv2d | DepthwiseConv2d => !scaling.to.is_uint16(),
            Conv3d => scaling.starts_by_one || window::is_planar(host),
            TransposeConv2d => scaling.starts_by_one,
            MatMul | ReduceSum => scaling.factor.is_some(),
            Mul if !is_zero(2) => by_one,
            Add | Sub | Mul if self.owns_operands(host) && self.operand_scaling(host).is_some() => {
                scaling.suits_arithmetic_on(DType::I8)
            }
            Abs | Add | Sub | Mul | Cast | ReduceMin => arithmetic(),
            Negate => is_zero(2) && arithmetic(),
            ArgMax => scaling.suits_arithmetic_on(DType::I16),
            Table => {
                [host.input(0).dtype, scaling.to.dtype] == [DType::I16; 2]
                    && scaling.factor == Some((1, 7))
                    && !scaling.to.unsigned
            }
            Resize if resize::lowering(host) == Ok(Lowering::Broadcast) => arithmetic(),
            Maximum | Minimum | ArithmeticRightShift | Resize => by_one,
            Clz | LogicalLeftShift | MaxPool2d | ReduceMax => {
                by_one && scaling.to.has_type_of(scaling.from)
            }
            AvgPool2d => by_one && is_zero(2) && scaling.to.has_type_of(scaling.from),
            Rescale => by_one && Scaling::of(host).is_some_and(|first| first.to.is_plain()),
            _ => false,
        };
        fuses.then_some(host)
    }

    fn readers_take(self, rescale: OpView<'_>) -> bool {
        use OpKind::*;
        let Some(scaling) = Scaling::of(rescale).filter(|scaling| scaling.can_move_forward())
        else {
            return false;
        };
        let takes = |reader: OpView<'_>| match reader.kind {
            Add | Sub | Mul | Maximum | Minimum => self.operand_scaling(reader).is_some(),
            Abs | Negate | Cast | ReduceSum => scaling.is_by_one(),
            _ => false,
        };
        if let Some((reader, _)) = self.follower(rescale) {
            return takes(reader);
        }
        let result = self.renamed(rescale.outputs[0]);
        let takes_a_copy = |(_, reader): (_, OpView<'_>)| {
            !matches!(reader.kind, Cast | ReduceSum) && takes(reader)
        };
        !self.wiring.is_output(result) && self.readers(result).all(takes_a_copy)
    }

    /// How a binary operator takes over the RESCALEs of two narrow operands, if it does:
    /// `SupportedIFMQuant` in `ethos_u55_constraints.cpp`.
    pub(crate) fn operand_scaling(self, op: OpView<'_>) -> Option<OperandScaling> {
        let [a, b] = self.narrow_operands(op)?;
        if a.is_by_one() && b.is_by_one() {
            return Some(OperandScaling::Equal);
        }
        let narrows = |after: Scaling| {
            let fuses = |(multiplier, _)| multiplier == 1 || self.owns_operands(op);
            after.factor.is_some_and(fuses) && NARROW.contains(&after.to.dtype)
        };
        if !matches!(op.kind, OpKind::Add | OpKind::Sub)
            || !self.narrowed_scaling_after(op).is_some_and(narrows)
            || self.follower(op).is_some_and(|(after, _)| self.is_widened_again(after))
        {
            return None;
        }
        let fixed = (1 << (operand_lift(a.from.dtype) - 1), 0);
        let is_below_fixed = |(multiplier, shift): (i64, i64)| multiplier >> shift < fixed.0;
        match [a.factor?, b.factor?] {
            [big, small] if big == fixed && is_below_fixed(small) => Some(OperandScaling::One(1)),
            [small, big] if big == fixed && is_below_fixed(small) => Some(OperandScaling::One(0)),
            [(a @ ..32_768, 0), (b @ ..32_768, 0)] if a == b => Some(OperandScaling::Equal),
            [(a @ ..32_768, 0), (b @ ..32_768, 0)] => Some(OperandScaling::Mismatched([a, b])),
            _ => None,
        }
    }

    /// The RESCALE after `op`. If its result is int32, a RESCALE by 1 behind it has merged in.
    fn narrowed_scaling_after(self, op: OpView<'_>) -> Option<Scaling> {
        let first = self.scaling_after(op)?;
        let next = || self.scaling_after(self.follower(op)?.0).filter(|next| next.is_by_one());
        let next = (first.to.dtype == DType::I32).then(next).flatten();
        Some(next.map_or(first, |next| Scaling { to: next.to, ..first }))
    }

    /// The RESCALEs of both operands of `op`, if they start from one narrow type and can move.
    fn narrow_operands(self, op: OpView<'_>) -> Option<[Scaling; 2]> {
        let [a, b] = [0, 1].map(|operand| {
            let rescale = self.source(op.inputs[operand])?;
            let scaling = Scaling::of(rescale)?;
            let moves = scaling.can_move_forward() && NARROW.contains(&scaling.from.dtype);
            (moves && self.is_private_to_each_reader(rescale)).then_some((rescale, scaling))
        });
        // One that does not suit the other merges with the RESCALE before it, and tries again.
        let merged = |(rescale, second): (OpView<'_>, Scaling)| {
            let first =
                Scaling::of(self.feeder(rescale.inputs[0])?).filter(|it| it.to.is_plain())?;
            let merged = match (first.is_by_one(), second.is_by_one()) {
                (_, true) => Scaling { to: second.to, ..first },
                (true, false) => Scaling { from: first.from, ..second },
                (false, false) => return None,
            };
            merged.can_move_forward().then_some(merged)
        };
        let suits = |[a, b]: &[Scaling; 2]| a.from.has_type_of(b.from) && !a.from.is_uint16();
        let (a, b) = (a?, b?);
        Some([a.1, b.1])
            .filter(suits)
            .or_else(|| Some([merged(a)?, b.1]).filter(suits))
            .or_else(|| Some([a.1, merged(b)?]).filter(suits))
    }

    /// Whether a RESCALE by 1 to int32 merges into `rescale`, for want of a reader that takes it.
    fn is_widened_again(self, rescale: OpView<'_>) -> bool {
        let widens = |next: Scaling| next.is_by_one() && next.to.dtype == DType::I32;
        let is_taken = |(reader, _): (OpView<'_>, _)| match typed::Binary::of(reader) {
            Some(_) => {
                self.narrow_operands(reader).is_some_and(|it| it.iter().all(|it| it.is_by_one()))
            }
            None => is_elementwise(reader.kind) || reader.kind == OpKind::ReduceSum,
        };
        self.scaling_after(rescale).is_some_and(widens)
            && self
                .follower(rescale)
                .is_some_and(|(next, _)| !self.follower(next).is_some_and(is_taken))
    }

    /// Whether nothing else reads either operand. A shared RESCALE is copied and fused only after
    /// the one that follows `op` has become a MUL.
    fn owns_operands(self, op: OpView<'_>) -> bool {
        op.inputs[..2].iter().all(|&operand| self.feeder(operand).is_some())
    }

    /// Whether `rescale` has one reader, or is copied for each.
    fn is_private_to_each_reader(self, rescale: OpView<'_>) -> bool {
        let can_have_a_copy = |(_, reader): (_, OpView<'_>)| {
            let may_vanish = || match Scaling::of(reader) {
                Some(scaling) => scaling.is_by_one() && scaling.can_move_forward(),
                None => changes_nothing(reader),
            };
            is_elementwise(reader.kind) || reader.kind == OpKind::Slice || may_vanish()
        };
        let result = self.renamed(rescale.outputs[0]);
        !self.wiring.is_output(result) && self.readers(result).all(can_have_a_copy)
    }

    /// Whether the int48 result of `op` disappears into a RESCALE, as it must: the NPU cannot store it.
    pub(crate) fn absorbs_int48(self, op: OpView<'_>) -> bool {
        use OpKind::*;
        let host = || self.host_for(self.follower(op)?.0, self.scaling_after(op)?);
        matches!(op.kind, Conv2d | Conv3d | DepthwiseConv2d | TransposeConv2d) && host().is_some()
    }

    /// Whether RESCALEs by 1 around `op` let Vela run it at a width that the U55 has.
    pub(crate) fn narrows(self, op: OpView<'_>) -> bool {
        let before = self.scaling_before(op.inputs[0]).filter(|scaling| scaling.is_by_one());
        let after = self.scaling_after(op).filter(|scaling| scaling.is_by_one());
        match (op.kind, before, after) {
            (OpKind::ArgMax, Some(before), _) => before.from.dtype == DType::I8,
            (OpKind::ReduceMax | OpKind::ReduceMin, Some(before), Some(after)) => {
                NARROW.contains(&before.from.dtype)
                    && before.from.has_type_of(after.to)
                    && !before.from.is_uint16()
            }
            _ => false,
        }
    }
}

/// Whether Vela erases `op` without copying a shared operand, as it does for another shape.
fn changes_nothing(op: OpView<'_>) -> bool {
    is_erased(op) && op.output().dims == op.input(0).dims
}

/// Whether an operator is elementwise, or starts with one that is, once Vela has rewritten it.
fn is_elementwise(kind: OpKind) -> bool {
    use OpKind::*;
    matches!(
        kind,
        Abs | Add
            | ArithmeticRightShift
            | Cast
            | Clz
            | LogicalLeftShift
            | Maximum
            | Minimum
            | Mul
            | Negate
            | ReduceMin
            | Sub
    )
}

/// How far the NPU shifts an operand of ADD or SUB to the left before it scales it.
pub(crate) fn operand_lift(dtype: DType) -> i64 {
    if dtype == DType::I8 { 20 } else { 15 }
}
