//! An int32 operand as the narrow tensor that it was widened from.
//!
//! TOSA does its arithmetic in int32, where the NPU reads 8 or 16 bits and scales them itself.

use super::{Lowering, Source, dims, uniform};
use crate::ir::{DType, OpKind, RoundingMode, ValueId};
use crate::isa::{Element, Factor, Rounding};
use crate::npu::build::{Array, INT16};
use crate::spec::typed::Rescale;

/// Longer chains are computed step by step.
const LONGEST_CHAIN: usize = 5;

/// A multiplication and a rounded shift.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Scale {
    pub factor: Factor,
    pub rounding: Rounding,
}

/// `scale((source - zero_point) * times)`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Term {
    pub source: ValueId,
    pub element: Element,
    pub zero_point: i64,
    pub times: i64,
    pub scale: Option<Scale>,
    /// False if `source` is the operand itself.
    pub is_widened: bool,
}

impl Scale {
    pub const ONE: Self = Self { factor: Factor::ONE, rounding: Rounding::Natural };

    /// In lowest terms, unless that would change how it rounds.
    pub fn new(multiplier: i64, shift: i64, rounding: RoundingMode) -> Self {
        // Outside these bounds the result is undefined.
        let (multiplier, shift) = (multiplier.max(0) as u32, shift.clamp(0, 63) as u8);
        if rounding == RoundingMode::Double && shift > 31 {
            return Self { factor: Factor { multiplier, shift }, rounding: Rounding::Double };
        }
        let common = shift.min(multiplier.trailing_zeros().min(31) as u8);
        let factor = Factor { multiplier: multiplier >> common, shift: shift - common };
        Self { factor, rounding: Rounding::Natural }
    }

    /// The scale of a RESCALE, if all its channels have the same.
    pub fn of(rescale: Rescale<'_>) -> Option<Self> {
        let first = rescale.scales().next()?;
        let is_shared = rescale.scales().all(|other| other == first);
        is_shared.then(|| Self::new(first.0, first.1, rescale.rounding()))
    }

    pub fn apply(self, value: i64) -> i64 {
        let Factor { multiplier, shift } = self.factor;
        let is_double = self.rounding == Rounding::Double && shift > 31;
        let nudge = if is_double { value.signum() << 30 } else { 0 };
        let product = i128::from(value) * i128::from(multiplier);
        ((product + i128::from(nudge) + (1 << shift >> 1)) >> shift) as i64
    }

    pub fn ratio(self) -> f64 {
        f64::from(self.factor.multiplier) / f64::from(self.factor.shift).exp2()
    }
}

impl Term {
    fn scaled(self, scale: Scale) -> Option<Self> {
        let product = self.times.checked_mul(scale.factor.multiplier.into())?;
        match product.trailing_zeros() >= scale.factor.shift.into() {
            true => self.multiplied(1, product >> scale.factor.shift),
            false => self.scale.is_none().then_some(Self { scale: Some(scale), ..self }),
        }
    }

    /// With `base * by` for its factor, if no product can leave int32.
    fn multiplied(self, base: i64, by: i64) -> Option<Self> {
        let (least, greatest) = self.element.limits();
        let times = base.checked_mul(by).filter(|&times| times > 0 && self.scale.is_none())?;
        let fits = |end: i32| {
            let product = (i64::from(end) - self.zero_point).checked_mul(times);
            product.is_some_and(|product| i32::try_from(product).is_ok())
        };
        (fits(least) && fits(greatest)).then_some(Self { times, ..self })
    }

    /// With `constant` added, if an int16 can have that as its zero point.
    fn moved(self, constant: i64) -> Option<Self> {
        let zero_point = self.zero_point - constant;
        let fits = self.element == INT16 && i16::try_from(zero_point).is_ok();
        (fits && self.is_plain()).then_some(Self { zero_point, ..self })
    }

    pub fn is_plain(&self) -> bool {
        self.times == 1 && self.scale.is_none()
    }

    /// Its value where the source, less the zero point, is `level`.
    pub fn at(&self, level: i64) -> i64 {
        self.scale.map_or(level * self.times, |scale| scale.apply(level * self.times))
    }

    pub fn levels(&self) -> impl Iterator<Item = i64> + Clone + use<> {
        let (least, greatest) = self.element.limits();
        i64::from(least) - self.zero_point..=i64::from(greatest) - self.zero_point
    }
}

impl Source<'_> {
    pub(super) fn term(self, value: ValueId) -> Option<Term> {
        self.term_within(value, LONGEST_CHAIN)
    }

    fn term_within(self, value: ValueId, steps: usize) -> Option<Term> {
        let dtype = self.block[value].dtype;
        if matches!(dtype, DType::I8 | DType::I16) {
            let element = super::element(dtype);
            let (zero_point, times, scale, is_widened) = (0, 1, None, false);
            return Some(Term { source: value, element, zero_point, times, scale, is_widened });
        }
        let op = self.producer(value).filter(|_| dtype == DType::I32 && steps > 0)?;
        let first = || self.term_within(op.inputs[0], steps - 1);
        let is_first_whole = || op.input(0).dims == op.output().dims;
        let term = match op.kind {
            OpKind::Cast | OpKind::Reshape | OpKind::Identity => first()?,
            OpKind::Rescale => {
                let (rescale, mut term) = (Rescale::of(op)?, first()?);
                if !term.is_widened {
                    term.element.signed = !rescale.unsigned()[0];
                    term.zero_point = rescale.zero_points()[0];
                }
                term.scaled(Scale::of(rescale)?)?
            }
            OpKind::Mul if is_first_whole() && uniform(op.input(2)) == Some(0) => {
                let (by, term) = (uniform(op.input(1))?, first()?);
                term.multiplied(term.times, by)?
            }
            OpKind::LogicalLeftShift if is_first_whole() => {
                let (by, term) =
                    (uniform(op.input(1)).filter(|by| (0..31).contains(by))?, first()?);
                term.multiplied(term.times, 1 << by)?
            }
            OpKind::Add if is_first_whole() => first()?.moved(uniform(op.input(1))?)?,
            _ => return None,
        };
        Some(Term { is_widened: true, ..term })
    }
}

impl Lowering<'_> {
    /// The source of `term` less its zero point, in the shape of the operand `value`.
    pub(super) fn narrow(&mut self, term: &Term, value: ValueId) -> Array {
        let block = self.source.block;
        let array = match term.element.signed {
            true => self.broadcast_operand(term.source),
            false => self.array(term.source).typed(term.element),
        };
        let shape = if array.count() == 1 {
            vec![1; block[value].rank()].into()
        } else {
            dims(&block[value])
        };
        self.build.reshaped(&array, &shape).less(term.zero_point)
    }
}
