//! Builds the operators of a proposal.

use std::borrow::Cow;

use super::graph::Graph;
use crate::fold::Scale;
use crate::ir::{Attr, DType, Dims, NanMode, Op, OpKind, RoundingMode, Value, ValueId, data};

/// Multiplies by 1. Its shift is wide enough for any value below 2^29 to be defined.
pub(super) const UNIT: Scale = Scale { multiplier: 1 << 30, shift: 30 };

pub(super) struct Emitter<'g, 'a> {
    pub graph: &'g mut Graph<'a>,
    /// That of the operator being replaced.
    location: Cow<'a, str>,
}

impl<'g, 'a> Emitter<'g, 'a> {
    pub(super) fn new(graph: &'g mut Graph<'a>, replaced: ValueId) -> Self {
        let location = graph.producer_id(replaced).map(|op| graph.block[op].location.clone());
        Self { graph, location: location.unwrap_or_default() }
    }

    pub(super) fn dtype(&self, value: ValueId) -> DType {
        self.graph.block[value].dtype
    }

    pub(super) fn dims(&self, value: ValueId) -> Dims {
        self.graph.block[value].dims.clone()
    }

    fn add(&mut self, kind: OpKind, attr: Attr, inputs: &[ValueId], result: Value<'a>) -> ValueId {
        let result = self.graph.add_value(result);
        let location = if inputs.is_empty() { Cow::Borrowed("") } else { self.location.clone() };
        self.graph.define(Op { location, ..Op::new(kind, attr, inputs, &[result]) });
        result
    }

    pub(super) fn op(
        &mut self,
        kind: OpKind,
        attr: Attr,
        inputs: &[ValueId],
        dtype: DType,
        dims: &[i32],
    ) -> ValueId {
        self.add(kind, attr, inputs, Value::tensor("", dtype, dims))
    }

    /// The operator that makes `original`, at its own location, on other leading operands.
    pub(super) fn repeat(
        &mut self,
        original: ValueId,
        operands: &[ValueId],
        dims: &[i32],
        attr: Option<Attr>,
    ) -> Option<ValueId> {
        let mut op = self.graph.block[self.graph.producer_id(original)?].clone();
        let result = self.graph.add_value(Value::tensor("", self.dtype(original), dims));
        op.inputs[..operands.len()].copy_from_slice(operands);
        op.outputs[0] = result;
        op.attr = attr.unwrap_or(op.attr);
        self.graph.define(op);
        Some(result)
    }

    pub(super) fn constant(
        &mut self,
        dtype: DType,
        dims: &[i32],
        elements: impl IntoIterator<Item = i64>,
    ) -> ValueId {
        let value = Value::tensor("", dtype, dims).with_ints(elements);
        self.add(OpKind::Const, Attr::Empty {}, &[], value)
    }

    pub(super) fn shape(&mut self, elements: impl IntoIterator<Item = i64>) -> ValueId {
        let value = Value::shape("", &elements.into_iter().collect::<Vec<_>>());
        self.add(OpKind::ConstShape, Attr::Empty {}, &[], value)
    }

    /// Looks through an earlier RESHAPE, and gives a constant its new shape at once.
    pub(super) fn reshape(&mut self, mut value: ValueId, dims: &[i32]) -> ValueId {
        if self.dims(value)[..] != *dims {
            value = self.graph.made_by(value, OpKind::Reshape).map_or(value, |op| op.inputs[0]);
        }
        let source = &self.graph.block[value];
        if source.dims[..] == *dims {
            return value;
        }
        if source.is_constant() {
            let copy = Value { data: source.data.clone(), ..Value::tensor("", source.dtype, dims) };
            return self.add(OpKind::Const, Attr::Empty {}, &[], copy);
        }
        let shape = self.shape(dims.iter().map(|&dim| dim.into()));
        self.op(OpKind::Reshape, Attr::Empty {}, &[value, shape], self.dtype(value), dims)
    }

    pub(super) fn transpose(&mut self, value: ValueId, perms: &[i32]) -> ValueId {
        let source = self.dims(value);
        let dims: Dims = perms.iter().map(|&axis| source[axis as usize]).collect();
        if perms.iter().filter(|&&axis| source[axis as usize] != 1).is_sorted() {
            return self.reshape(value, &dims);
        }
        let attr = Attr::Transpose { perms: perms.into() };
        self.op(OpKind::Transpose, attr, &[value], self.dtype(value), &dims)
    }

    pub(super) fn cast(&mut self, value: ValueId, to: DType) -> ValueId {
        self.op(OpKind::Cast, OpKind::Cast.blank_attr(), &[value], to, &self.dims(value))
    }

    pub(super) fn clamp(&mut self, value: ValueId, lo: i64, hi: i64) -> ValueId {
        let dtype = self.dtype(value);
        let [min_val, max_val] = [lo, hi].map(|bound| data::pack(dtype, [bound]).into());
        let attr = Attr::Clamp { min_val, max_val, nan_mode: NanMode::Propagate };
        self.op(OpKind::Clamp, attr, &[value], dtype, &self.dims(value))
    }

    /// An int8 TABLE.
    pub(super) fn table(&mut self, index: ValueId, entries: impl Iterator<Item = i64>) -> ValueId {
        let table = self.constant(DType::I8, &[256], entries);
        self.op(OpKind::Table, Attr::Empty {}, &[index, table], DType::I8, &self.dims(index))
    }

    /// `(value - input_zp) * scale + output_zp`, saturated to `to`.
    pub(super) fn rescale(
        &mut self,
        value: ValueId,
        to: DType,
        scale: Scale,
        [input_zp, output_zp]: [i64; 2],
        rounding_mode: RoundingMode,
    ) -> ValueId {
        let parameters = [
            (DType::I32, scale.multiplier),
            (DType::I8, scale.shift),
            (self.dtype(value), input_zp),
            (to, output_zp),
        ];
        let [a, b, c, d] = parameters.map(|(dtype, number)| self.constant(dtype, &[1], [number]));
        let attr = Attr::Rescale {
            scale32: true,
            rounding_mode,
            per_channel: false,
            input_unsigned: false,
            output_unsigned: false,
        };
        self.op(OpKind::Rescale, attr, &[value, a, b, c, d], to, &self.dims(value))
    }

    /// `value + offset`, saturated to `to`. `None` unless one RESCALE by 1 can do that: only int8
    /// has zero points, and the value has to be small enough for [`UNIT`].
    pub(super) fn convert(&mut self, value: ValueId, to: DType, offset: i64) -> Option<ValueId> {
        let zero_point = |dtype, wanted: i64| match dtype {
            DType::I8 => wanted.clamp(-128, 127),
            _ => 0,
        };
        let input_zp = zero_point(self.dtype(value), -offset);
        let output_zp = zero_point(to, offset + input_zp);
        let is_defined = self.graph.range(value).abs().hi < 1 << (UNIT.shift - 1);
        (output_zp - input_zp == offset && is_defined)
            .then(|| self.rescale(value, to, UNIT, [input_zp, output_zp], RoundingMode::Single))
    }

    /// A constant that broadcasts to the shape of `like`.
    pub(super) fn scalar(&mut self, dtype: DType, like: ValueId, number: i64) -> ValueId {
        let ones: Dims = self.dims(like).iter().map(|_| 1).collect();
        self.constant(dtype, &ones, [number])
    }

    /// An int32 sum, in the shape of `a`.
    pub(super) fn sum(&mut self, a: ValueId, b: ValueId) -> ValueId {
        self.op(OpKind::Add, Attr::Empty {}, &[a, b], DType::I32, &self.dims(a))
    }

    pub(super) fn plus(&mut self, value: ValueId, number: i64) -> ValueId {
        if number == 0 {
            return value;
        }
        let addend = self.scalar(DType::I32, value, number);
        self.sum(value, addend)
    }

    /// An int32 product. `number` has to fit the type of `value`.
    pub(super) fn times(&mut self, value: ValueId, number: i64) -> ValueId {
        if number == 1 && self.dtype(value) == DType::I32 {
            return value;
        }
        let factor = self.scalar(self.dtype(value), value, number);
        let shift = self.constant(DType::I8, &[1], [0]);
        self.op(OpKind::Mul, Attr::Empty {}, &[value, factor, shift], DType::I32, &self.dims(value))
    }
}
