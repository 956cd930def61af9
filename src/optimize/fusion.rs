//! Which RESCALEs and activations Vela merges into a neighbour, so that they cost nothing.
//!
//! This steers the cost estimate only. Being wrong here can cost cycles, but never a result.

use crate::fold::Scale;
use crate::ir::{Attr, Block, DType, OpId, OpKind, OpView, RoundingMode, ValueId, Wiring};

/// The parameters of a signed RESCALE with one 32-bit scale.
#[derive(Clone, Copy)]
pub(super) struct Scaling {
    pub scale: Scale,
    pub rounding: RoundingMode,
    pub input_zp: i64,
    pub output_zp: i64,
}

impl Scaling {
    pub(super) fn of(op: OpView<'_>) -> Option<Self> {
        let Attr::Rescale {
            scale32: true,
            rounding_mode: rounding @ (RoundingMode::Single | RoundingMode::Double),
            input_unsigned: false,
            output_unsigned: false,
            ..
        } = op.attr
        else {
            return None;
        };
        let scalar = |index| op.input(index).int(0).filter(|_| op.input(index).dims[..] == [1]);
        let shift = scalar(2).filter(|shift| (2..=62).contains(shift))?;
        let scale = Scale { multiplier: scalar(1)?, shift };
        Some(Self { scale, rounding, input_zp: scalar(3)?, output_zp: scalar(4)? })
    }

    /// The scale, if it is a whole number.
    fn factor(&self) -> Option<i64> {
        let Scale { multiplier, shift } = self.scale;
        (multiplier % (1 << shift) == 0).then_some(multiplier >> shift)
    }

    pub(super) fn is_unit(&self) -> bool {
        self.factor() == Some(1)
    }

    fn is_right_shift(&self) -> bool {
        let Scale { multiplier, shift } = self.scale;
        multiplier.count_ones() == 1 && multiplier <= 1 << shift
    }

    fn is_above(&self, factor: i64) -> bool {
        i128::from(self.scale.multiplier) > i128::from(factor) << self.scale.shift
    }
}

/// The factor that the NPU's scaled ADD and SUB apply to one of two operands of this type.
pub(super) const fn fixed_factor(dtype: DType) -> i64 {
    if dtype.bits() == 8 { 1 << 19 } else { 1 << 14 }
}

pub(super) struct Fusion<'b> {
    pub block: &'b Block<'b>,
    pub wiring: &'b Wiring,
}

impl<'b> Fusion<'b> {
    /// The operator that computes `value`. Vela has dropped RESHAPEs before it fuses.
    pub(super) fn source(&self, mut value: ValueId) -> Option<OpView<'b>> {
        loop {
            let op = self.block.view(self.wiring.producer(value)?);
            if !is_alias(op) || !self.is_private(op.inputs[0]) {
                return Some(op);
            }
            value = op.inputs[0];
        }
    }

    /// The only operator that reads `value`, likewise.
    pub(super) fn sole_reader(&self, mut value: ValueId) -> Option<OpView<'b>> {
        while self.is_private(value) {
            let op = self.block.view(self.wiring.consumers(value)[0]);
            if !is_alias(op) {
                return Some(op);
            }
            value = op.outputs[0];
        }
        None
    }

    pub(super) fn is_private(&self, value: ValueId) -> bool {
        self.wiring.consumers(value).len() == 1 && !self.wiring.is_output(value)
    }

    /// The RESCALE to int32 that makes `value`, if Vela can hand it to the readers.
    fn widening(&self, value: ValueId) -> Option<(OpView<'b>, Scaling)> {
        let op = self.source(value).filter(|op| op.kind == OpKind::Rescale)?;
        let result = op.outputs[0];
        let widens = op.input(0).dtype.bits() <= 16 && op.output().dtype == DType::I32;
        let is_elementwise = |&op: &OpId| is_arithmetic(self.block[op].kind);
        let is_movable = self.is_private(result)
            || !self.wiring.is_output(result)
                && self.wiring.consumers(result).iter().all(is_elementwise);
        Scaling::of(op).filter(|_| widens && is_movable).map(|scaling| (op, scaling))
    }

    /// The tensors that `op` reads in place of its int32 operands, if it absorbs their RESCALEs.
    pub(super) fn narrow_operands(&self, op: OpView<'b>) -> Option<[ValueId; 2]> {
        use OpKind::*;
        let second = match op.kind {
            Abs | Negate | ReduceSum => 0,
            Add | Sub | Mul | Maximum | Minimum => 1,
            _ => return None,
        };
        let ((a, left), (b, right)) =
            (self.widening(op.inputs[0])?, self.widening(op.inputs[second])?);
        let dtype = a.input(0).dtype;
        let narrows = || {
            let reader = self.sole_reader(op.outputs[0]);
            reader.is_some_and(|it| Scaling::of(it).is_some() && it.output().dtype.bits() <= 16)
        };
        let scales_operands = || {
            let fixed = fixed_factor(dtype);
            let is_small = |it: Scaling| it.factor().is_some_and(|factor| factor < 1 << 15);
            let leads = |it: Scaling, other: Scaling| {
                it.factor() == Some(fixed)
                    && other.factor() != Some(fixed)
                    && !other.is_above(fixed)
            };
            is_small(left) && is_small(right) || leads(left, right) || leads(right, left)
        };
        let fuses = left.is_unit() && right.is_unit()
            || matches!(op.kind, Add | Sub) && narrows() && scales_operands();
        (fuses && dtype == b.input(0).dtype).then(|| [a.inputs[0], b.inputs[0]])
    }

    /// Whether every reader of `rescale` absorbs it.
    pub(super) fn joins_readers(&self, rescale: OpView<'b>) -> bool {
        let result = rescale.outputs[0];
        let absorbs = |op: OpView<'b>| self.narrow_operands(op).is_some();
        self.widening(result).is_some()
            && self.sole_reader(result).map_or_else(
                || self.wiring.consumers(result).iter().all(|&op| absorbs(self.block.view(op))),
                absorbs,
            )
    }

    /// The operator that takes over `op`, which is a RESCALE, a CLAMP or a TABLE.
    pub(super) fn host(&self, op: OpView<'b>) -> Option<OpView<'b>> {
        let input = *op.inputs.first().filter(|&&it| self.is_private(it))?;
        let producer = self.source(input)?;
        let joins = match op.kind {
            OpKind::Rescale => self.takes_rescale(producer, op) && !self.joins_readers(op),
            OpKind::Clamp | OpKind::Table => self.takes_activation(producer, op),
            _ => false,
        };
        joins.then_some(producer)
    }

    fn takes_rescale(&self, producer: OpView<'b>, rescale: OpView<'b>) -> bool {
        use OpKind::*;
        if rescale.input(3).int(0) != Some(0) {
            return false;
        }
        if matches!(producer.kind, Conv2d | Conv3d | DepthwiseConv2d) {
            return true;
        }
        let Some(scaling) = Scaling::of(rescale) else { return false };
        let to = rescale.output().dtype;
        match producer.kind {
            MatMul | ReduceSum => true,
            Mul if producer.input(2).int(0) != Some(0) => scaling.is_unit(),
            Add | Sub | Mul | Abs | Negate => {
                let is_narrow = producer.input(0).dtype.bits() <= 16
                    || self.narrow_operands(producer).is_some();
                scaling.is_right_shift() || is_narrow && to.bits() <= 16
            }
            Maximum | Minimum | ArithmeticRightShift | Cast => scaling.is_unit(),
            Table => {
                let drops_fraction = scaling.scale.multiplier << 7 == 1 << scaling.scale.shift;
                producer.input(0).dtype == DType::I16 && to == DType::I16 && drops_fraction
            }
            _ => false,
        }
    }

    fn takes_activation(&self, producer: OpView<'b>, activation: OpView<'b>) -> bool {
        use OpKind::*;
        let worker = match producer.kind {
            Rescale => self.source(producer.inputs[0]).filter(|_| self.host(producer).is_some()),
            _ => None,
        };
        match worker.unwrap_or(producer).kind {
            Conv2d | Conv3d | DepthwiseConv2d | AvgPool2d | MaxPool2d => {
                producer.output().dims == activation.input(0).dims
            }
            Transpose => activation.input(0).dtype == DType::I8,
            Rescale | Cast | Reshape | ReduceMax | ReduceMin | ReduceSum => true,
            kind => is_arithmetic(kind),
        }
    }
}

/// Whether `op` only renames memory.
pub(super) fn is_alias(op: OpView<'_>) -> bool {
    match op.kind {
        OpKind::Reshape | OpKind::Identity => true,
        OpKind::Transpose => crate::target::transposition::is_reshape(op),
        _ => false,
    }
}

/// Whether the NPU's elementwise unit runs `kind`.
pub(super) fn is_arithmetic(kind: OpKind) -> bool {
    use OpKind::*;
    matches!(
        kind,
        Abs | Add
            | ArithmeticRightShift
            | Clz
            | LogicalLeftShift
            | Maximum
            | Minimum
            | Mul
            | Negate
            | Sub
    )
}
