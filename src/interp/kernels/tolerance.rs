//! How far an implementation's floats may be from the interpreter's.
//!
//! The bounds are those of the precision requirements in TOSA 1.0.2. They are measured from the
//! unrounded result, and the interpreter keeps only the rounded one, so each bound that is not
//! zero is widened by that half unit. Dot products get the local bound, and the variance of their
//! errors is not tested.

use std::f64::consts::PI;

use super::float_sums::{self, Terms};
use super::{Call, walk};
use crate::interp::Tensor;
use crate::interp::float::{Format, load};
use crate::ir::{Attr, DType, OpKind, ResizeMode};

impl Call<'_> {
    /// Whether TOSA lets this operator give `found`, where the interpreter gives `reference`.
    pub(crate) fn tolerates(&self, reference: &Tensor, found: &Tensor) -> bool {
        let (format, bounds) = (self.format(), bounds(self, reference));
        let pairs = reference.narrow().iter().zip(found.narrow());
        pairs.zip(bounds).all(|((&reference, &found), bound)| {
            reference == found || is_within(format, load(reference), load(found), bound)
        })
    }

    /// Whether implementations can disagree by more than the sign of a zero, or a subnormal.
    pub(crate) fn is_approximate(&self) -> bool {
        use OpKind::*;
        let kind = self.op.kind;
        matches!(kind, Cos | Erf | Exp | Log | Pow | Reciprocal | Rsqrt | Sigmoid | Sin | Tanh)
            || matches!(self.op.attr, Attr::Resize { mode: ResizeMode::Bilinear })
            || kind == ReduceProduct
            || float_sums::covers(kind)
    }
}

fn is_within(format: Format, reference: f64, found: f64, bound: f64) -> bool {
    // Once a sum leaves the range, its order decides between an infinity and NaN.
    if bound == f64::INFINITY {
        return true;
    }
    if reference.is_nan() {
        return found.is_nan();
    }
    let slack = if bound > 0.0 { bound + format.ulp(reference) / 2.0 } else { 0.0 };
    let (found, reference) = (found * reference.signum(), reference.abs());
    found == 0.0 && reference - slack < format.least_normal()
        || found == f64::INFINITY && reference + slack > format.greatest()
        || (found - reference).abs() <= slack
}

/// For each element. An infinite one allows any value.
fn bounds(call: &Call<'_>, reference: &Tensor) -> Vec<f64> {
    let format = call.format();
    let (epsilon, tiny) = (format.ulp(1.0), format.least_normal());
    let results = reference.narrow().iter().map(|&cell| load(cell));
    match call.op.kind {
        _ if !call.is_approximate() => vec![0.0; reference.count()],
        kind if float_sums::covers(kind) => {
            let sums = float_sums::sums(call, Terms::Magnitudes);
            let accumulator = call.op.attr.acc_type().and_then(Format::of).unwrap_or(format);
            let roundings = (sums.length as f64 * (accumulator.ulp(1.0) / epsilon).sqrt()).ceil();
            // An average's sum can overflow although the mean does not.
            let divisor = if kind == OpKind::AvgPool2d { sums.length as f64 } else { 1.0 };
            let limit = format.greatest().min(accumulator.greatest() / divisor);
            let bound = |total: f64| {
                let bound = 2.0 * (roundings + 1.0) * (total * epsilon / 2.0).max(tiny);
                if total + bound <= limit { bound } else { f64::INFINITY }
            };
            sums.totals.into_iter().map(bound).collect()
        }
        OpKind::ReduceProduct => {
            let factors = (call[0].count() / call.count()) as f64;
            let growth = libm::pow(1.0 + epsilon / 2.0, factors) - 1.0;
            // A partial product may leave the format's range although the whole does not.
            let strays = super::reduce::lines(call).map(|line| {
                let mut partial = 1.0;
                line.map(load).any(|factor| {
                    partial *= factor.abs();
                    !(tiny..=format.greatest()).contains(&partial)
                })
            });
            let bound = |(result, strays): (f64, bool)| match strays {
                true => f64::INFINITY,
                false => result.abs().max(tiny) * growth,
            };
            results.zip(strays).map(bound).collect()
        }
        OpKind::Resize => {
            let peak = call[0].narrow().iter().fold(tiny, |peak, &cell| peak.max(load(cell).abs()));
            vec![peak * (20.0 * epsilon).max(0.006); reference.count()]
        }
        _ => {
            let last = if call.op.kind == OpKind::Pow { 1 } else { 0 };
            let [xs, ys] = [0, last].map(|operand| walk::broadcast(&call[operand], call.shape));
            let operands = xs.iter().zip(ys.iter()).map(|(&x, &y)| (load(x), load(y)));
            results.zip(operands).map(|(result, (x, y))| of_function(call, result, x, y)).collect()
        }
    }
}

/// `y` is POW's exponent.
fn of_function(call: &Call<'_>, result: f64, x: f64, y: f64) -> f64 {
    let format = call.format();
    let (epsilon, tiny) = (format.ulp(1.0), format.least_normal());
    // The specification's `calcAbsErrorBound`.
    let scaled = |magnitude: f64, factor: f64, floor: f64| {
        epsilon * (magnitude.abs().max(tiny) * factor).max(floor)
    };
    let base = if call.dtype() == DType::F32 { 3.0 } else { 1.0 };
    match call.op.kind {
        OpKind::Reciprocal => format.ulp(result),
        OpKind::Rsqrt => 2.0 * format.ulp(result),
        OpKind::Erf => 5.0 * format.ulp(result),
        OpKind::Exp => scaled(result, base + 2.0 * x.abs(), 0.0),
        OpKind::Log => scaled(result, 5.0, 0.5),
        OpKind::Sigmoid => scaled(result, 2.0 * (1.0 + x.abs()), 0.0),
        OpKind::Tanh => scaled(result, 4.0 * (base + 2.0 * x.abs()), 0.5),
        OpKind::Cos => epsilon.sqrt() * (1.0 + x.abs()),
        OpKind::Sin => (epsilon.sqrt() * 2.0 * x.abs()).max(PI * tiny),
        _ if x == 0.0 => 0.0,
        _ => {
            let power = y * libm::log(x);
            let of_power = scaled(power, 5.5, (0.55 * y).abs());
            result * libm::expm1(of_power)
                + scaled(result, base + 2.0 * (power + of_power).abs(), 0.0)
        }
    }
}
