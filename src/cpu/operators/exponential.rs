//! EXP and TANH from plain arithmetic, so that they have a Helium form, and the same bits on every
//! platform.

use std::f32::consts::LOG2_E;

use crate::cpu::builder::Builder;
use crate::cpu::expr::Expr;
use crate::cpu::helpers::Helper;
use crate::cpu::table::Table;
use crate::cpu::word::Type;

/// Beyond these, the result is 0 or infinite.
const ENDS: [f32; 2] = [-104.0, 89.0];
/// The logarithm of 2, of which the first part is so short that its multiples are exact.
const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
/// A sum with this is a whole number. Its low bits are the other term's and two exponents' biases.
const ROUNDER: f32 = ((3 << 22) + 2 * 127) as f32;
/// Of Taylor's series, from the seventh term down to the second.
const FACTORIALS: [f32; 6] = [5040.0, 720.0, 120.0, 24.0, 6.0, 2.0];

/// `2^n * exp(rest)`, where `rest` is at most half of ln 2. The error is about one unit in the last place.
pub(super) fn exp(code: &mut Builder<'_>, x: Expr) -> Expr {
    let raised = Expr::call(Helper::MaxOrNan, [x, Expr::float(ENDS[0])]);
    let held = code.name("held", Expr::call(Helper::MinOrNan, [raised, Expr::float(ENDS[1])]));
    let rounded = code.name("rounded", &held * Expr::float(LOG2_E) + Expr::float(ROUNDER));
    let octaves = code.name("octaves", &rounded - Expr::float(ROUNDER));
    let rest = LN_2.iter().fold(held, |rest, &part| rest - &octaves * Expr::float(part));
    let rest = code.name("rest", rest);
    let terms = FACTORIALS.iter().map(|factorial| Expr::float(1.0 / factorial));
    let series = terms.reduce(|sum, term| sum * &rest + term).unwrap_or(Expr::float(0.0));
    let series = code.name("series", series * &rest * &rest + rest + Expr::float(1.0));

    // `2^n` may be no float, but its two halves are.
    let both = code.name("both", bits_of(rounded));
    let half = code.name("half", &both >> 1);
    let power = |exponent| float_of(Expr::call(Helper::ShiftLeft, [exponent, 23.into()]));
    series * power(half.clone()) * power(both - half)
}

fn bits_of(value: Expr) -> Expr {
    Expr::call(Helper::BitsOfFloat, [value])
}

fn float_of(bits: Expr) -> Expr {
    Expr::call(Helper::FloatOfBits, [bits])
}

/// From a sample `a` just below, and the tanh `b` of the rest: `a + b (1 - a^2) / (1 + a b)`. Series
/// stand for `b` and for the division. The error is under two units in the last place.
pub(super) fn tanh(code: &mut Builder<'_>, x: Expr) -> Expr {
    let (x, number, rate) = (code.name("x", x), Expr::float, Table::TANH_RATE);
    let size = code.name("size", Expr::call(Helper::Abs, [x.clone()]));
    let sign = code.name("sign", bits_of(x) ^ bits_of(size.clone()));
    let last = number((Table::Tanh.count() - 1) as f32 / rate);
    let held = code.name("held", Expr::call(Helper::MinOrNan, [size, last]));
    let entry = code.name("entry", Expr::call(Helper::SaturateI32, [&held * number(rate)]));
    let rest = code.name("rest", held - entry.clone().to(Type::F32) * number(1.0 / rate));
    let sample = code.look_up(Table::Tanh, entry);
    let (a, square) = (code.name("sample", sample), code.name("square", &rest * &rest));
    let cubic = (&square * number(2.0 / 15.0) + number(-1.0 / 3.0)) * square * &rest;
    let b = code.name("step", cubic + rest);
    let product = code.name("product", &a * &b);
    let rise = code.name("rise", &b - &product * &a);
    let rise = code.name("rise", &rise - &rise * &product);
    float_of(bits_of(&product * &product * &rise + rise + a) | sign)
}
