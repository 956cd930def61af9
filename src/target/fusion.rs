//! When Vela folds a RESCALE into the operator before or after it.

use super::graph::{Graph, HORIZON};
use super::limits::{MAX_SINGLE_ROUND_SHIFT, NARROW};
use super::window;
use crate::ir::{Attr, DType, OpKind, OpView, RoundingMode, ValueId};

/// One end of a RESCALE.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Encoding {
    pub dtype: DType,
    pub unsigned: bool,
    pub zero_point: i64,
}

impl Encoding {
    pub(crate) fn bounds(self) -> (i64, i64) {
        let (least, greatest) = self.dtype.bounds().unwrap_or_default();
        if self.unsigned { (0, greatest - least) } else { (least, greatest) }
    }

    pub(crate) fn has_type_of(self, other: Self) -> bool {
        (self.dtype, self.unsigned) == (other.dtype, other.unsigned)
    }

    /// Only a RESCALE of its own can read or write uint16.
    pub(crate) fn is_uint16(self) -> bool {
        self.unsigned && self.dtype == DType::I16
    }

    /// Whether the tensor can disappear, as a fused one does, without losing anything.
    pub(super) fn is_plain(self) -> bool {
        self.zero_point == 0 && !self.unsigned
    }
}

/// What a RESCALE does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Scaling {
    pub from: Encoding,
    pub to: Encoding,
    /// The multiplier and shift in lowest terms; `None` if each channel has its own.
    pub factor: Option<(i64, i64)>,
    /// Whether the first channel's factor is 1. For some operators Vela looks no further.
    pub starts_by_one: bool,
}

impl Scaling {
    /// `None` for any other operator.
    pub(crate) fn of(op: OpView<'_>) -> Option<Self> {
        let Attr::Rescale { rounding_mode, input_unsigned, output_unsigned, .. } = op.attr else {
            return None;
        };
        let encoding = |dtype: DType, unsigned: bool, operand: usize| {
            let stored = op.input(operand).int(0).unwrap_or(0);
            let zero_point = if unsigned { stored & ((1 << dtype.bits()) - 1) } else { stored };
            Encoding { dtype, unsigned, zero_point }
        };
        let (multiplier, shift) = (op.input(1).int(0)?, op.input(2).int(0)?);
        let pinned = rounding_mode == RoundingMode::Double && shift > MAX_SINGLE_ROUND_SHIFT;
        let common = match pinned || multiplier <= 0 {
            true => 0,
            false => i64::from(multiplier.trailing_zeros()).min(shift).max(0),
        };
        let first = (multiplier >> common, shift - common);
        Some(Self {
            from: encoding(op.input(0).dtype, input_unsigned, 3),
            to: encoding(op.output().dtype, output_unsigned, 4),
            factor: (op.input(1).dims[..] == [1]).then_some(first),
            starts_by_one: first == (1, 0),
        })
    }

    /// Whether it changes only the type and the zero point.
    pub(crate) fn is_by_one(self) -> bool {
        self.factor == Some((1, 0))
    }

    /// Vela's test that the result cannot saturate, which tries only the further end of the input.
    fn seems_to_fit(self) -> bool {
        let Some((multiplier, shift @ 0..64)) = self.factor else { return false };
        let (least, greatest) = self.from.bounds();
        let end = if self.from.zero_point < 0 { greatest } else { least };
        let scaled = (i128::from(end - self.from.zero_point) * i128::from(multiplier)) >> shift;
        let (least, greatest) = self.to.bounds();
        (least.into()..=greatest.into()).contains(&scaled)
    }

    /// Whether the reader of the result could apply it, as far as the RESCALE itself decides.
    pub(super) fn can_move_forward(self) -> bool {
        self.to.is_plain() && self.seems_to_fit()
    }

    /// Whether the result of an elementwise NPU operation on `operands` can be scaled like this.
    fn suits_arithmetic_on(self, operands: DType) -> bool {
        let narrow = NARROW.contains(&operands) && NARROW.contains(&self.to.dtype);
        !self.to.is_uint16() && self.factor.is_some_and(|(multiplier, _)| narrow || multiplier == 1)
    }
}

/// How the NPU applies the RESCALEs in front of both operands of an operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OperandScaling {
    /// Equal integer factors, or the one unequal pair that the NPU has a mode for.
    Exact,
    /// Unequal integer factors, for which Vela selects that mode although it does not fit.
    Mismatched([i64; 2]),
}

impl<'g> Graph<'g> {
    /// The RESCALE whose result is `value`, if the reader of `value` could take it over.
    pub(crate) fn scaling_before(self, value: ValueId) -> Option<Scaling> {
        Scaling::of(self.feeder(value)?).filter(|it| it.can_move_forward())
    }

    /// The RESCALE that reads the result of `op`, if `op` could take it over.
    pub(crate) fn scaling_after(self, op: OpView<'_>) -> Option<Scaling> {
        Scaling::of(self.follower(op)?.0).filter(|it| it.from.is_plain())
    }

    /// The operator that takes over `rescale` as the scaling of its own result.
    pub(crate) fn host_before(self, rescale: OpView<'_>) -> Option<OpView<'g>> {
        self.host_of(rescale, Scaling::of(rescale)?)
    }

    /// The same, were `rescale` to do `scaling`.
    pub(super) fn host_of(self, rescale: OpView<'_>, scaling: Scaling) -> Option<OpView<'g>> {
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
            Add | Sub | Mul if self.operand_scaling(host).is_some() => {
                scaling.suits_arithmetic_on(DType::I8)
            }
            Abs | Add | Sub | Mul | Cast | ReduceMin => arithmetic(),
            Negate => is_zero(2) && arithmetic(),
            ArgMax => scaling.suits_arithmetic_on(DType::I16),
            Table => host.input(0).dtype == DType::I16 && scaling.suits_arithmetic_on(DType::I32),
            Maximum | Minimum | ArithmeticRightShift | Resize => by_one,
            Clz | LogicalLeftShift | MaxPool2d | ReduceMax => {
                by_one && scaling.to.has_type_of(scaling.from)
            }
            AvgPool2d => by_one && is_zero(2) && scaling.to.has_type_of(scaling.from),
            Rescale => by_one && Scaling::of(host).is_some_and(|it| it.to.is_plain()),
            _ => false,
        };
        fuses.then_some(host)
    }

    /// Whether every reader takes over `rescale` as the scaling of an operand.
    pub(crate) fn fuses_forward(self, rescale: OpView<'_>) -> bool {
        use OpKind::*;
        let Some(scaling) = Scaling::of(rescale).filter(|it| it.can_move_forward()) else {
            return false;
        };
        let takes = |reader: OpView<'_>| match reader.kind {
            Add | Sub | Mul | Maximum | Minimum => self.operand_scaling(reader).is_some(),
            Abs | Negate | Cast | ReduceSum => scaling.is_by_one(),
            _ => false,
        };
        match self.follower(rescale) {
            Some((reader, _)) => takes(reader),
            None => {
                let result = self.renamed(rescale.outputs[0]);
                let copied_for_each =
                    |(_, it): (_, OpView<'_>)| !matches!(it.kind, Cast | ReduceSum) && takes(it);
                !self.wiring.is_output(result) && self.readers(result).all(copied_for_each)
            }
        }
    }

    /// The value that several elementwise operators read, each of which gets its own copy of
    /// `rescale`, in the hope that it can take that over.
    pub(super) fn copies_for_readers(self, rescale: OpView<'_>) -> Option<ValueId> {
        use OpKind::*;
        let is_elementwise = |op: OpView<'_>| match op.kind {
            Abs | Add | ArithmeticRightShift | Cast | Clz | LogicalLeftShift | Maximum
            | Minimum | Mul | Negate | ReduceMin | Sub => true,
            Rescale => self.fuses_forward(op),
            _ => false,
        };
        let count = |value: ValueId| {
            self.readers(value)
                .map(|(_, op)| is_elementwise(op).then_some(1))
                .sum::<Option<usize>>()
        };
        let result = self.renamed(rescale.outputs[0]);
        // The readers of a SLICE read the whole tensor.
        let uses = self.readers(result).map(|(_, op)| match op.kind {
            Slice => count(op.outputs[0]),
            _ => is_elementwise(op).then_some(1),
        });
        (uses.sum::<Option<usize>>()? > 1 && !self.wiring.is_output(result)).then_some(result)
    }

    /// How Vela folds the RESCALEs of two narrow operands into a binary operator, if it does.
    pub(crate) fn operand_scaling(self, op: OpView<'_>) -> Option<OperandScaling> {
        let [a, b] = [0, 1].map(|operand| {
            let rescale = self.source(op.inputs[operand])?;
            let movable = |it: &Scaling| it.can_move_forward() && NARROW.contains(&it.from.dtype);
            Scaling::of(rescale)
                .filter(|it| movable(it) && !self.wiring.is_output(rescale.outputs[0]))
        });
        let (a, b) = (a?, b?);
        if !a.from.has_type_of(b.from) || a.from.is_uint16() {
            return None;
        }
        if a.is_by_one() && b.is_by_one() {
            return Some(OperandScaling::Exact);
        }
        let narrows = |it: Scaling| it.factor.is_some() && NARROW.contains(&it.to.dtype);
        if !matches!(op.kind, OpKind::Add | OpKind::Sub)
            || !self.scaling_after(op).is_some_and(narrows)
        {
            return None;
        }
        let fixed = (if a.from.dtype == DType::I8 { 1 << 19 } else { 1 << 14 }, 0);
        let is_below_fixed = |(multiplier, shift): (i64, i64)| multiplier >> shift < fixed.0;
        match [a.factor?, b.factor?] {
            [big, small] | [small, big] if big == fixed && is_below_fixed(small) => {
                Some(OperandScaling::Exact)
            }
            [(a @ ..32_768, 0), (b @ ..32_768, 0)] => Some(if a == b {
                OperandScaling::Exact
            } else {
                OperandScaling::Mismatched([a, b])
            }),
            _ => None,
        }
    }

    /// The last of the RESCALEs that Vela folds into `rescale`, or `rescale` itself.
    pub(super) fn last_merged(self, rescale: OpView<'g>) -> OpView<'g> {
        let next = |&op: &OpView<'g>| {
            self.follower(op).map(|(next, _)| next).filter(|&next| self.host_before(next).is_some())
        };
        std::iter::successors(Some(rescale), next).take(HORIZON).last().unwrap_or(rescale)
    }

    /// Whether the int48 result of `op` disappears into a RESCALE, as it must: the NPU cannot store it.
    pub(crate) fn absorbs_int48(self, op: OpView<'_>) -> bool {
        use OpKind::*;
        matches!(op.kind, Conv2d | Conv3d | DepthwiseConv2d | TransposeConv2d)
            && self.follower(op).is_some_and(|(next, _)| self.host_before(next).is_some())
    }

    /// Whether RESCALEs by 1 around `op` let Vela run it at a width that the U55 has.
    pub(crate) fn narrows(self, op: OpView<'_>) -> bool {
        let before = self.scaling_before(op.inputs[0]).filter(|it| it.is_by_one());
        let after = self.scaling_after(op).filter(|it| it.is_by_one());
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
