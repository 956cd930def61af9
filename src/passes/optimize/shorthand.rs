//! Short sequences that several rewrites build. None adds an operator that has no effect.

use super::draft::Draft;
use crate::edit::{Build, Convolution, Rescale, Sink};
use crate::fold::Element;
use crate::ir::{DType, OpKind, Value, ValueId};
use crate::ranges::Range;

/// A RESCALE by 1 is defined for values up to this.
const MAX_RESCALED: i64 = (1 << 29) - 1;
/// The most operators that may stand between a constant and its reader.
const MAX_FOLDED: usize = 4;

impl Draft<'_> {
    /// The elements of a constant, which may have been reshaped or converted.
    pub(super) fn elements(&self, mut value: ValueId) -> Option<Vec<i64>> {
        let mut steps = Vec::new();
        for _ in 0..=MAX_FOLDED {
            if self[value].is_constant() {
                if steps.is_empty() {
                    return Some(self[value].ints().collect());
                }
                let apply = |element| {
                    steps.iter().rev().try_fold(element, |x, step: &Element<'_>| step.apply(&[x]))
                };
                return self[value].ints().map(apply).collect();
            }
            let op = self.maker(value)?;
            if !matches!(op.kind, OpKind::Reshape | OpKind::Identity) {
                let step = Element::of(op).filter(|_| Element::arity(op.kind) == Some(1))?;
                steps.push(Some(step).filter(|step| !step.is_per_channel())?);
            }
            value = op.inputs[0];
        }
        None
    }

    /// Looks through an earlier RESHAPE, and gives a constant its new shape at once.
    pub(super) fn reshaped(&mut self, mut value: ValueId, dims: &[i32]) -> ValueId {
        if self[value].dims[..] != *dims {
            value = self.made_by(value, OpKind::Reshape).map_or(value, |op| op.inputs[0]);
        }
        let source = &self[value];
        if source.dims[..] == *dims {
            value
        } else if source.is_constant() {
            self.literal(Value {
                data: source.data.clone(),
                ..Value::tensor("", source.dtype, dims)
            })
        } else {
            self.reshape(value, dims)
        }
    }

    pub(super) fn shaped_like(&mut self, value: ValueId, like: ValueId) -> ValueId {
        self.reshaped(value, &self.dims(like))
    }

    pub(super) fn sliced(&mut self, value: ValueId, start: &[i32], size: &[i32]) -> ValueId {
        if self[value].dims[..] == *size {
            return value;
        }
        let slice = self.slice(value, start, size);
        self.folded(slice).unwrap_or(slice)
    }

    /// The first `size` elements along each axis, with `fill` where `value` has too few.
    pub(super) fn resized(&mut self, value: ValueId, size: &[i32], fill: i64) -> ValueId {
        let kept: Vec<i32> = self[value].dims.iter().zip(size).map(|(a, b)| *a.min(b)).collect();
        let cut = self.sliced(value, &vec![0; size.len()], &kept);
        let padding: Vec<[i32; 2]> = size.iter().zip(&kept).map(|(a, b)| [0, a - b]).collect();
        if kept == size { cut } else { self.pad(cut, &padding, fill) }
    }

    /// `value` as a constant, if its operands are constants.
    pub(super) fn folded(&mut self, value: ValueId) -> Option<ValueId> {
        let elements = crate::fold::evaluate(self.maker(value)?)?;
        Some(self.constant(self.dtype(value), &self.dims(value), elements))
    }

    /// `value + offset`, saturated to `to`. `None` unless one RESCALE by 1 can do that: only int8
    /// has zero points.
    pub(super) fn converted(&mut self, value: ValueId, to: DType, offset: i64) -> Option<ValueId> {
        let zero_point = |dtype, wanted: i64| match dtype {
            DType::I8 => wanted.clamp(-128, 127),
            _ => 0,
        };
        let input_zp = zero_point(self.dtype(value), -offset);
        let output_zp = zero_point(to, offset + input_zp);
        let is_defined =
            self.dtype(value).is_integer() && self.range(value).abs().hi <= MAX_RESCALED;
        (output_zp - input_zp == offset && is_defined).then(|| {
            self.rescale(value, to, &Rescale { input_zp, output_zp, ..Rescale::default() })
        })
    }

    /// An int32 sum.
    pub(super) fn plus(&mut self, value: ValueId, number: i64) -> ValueId {
        if number == 0 {
            return value;
        }
        let addend = self.scalar_like(value, number);
        self.add(value, addend)
    }

    /// An int32 product, which is also the NPU's quickest way to widen. `number` has to fit the
    /// type of `value`.
    pub(super) fn times(&mut self, value: ValueId, number: i64) -> ValueId {
        if number == 1 && self.dtype(value) == DType::I32 {
            return value;
        }
        let factor = self.scalar_like(value, number);
        self.mul(value, factor, 0)
    }

    /// `(value - zero_point) * number` on the same terms, in one pass.
    pub(super) fn centred_times(
        &mut self,
        value: ValueId,
        zero_point: i64,
        number: i64,
    ) -> Option<ValueId> {
        if zero_point == 0 {
            return Some(self.times(value, number));
        }
        let factor = self.scalar_like(value, number);
        let left = self.converted(value, DType::I32, -zero_point)?;
        let right = self.converted(factor, DType::I32, 0)?;
        Some(self.mul(left, right, 0))
    }

    /// A MINIMUM or MAXIMUM in the type of its operands. TOSA has them for int32 only, but Vela
    /// takes over the conversions.
    pub(super) fn extreme(&mut self, kind: OpKind, operands: [ValueId; 2]) -> ValueId {
        let dtype = self.dtype(operands[0]);
        if dtype == DType::I32 {
            return self.plain(kind, &operands, dtype);
        }
        let operands =
            operands.map(|operand| self.rescale(operand, DType::I32, &Rescale::default()));
        let wide = self.plain(kind, &operands, DType::I32);
        self.rescale(wide, dtype, &Rescale::default())
    }

    /// `value` again, as the result of the NPU's elementwise unit.
    pub(super) fn carried(&mut self, value: ValueId) -> ValueId {
        let least = self.scalar_like(value, Range::of_type(self.dtype(value)).lo);
        self.extreme(OpKind::Maximum, [value, least])
    }

    /// An int16 TABLE whose result is cut back to int16, which the NPU does in one lookup.
    pub(super) fn table_16(
        &mut self,
        index: ValueId,
        entries: impl Iterator<Item = i64>,
    ) -> ValueId {
        let wide = self.table(index, entries);
        self.rescale(wide, DType::I16, &Rescale::by(1 << 30, 37))
    }

    /// `(value - zero_point) * weights + bias` along the last axis of an int8 tensor, as a
    /// depthwise convolution of rank 4. `None` unless the weights fit one of int8.
    pub(super) fn weighted(
        &mut self,
        value: ValueId,
        input_zp: i64,
        weights: &[i64],
        bias: &[i64],
    ) -> Option<ValueId> {
        let span = Range::spanning(weights.iter().copied()).filter(|span| span.width() < 256)?;
        let weight_zp = 0.clamp(-128 - span.lo, 127 - span.hi);
        if !Range::exactly(weight_zp).fits(DType::I8) {
            return None;
        }
        let (dims, depth) = (self.dims(value), weights.len() as i32);
        let pixels = dims.iter().product::<i32>() / depth;
        let width = match dims[..] {
            [.., width, last] if last == depth => width,
            _ => pixels,
        };
        let image = self.reshaped(value, &[1, pixels / width, width, depth]);
        let weights = weights.iter().map(|weight| weight + weight_zp);
        let weights = self.constant(DType::I8, &[1, 1, depth, 1], weights);
        let bias = self.constant(DType::I32, &[bias.len() as i32], bias.iter().copied());
        let how = Convolution { input_zp, weight_zp, ..Convolution::default() };
        Some(self.depthwise_conv2d(image, weights, bias, how))
    }

    /// For each column of `image`, the elements at these `places` of its rows and channels, times
    /// `weight` and plus `bias`. It is a CONV2D, and `weight` is at most 255.
    pub(super) fn picked(
        &mut self,
        image: ValueId,
        places: &[i32],
        weight: i64,
        bias: &[i64],
    ) -> ValueId {
        let (dims, weight_zp) = (self.dims(image), (127 - weight).min(0));
        let filter = |&place: &i32| {
            (0..dims[1] * dims[3]).map(move |at| weight_zp + if at == place { weight } else { 0 })
        };
        let shape = [places.len() as i32, dims[1], 1, dims[3]];
        let weights = self.constant(DType::I8, &shape, places.iter().flat_map(filter));
        let wide = if self.dtype(image) == DType::I8 { DType::I32 } else { DType::I48 };
        let biases = bias.iter().copied().cycle().take(places.len());
        let bias = self.constant(wide, &shape[..1], biases);
        self.conv2d(image, weights, bias, Convolution { weight_zp, ..Convolution::default() })
    }
}

/// The sizes before an axis, along it and after it.
pub(super) fn around(dims: &[i32], axis: usize) -> [i32; 3] {
    [&dims[..axis], &dims[axis..=axis], &dims[axis + 1..]].map(|part| part.iter().product())
}
