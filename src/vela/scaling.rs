//! A RESCALE as Vela reads it.

use crate::ir::{DType, OpView, RoundingMode};
use crate::spec::typed;
use crate::target::limits::{MAX_SINGLE_ROUND_SHIFT, NARROW};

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
    pub(crate) fn is_plain(self) -> bool {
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
        let rescale = typed::Rescale::of(op)?;
        let (unsigned, zero_points) = (rescale.unsigned(), rescale.zero_points());
        let encoding = |end: usize, dtype| Encoding {
            dtype,
            unsigned: unsigned[end],
            zero_point: zero_points[end],
        };
        let first = in_lowest_terms(rescale.scales().next()?, rescale.rounding());
        Some(Self {
            from: encoding(0, rescale.input.dtype),
            to: encoding(1, rescale.output.dtype),
            factor: (rescale.multiplier.dims[..] == [1]).then_some(first),
            starts_by_one: first == (1, 0),
        })
    }

    /// Whether it changes only the type and the zero point.
    pub(crate) fn is_by_one(self) -> bool {
        self.factor == Some((1, 0))
    }

    /// The test in `CanBeFused` that the result cannot saturate. It tries one end of the input.
    fn seems_to_fit(self) -> bool {
        let Some((multiplier, shift @ 0..64)) = self.factor else { return false };
        let (least, greatest) = self.from.bounds();
        let end = if self.from.zero_point < 0 { greatest } else { least };
        let scaled = (i128::from(end - self.from.zero_point) * i128::from(multiplier)) >> shift;
        let (least, greatest) = self.to.bounds();
        (least.into()..=greatest.into()).contains(&scaled)
    }

    /// Whether the reader of the result could apply it, as far as the RESCALE itself decides.
    pub(crate) fn can_move_forward(self) -> bool {
        self.to.is_plain() && self.seems_to_fit()
    }

    /// Whether the result of an elementwise NPU operation on `operands` can be scaled like this.
    pub(super) fn suits_arithmetic_on(self, operands: DType) -> bool {
        let narrow = NARROW.contains(&operands) && NARROW.contains(&self.to.dtype);
        !self.to.is_uint16() && self.factor.is_some_and(|(multiplier, _)| narrow || multiplier == 1)
    }
}

/// A multiplier and shift after `ReduceScales`, which leaves alone those that round twice.
pub(crate) fn in_lowest_terms(
    (multiplier, shift): (i64, i64),
    rounding: RoundingMode,
) -> (i64, i64) {
    if multiplier <= 0 || rounding == RoundingMode::Double && shift > MAX_SINGLE_ROUND_SHIFT {
        return (multiplier, shift);
    }
    let common = i64::from(multiplier.trailing_zeros()).min(shift).max(0);
    (multiplier >> common, shift - common)
}
