//! Small steps of int32 and float arithmetic with a constant, and tables of whole lowerings.

use super::prelude::*;

/// A float as the builder takes it.
pub(super) fn bits(float: f32) -> i64 {
    float.to_bits().into()
}

/// The constant has the type of `value`, so for a float it is its [`bits`].
impl Graph<'_> {
    pub(super) fn plus(&mut self, value: ValueId, constant: i64) -> ValueId {
        if constant == 0 {
            return value;
        }
        let constant = self.scalar_like(value, constant);
        self.add(value, constant)
    }

    pub(super) fn taken_from(&mut self, value: ValueId, constant: i64) -> ValueId {
        let constant = self.scalar_like(value, constant);
        self.sub(constant, value)
    }

    pub(super) fn times(&mut self, value: ValueId, constant: i64) -> ValueId {
        self.times_fraction(value, constant, 0)
    }

    /// `value * numerator / 2^shift`, where a half rounds up.
    pub(super) fn times_fraction(&mut self, value: ValueId, numerator: i64, shift: i64) -> ValueId {
        if (numerator, shift, self.dtype(value)) == (1, 0, I32) {
            return value;
        }
        let numerator = self.scalar_like(value, numerator);
        self.mul(value, numerator, shift)
    }

    pub(super) fn at_least(&mut self, value: ValueId, least: i64) -> ValueId {
        let least = self.scalar_like(value, least);
        self.maximum(value, least)
    }

    pub(super) fn at_most(&mut self, value: ValueId, most: i64) -> ValueId {
        let most = self.scalar_like(value, most);
        self.minimum(value, most)
    }

    pub(super) fn between(&mut self, value: ValueId, least: i64, most: i64) -> ValueId {
        match self.dtype(value) {
            dtype if dtype.bounds() == Some((least, most)) => value,
            I32 => {
                let raised = self.at_least(value, least);
                self.at_most(raised, most)
            }
            _ => self.clamp(value, least, most),
        }
    }

    /// `value / 2^shift`, where a half rounds up.
    pub(super) fn shift_rounded(&mut self, value: ValueId, shift: i64) -> ValueId {
        let shift = self.scalar_like(value, shift);
        self.arithmetic_right_shift(value, shift, true)
    }

    /// `value / 2^shift`, rounded down. The NPU's shift always rounds.
    pub(super) fn shift_down(&mut self, value: ValueId, shift: i64) -> ValueId {
        let lowered = self.plus(value, -(1 << shift >> 1));
        self.shift_rounded(lowered, shift)
    }

    /// The same for any int32.
    pub(super) fn floored_shift(&mut self, value: ValueId, shift: i64) -> ValueId {
        let shift = self.scalar_like(value, shift);
        self.arithmetic_right_shift(value, shift, false)
    }

    /// The high bits of an int32, and its lowest `places`.
    pub(super) fn split(&mut self, value: ValueId, places: i64) -> [ValueId; 2] {
        let high = self.floored_shift(value, places);
        let whole = self.times(high, 1 << places);
        [high, self.sub(value, whole)]
    }

    /// The sums along `axis` as [`split`](Self::split) gives them, for where an int32 is too small.
    pub(super) fn split_sum(&mut self, value: ValueId, axis: usize, places: i64) -> [ValueId; 2] {
        let [high, low] = self.split(value, places).map(|part| self.reduce_sum(part, axis));
        let [carry, low] = self.split(low, places);
        [self.add(high, carry), low]
    }

    /// `value / 2^shifts`, where a half rounds away from zero. A shift past 31 gives zero.
    pub(super) fn shift_away(&mut self, value: ValueId, shifts: ValueId) -> ValueId {
        let possible = self.between(shifts, 0, 31);
        let excess = self.plus(shifts, -31);
        let excess = self.between(excess, 0, 1);
        let keeps = self.taken_from(excess, 1);
        let sign = self.between(value, -1, 1);
        let sign = self.mul(sign, keeps, 0);
        let magnitude = self.abs(value);
        let shifted = self.arithmetic_right_shift(magnitude, possible, true);
        self.mul(shifted, sign, 0)
    }

    /// `value * 2^shift` for a value that is not negative, saturated to an int32.
    pub(super) fn shift_saturated(&mut self, value: ValueId, shift: i64) -> ValueId {
        let first_too_large = 1 << (31 - shift);
        let most = self.at_most(value, first_too_large);
        let most = self.times(most, (1 << shift) - 1);
        let rest = self.at_most(value, first_too_large - 1);
        self.add(most, rest)
    }

    /// What `compute` makes of a constant, worked out now.
    pub(super) fn evaluate(
        &mut self,
        (dtype, dims): (DType, &[i32]),
        elements: impl IntoIterator<Item = i64>,
        compute: impl FnOnce(&mut Self, ValueId) -> Result<ValueId>,
    ) -> Result<Vec<i64>> {
        let mark = self.scope.editor.mark();
        let folded = std::mem::replace(&mut self.scope.folds, true);
        let input = self.constant(dtype, dims, elements);
        let result = compute(self, input)?;
        self.settle()?;
        let elements = self.known(result).map(|constant| constant.ints().collect());
        self.scope.folds = folded;
        self.scope.editor.roll_back(mark);
        elements.ok_or_else(|| unsupported("a scale at which the kernel's arithmetic overflows"))
    }

    /// `compute` of `input`. For an int8 that is one TABLE, which the NPU applies for free.
    pub(super) fn pointwise(
        &mut self,
        input: &Operand,
        compute: impl FnOnce(&mut Self, &Operand) -> Result<ValueId>,
    ) -> Result<ValueId> {
        if input.dtype != I8 || self.result()?.dtype != I8 {
            return compute(self, input);
        }
        let entries = self.evaluate((I8, &[256]), -128..128, |graph, value| {
            compute(graph, &Operand { value, dims: [256][..].into(), encoding: input.encoding })
        })?;
        Ok(self.table(input.value, entries))
    }

    /// Interpolates in 513 entries at an int16, as LiteRT's `LUTLookup` does. Widen the result with
    /// a MUL: if a RESCALE by 1 follows, Vela takes three lookups in place of one.
    pub(super) fn interpolate(&mut self, input: ValueId, entries: Vec<i64>) -> ValueId {
        if entries.windows(2).all(|pair| i16::try_from(pair[1] - pair[0]).is_ok()) {
            let wide = self.table(input, entries);
            return self.rescale(wide, I16, &crate::edit::Rescale::by(1 << 30, 37));
        }
        // TOSA forbids so steep a slope. The kernel lets it wrap, and then the result.
        let unwrapped = entries.iter().scan(0, |level: &mut i64, entry| {
            *level += i64::from((entry - *level) as i16);
            Some(*level)
        });
        let high = self.table(input, unwrapped.clone().map(|level| level >> 10));
        let low = self.table(input, unwrapped.map(|level| level & 1023));
        let (high, low) = (self.times(high, 8), self.shift_rounded(low, 7));
        let sum = self.add(high, low);
        self.cast(sum, I16)
    }
}
