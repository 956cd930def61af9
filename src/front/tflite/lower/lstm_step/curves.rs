//! The sigmoid and tanh of LiteRT's int8 LSTM, which are gemmlowp's for 16 bits.
//!
//! Both come from `2 / (1 + exp(-|x|))`, so neighbouring gates share the steps. Their rounding
//! errors are too irregular for a table, and so each step is followed, as one operation of the NPU
//! on int16. Constants are added as the next step reads, where they are zero points. Some steps
//! have the opposite sign to gemmlowp's, which saves a subtraction. A test compares all inputs.

use itertools::Itertools;

use crate::edit::RoundingMode;
use crate::tflite::lower::prelude::*;
use crate::tflite::lower::scaling::Multiplier;

/// 1 in Q0 and in Q2.
const ONE: i64 = 1 << 15;
const ONE_IN_Q2: i64 = 1 << 13;
/// From `exp(-12)` on the result is 0.
const MOST_QUARTERS: i64 = 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Curve {
    /// Of a number in Q3.
    Sigmoid,
    /// Of a number with so many integer bits.
    Tanh(i64),
}

/// The elements of an int16 tensor plus `offset`.
#[derive(Clone, Copy)]
pub(super) struct Short {
    pub value: ValueId,
    pub offset: i64,
}

impl Curve {
    /// A quarter of the exponent is `2^bits` steps of the input.
    fn quarter_bits(self) -> i64 {
        match self {
            Self::Sigmoid => 10,
            Self::Tanh(integer_bits) => 12 - integer_bits,
        }
    }
}

impl From<ValueId> for Short {
    fn from(value: ValueId) -> Self {
        Self { value, offset: 0 }
    }
}

impl Short {
    fn plus(self, constant: i64) -> Self {
        Self { offset: self.offset + constant, ..self }
    }

    pub(super) fn part(self, graph: &mut Graph<'_>, first: i32, count: i32) -> Self {
        Self { value: graph.part(self.value, 3, first, count), ..self }
    }

    pub(super) fn widened(self, graph: &mut Graph<'_>) -> ValueId {
        let wide = graph.widened(self.value);
        graph.plus(wide, self.offset)
    }
}

fn in_q0(real: f64) -> i64 {
    (real * ONE as f64).round() as i64
}

fn fraction(mantissa: i64, shift: i64) -> Multiplier {
    Multiplier { mantissa, shift }
}

/// For a number below `2^15`, and operands below `2^14`.
fn whole(number: i64) -> Multiplier {
    fraction(number << 15, 15)
}

/// *Minus* the curves of the int16 `input`, in Q0. Each takes its number of channels.
pub(super) fn negated(graph: &mut Graph<'_>, input: ValueId, runs: &[(Curve, i32)]) -> Vec<Short> {
    let starts = runs.iter().scan(0, |end, run| Some(std::mem::replace(end, *end + run.1)));
    let runs = runs.iter().zip(starts).map(|(&(curve, count), first)| (curve, first, count));
    let runs = runs.collect_vec();
    let opposite = graph.negate(input, [0, 0]);
    let mut steps = Steps(graph);
    let sign = steps.between(opposite.into(), -1, 1);
    let below = steps.product([input.into(), sign], 0);

    // The exponent is a negative number of whole quarters, and a rest that is not negative.
    let split = |&(curve, first, count): &(Curve, i32, i32)| {
        let bits = curve.quarter_bits();
        let centred = below.part(steps.0, first, count).plus(-(1 << bits) / 2);
        let quarters = steps.scaled(centred, fraction(1 << 30, 30 + bits));
        let quarters = steps.between(quarters, -MOST_QUARTERS, 0);
        let rest = steps.sum([(centred, ONE_IN_Q2 >> bits), (quarters, -ONE_IN_Q2)], None);
        (quarters.value, steps.between(rest, -ONE / 8, ONE / 8).value)
    };
    let (quarters, rests): (Vec<_>, Vec<_>) = runs.iter().map(split).unzip();
    let [quarters, rest] = [quarters, rests].map(|parts| steps.0.joined(&parts, 3).into());
    let within = steps.decay_around_an_eighth(rest);
    let decay = steps.decay_by_quarters(within, quarters);
    let tanh = steps.one_less_over_one_more(decay);

    let finish = |&(curve, first, count): &(Curve, i32, i32)| {
        let [tanh, sign] = [tanh, sign].map(|all| all.part(steps.0, first, count));
        if curve != Curve::Sigmoid {
            return steps.product([tanh, sign], 0);
        }
        // The two halves are mirrored about 16383.5.
        let distance = steps.product([tanh.plus(1), sign], 1);
        steps.between(distance, 1 - ONE / 2, ONE / 2).plus(-ONE / 2)
    };
    runs.iter().map(finish).collect()
}

/// Arithmetic whose results are saturated to int16. A half rounds up.
struct Steps<'g, 'a>(&'g mut Graph<'a>);

impl Steps<'_, '_> {
    fn narrowed(&mut self, wide: ValueId, by: Multiplier) -> Short {
        self.0.scale_with(RoundingMode::Single, (wide, 0), &[by], Encoding::plain(I16)).into()
    }

    fn scaled(&mut self, value: Short, by: Multiplier) -> Short {
        let wide = value.widened(self.0);
        self.narrowed(wide, by)
    }

    /// Clamps a result, which has no offset yet.
    fn between(&mut self, result: Short, least: i64, most: i64) -> Short {
        self.0.clamp(result.value, least, most).into()
    }

    fn product(&mut self, factors: [Short; 2], shift: i64) -> Short {
        let [left, right] = factors.map(|factor| factor.widened(self.0));
        let product = self.0.mul(left, right, shift);
        self.narrowed(product, Multiplier::ONE)
    }

    /// Each term has a whole factor, of which the second may be negative.
    fn sum(&mut self, terms: [(Short, i64); 2], by: Option<Multiplier>) -> Short {
        let [left, right] = terms.map(|(term, times)| {
            let wide = term.widened(self.0);
            self.0.times(wide, times.abs())
        });
        let sum = if terms[1].1 < 0 { self.0.sub(left, right) } else { self.0.add(left, right) };
        self.narrowed(sum, by.unwrap_or(Multiplier::ONE))
    }

    fn taken_from(&mut self, value: Short, constant: i64, by: Multiplier) -> Short {
        let wide = value.widened(self.0);
        let difference = self.0.taken_from(wide, constant);
        self.narrowed(difference, by)
    }

    /// `exp(x - 1/8)` for `x` within an eighth of 0, by four terms.
    fn decay_around_an_eighth(&mut self, x: Short) -> Short {
        let square = self.product([x, x], 15);
        let cube = self.product([square, x], 15);
        let wide = square.widened(self.0);
        let fourth = self.0.mul(wide, wide, 0);
        // This rounds to Q0, and again as it divides by 4.
        let fourth = self.0.scale(fourth, fraction(1 << 16, 33), Encoding::plain(I16)).into();
        let terms = self.sum([(fourth, 1), (cube, 1)], Some(fraction(in_q0(1.0 / 3.0) << 16, 31)));
        let terms = self.sum([(terms, 1), (square, 1)], Some(fraction(1 << 30, 31)));
        let middle = in_q0(libm::exp(-0.125));
        self.sum([(terms, 1), (x, 1)], Some(fraction(middle << 16, 31))).plus(middle)
    }

    /// `value * exp((quarters + 1) / 4)`, with a factor for each bit of `quarters` that is clear.
    fn decay_by_quarters(&mut self, mut value: Short, mut quarters: Short) -> Short {
        let factor = |exponent: f64| in_q0(libm::exp(-exponent));
        for least in [0.25, 0.5, 1.0, 2.0].map(factor) {
            let higher = self.scaled(quarters.plus(-1), fraction(1 << 30, 31));
            let kept = self.sum([(quarters, 1), (higher, -2)], Some(whole(ONE - least)));
            (value, quarters) = (self.product([value, kept.plus(least)], 15), higher);
        }
        // Of the last two bits at most one is clear.
        let lost = self.scaled(quarters.plus(1), whole(ONE - factor(4.0)));
        let lost = self.between(lost, factor(8.0) - ONE, 0);
        self.product([value, lost.plus(ONE)], 15)
    }

    /// `(1 - x) / (1 + x)`, by three of Newton's steps towards minus `2 / (1 + x)` in Q2.
    fn one_less_over_one_more(&mut self, x: Short) -> Short {
        let half = self.taken_from(x, -ONE, fraction(1 << 30, 31));
        // A factor that is a hair too small rounds a half down, as the opposite sign requires.
        let line = self.taken_from(half, 0, fraction((in_q0(8.0 / 17.0) << 16) - 1, 31));
        let mut estimate = line.plus(-in_q0(12.0 / 17.0));
        let step = |steps: &mut Self, estimate: Short| {
            let error = steps.product([half, estimate], 15).plus(-ONE_IN_Q2);
            steps.product([estimate, error], 15)
        };
        for _ in 0..2 {
            let step = step(self, estimate);
            estimate = self.sum([(estimate, 1), (step, -4)], None);
        }
        let step = step(self, estimate);
        self.sum([(step, 16), (estimate.plus(ONE_IN_Q2), -4)], None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tflite::lower::lstm_step::tests::on_every_int16;

    fn times(left: i64, right: i64) -> i64 {
        (left * right + (1 << 14)) >> 15
    }

    /// gemmlowp's `exp_on_negative_values`, with its constants as they are in 16 bits.
    fn decay(x: i64, integer_bits: i64) -> i64 {
        let quarter = 1 << (13 - integer_bits);
        let rest = (x & (quarter - 1)) - quarter;
        let y = (rest << integer_bits) + 4096;
        let square = times(y, y);
        let terms = times(((times(square, square) + 2) >> 2) + times(square, y), 10923) + square;
        let mut result = (28918 + times(28918, y + ((terms + 1) >> 1))).min(32767);
        for (bit, factor) in [25520, 19875, 12055, 4435, 600, 11, 0, 0, 0].into_iter().enumerate() {
            if (rest - x) & (quarter << bit) != 0 {
                result = times(result, factor);
            }
        }
        result
    }

    /// `2 / (1 + x)` in Q2.
    fn reciprocal(x: i64) -> i64 {
        let half = (x + 32768) / 2;
        let newton = |guess: i64, _| guess + 4 * times(guess, 8192 - times(half, guess));
        (0..3).fold(23130 + times(half, -15420), newton)
    }

    fn expected(curve: Curve, x: i64) -> i64 {
        match curve {
            Curve::Sigmoid if x == 0 => 16384,
            Curve::Sigmoid => {
                let above = (2 * reciprocal(decay(-x.abs(), 3))).min(32767);
                if x > 0 { above } else { 32767 - above }
            }
            Curve::Tanh(bits) => {
                x.signum() * (4 * (reciprocal(decay(-x.abs(), bits + 1)) - 8192)).min(32767)
            }
        }
    }

    #[test]
    fn the_curves_are_those_of_gemmlowp_on_every_input() {
        for curve in (0..=6).map(Curve::Tanh).chain([Curve::Sigmoid]) {
            let found = on_every_int16(|graph, input| {
                negated(graph, input, &[(curve, 256)])[0].widened(graph)
            });
            let wrong = (-32768..).zip(found).find(|&(x, found)| found != -expected(curve, x));
            assert_eq!(wrong, None, "{curve:?}");
        }
    }
}
