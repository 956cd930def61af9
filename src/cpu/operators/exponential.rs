//! EXP and TANH from plain arithmetic, so that they have a Helium form, and the same bits on every
//! platform.

use std::f32::consts::LOG2_E;

use crate::cpu::builder::Builder;
use crate::cpu::expr::Expr;
use crate::cpu::helpers::Helper;

/// Beyond these, the result is 0 or infinite.
const ENDS: [f32; 2] = [-104.0, 89.0];
/// The logarithm of 2, of which the first part is so short that its multiples are exact.
const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
/// Of Taylor's series, from the seventh term down to the second.
const FACTORIALS: [f32; 6] = [5040.0, 720.0, 120.0, 24.0, 6.0, 2.0];

/// `2^n * exp(rest)`, where `rest` is at most half of ln 2. The error is about one unit in the last place.
pub(super) fn exp(code: &mut Builder<'_>, x: Expr) -> Expr {
    let raised = Expr::call(Helper::MaxOrNan, [x, Expr::float(ENDS[0])]);
    let held = code.name("held", Expr::call(Helper::MinOrNan, [raised, Expr::float(ENDS[1])]));
    let octaves = code.name("octaves", Expr::call(Helper::Rint, [&held * Expr::float(LOG2_E)]));
    let rest = LN_2.iter().fold(held, |rest, &part| rest - &octaves * Expr::float(part));
    let rest = code.name("rest", rest);
    let terms = FACTORIALS.iter().map(|factorial| Expr::float(1.0 / factorial));
    let series = terms.reduce(|sum, term| sum * &rest + term).unwrap_or(Expr::float(0.0));
    let series = code.name("series", series * &rest * &rest + rest + Expr::float(1.0));

    // `2^n` may be no float, but its two halves are.
    let n = code.name("n", Expr::call(Helper::SaturateI32, [octaves]));
    let half = code.name("half", &n >> 1);
    let power = |exponent: Expr| Expr::call(Helper::UnpackBf16, [(exponent + 127) * 128]);
    series * power(half.clone()) * power(n - half)
}

/// A leading term less a quotient. Near 0 that is from Lambert's continued fraction, and further
/// out it is `1 - 2 / (exp(2x) + 1)`. The error is about two units in the last place.
pub(super) fn tanh(code: &mut Builder<'_>, x: Expr) -> Expr {
    let x = code.name("x", x);
    let size = code.name("size", Expr::call(Helper::Abs, [x.clone()]));
    let (square, grown) = (code.name("square", &size * &size), exp(code, &size + &size));
    let [above, below] = [&[14.0, 315.0][..], &[15.0, 420.0, 945.0]].map(|factors| {
        let factors = factors.iter().copied().map(Expr::float);
        factors.reduce(|sum, factor| sum * &square + factor).unwrap_or(Expr::float(0.0))
    });
    let is_near = code.name("is_near", size.clone().less(Expr::float(0.75)));
    let above = is_near.clone().select(above * square * &size, Expr::float(2.0));
    let below = is_near.clone().select(below, grown + Expr::float(1.0));
    let result = code.name("result", is_near.select(size, Expr::float(1.0)) - above / below);
    x.less(Expr::float(0.0)).select(-result.clone(), result)
}
