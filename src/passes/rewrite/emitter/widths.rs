//! The same integers in another width.

use super::Emitter;
use crate::edit::{Build, Rescale};
use crate::ir::DType::{self, I8, I16, I32};
use crate::ir::{OpKind, ValueId};
use crate::ranges::Range;

/// The specification defines a RESCALE by 2^30 / 2^30 only on these values.
pub(super) const RESCALABLE: Range = Range::new(-(1 << 29), (1 << 29) - 1);

/// The narrowest type of the NPU that holds `range`.
pub(super) fn holding(range: Range) -> DType {
    [I8, I16].into_iter().find(|&dtype| range.fits(dtype)).unwrap_or(I32)
}

impl Emitter<'_> {
    /// `value` as int8, int16 or int32. The caller has made sure that it fits.
    pub(in crate::passes::rewrite) fn to(&self, value: ValueId, dtype: DType) -> ValueId {
        if let Some(known) = self.existing(value, dtype) {
            return known;
        }
        let converted = if self.is_constant(value) {
            self.constant(dtype, &self.dims(value), self.ints(value).into_iter().flatten())
        } else if dtype.bits() > self.dtype(value).bits() {
            self.cast(value, dtype)
        } else {
            // A narrowing CAST is what the U55 gets wrong.
            self.shifted(value, 0, dtype, 0)
        };
        self.conversions.borrow_mut().insert((value, dtype), converted);
        if !self.is_constant(converted) {
            self.draft.borrow_mut().facts[converted.index()].twin = Some(value);
        }
        self.assume(converted, self.range(value))
    }

    /// `value` as `dtype`, if that takes no new operator.
    pub(super) fn existing(&self, value: ValueId, dtype: DType) -> Option<ValueId> {
        let earlier = |&value: &ValueId| {
            let twin = self.draft.borrow().facts[value.index()].twin;
            twin.or_else(|| {
                let cast = self.producer(value).filter(|it| it.kind == OpKind::Cast)?;
                (cast.from.is_integer() && cast.from.bits() < cast.dtype.bits())
                    .then(|| cast.inputs[0])
            })
        };
        let mut versions = std::iter::successors(Some(value), earlier).take(4);
        let found = versions.find(|&it| self.dtype(it) == dtype);
        let found = found.or_else(|| self.conversions.borrow().get(&(value, dtype)).copied())?;
        Some(if found == value { found } else { self.assume(found, self.range(value)) })
    }

    /// The narrowest version of `value` that takes no new operator.
    pub(in crate::passes::rewrite) fn narrowest(&self, value: ValueId) -> ValueId {
        [I8, I16].into_iter().find_map(|dtype| self.existing(value, dtype)).unwrap_or(value)
    }

    /// `value` in the narrowest type that holds its range. After arithmetic this is free, because
    /// Vela fuses the RESCALE.
    pub(in crate::passes::rewrite) fn compact(&self, value: ValueId) -> ValueId {
        self.to(value, holding(self.range(value)))
    }

    /// `value` as `dtype`, with whatever does not fit set to the nearest end.
    pub(in crate::passes::rewrite) fn saturate(&self, value: ValueId, dtype: DType) -> ValueId {
        if self.range(value).fits(dtype) {
            return self.to(value, dtype);
        }
        self.shifted(self.clip(value, RESCALABLE), 0, dtype, 0)
    }

    /// `value - minus + plus` as `dtype`, saturated, in one RESCALE. `minus` needs an int8
    /// operand and `plus` an int8 result.
    pub(in crate::passes::rewrite) fn shifted(
        &self,
        value: ValueId,
        minus: i64,
        dtype: DType,
        plus: i64,
    ) -> ValueId {
        let by_one = Rescale { input_zp: minus, output_zp: plus, ..Rescale::default() };
        self.build().rescale(value, dtype, &by_one)
    }

    /// `value` limited to `bounds`, in its own type.
    pub(in crate::passes::rewrite) fn clip(&self, value: ValueId, bounds: Range) -> ValueId {
        let dtype = self.dtype(value);
        if self.range(value).within(bounds) {
            value
        } else if dtype == I32 {
            self.min(self.max(value, bounds.lo), bounds.hi)
        } else {
            let Range { lo, hi } = bounds.clamp(Range::of_type(dtype));
            self.build().clamp(value, lo, hi)
        }
    }
}
