//! ADD and SUB, as one operation on the narrow operands where that is exact.
//!
//! The NPU can multiply both operands by 16-bit factors, or scale one fully and shift the other,
//! which takes half as long again. It then scales the sum. Factors serve if the terms are exact
//! multiples. For 8-bit operands any are taken that give the same result on all 65,536 pairs.

use itertools::{Itertools, iproduct};

use super::Lowering;
use super::tail::Tail;
use super::term::{Scale, Term};
use crate::ir::OpView;
use crate::isa::{Factor, OperandScaling, Operator, Rounding};
use crate::npu::build::{INT8, INT16, UNSCALED};

/// The largest factor that Vela is known to use.
const MAX_FACTOR: i64 = 1 << 15;
/// How many of the best fractions are tried for the ratio of the two scales.
const FRACTIONS: usize = 48;

impl<'m> Lowering<'m> {
    pub(super) fn sum(&mut self, op: OpView<'m>) -> Option<()> {
        let is_add = op.kind == crate::ir::OpKind::Add;
        let operator = if is_add { Operator::Add } else { Operator::Sub };
        let ids = [op.inputs[0], op.inputs[1]];
        let narrowed =
            self.source.scaled(&Tail::of(op)).filter(|(_, tail)| tail.element.bytes <= 2);
        let terms = self.source.term(ids[0]).zip(self.source.term(ids[1])).map(<[Term; 2]>::from);
        let fused = terms.zip(narrowed.clone()).and_then(|(terms, (scale, tail))| {
            let sum = Sum { terms, sign: if is_add { 1 } else { -1 }, scale, tail: &tail };
            let (scaling, scale) =
                sum.exact().or_else(|| sum.fitted()).or_else(|| sum.shifted())?;
            Some((terms, scaling, tail.scaled(scale)))
        });
        let (operands, scaling, tail) = if let Some((terms, scaling, tail)) = fused {
            let is_wide = terms.iter().any(|term| term.element.bytes == 2);
            let operands = [0, 1].map(|at| {
                let narrow = self.narrow(&terms[at], ids[at]);
                self.in_width(narrow, if is_wide { INT16 } else { INT8 })
            });
            (operands, scaling, tail)
        } else {
            let operands = self.plain_operands(op);
            let scaled = narrowed.filter(|_| operands[0].element.bytes <= 2).map(|(_, tail)| tail);
            (operands, UNSCALED, scaled.unwrap_or_else(|| self.source.shifted(Tail::of(op))))
        };
        let may_widen = scaling == UNSCALED && tail.finish.scale.multiplier == 1;
        let (to, finish) = self.finish_like(tail, op, &operands.each_ref(), may_widen);
        self.build.binary(operator, operands.each_ref(), scaling, &to, &finish);
        Some(())
    }
}

/// How far a positive number is from a whole one. `round` would be a call for each of many.
fn off_whole(number: f64) -> f64 {
    (number - (number + 0.5) as i64 as f64).abs()
}

/// `scale(terms[0] + sign * terms[1])`, which `tail` stores.
struct Sum<'t> {
    terms: [Term; 2],
    sign: i64,
    scale: Scale,
    tail: &'t Tail,
}

/// How the operands are scaled, and then their sum.
type Way = (OperandScaling, Scale);

impl Sum<'_> {
    /// Both terms are whole multiples of their operands.
    fn exact(&self) -> Option<Way> {
        let times = self.terms.map(|term| term.scale.is_none().then_some(term.times));
        let (times, Scale { mut factor, rounding }) = ([times[0]?, times[1]?], self.scale);
        // A common power of two can move to the shift, unless that is where the sum rounds twice.
        let movable = if rounding == Rounding::Double { 0 } else { factor.shift.into() };
        let common = (times[0] | times[1]).trailing_zeros().min(movable);
        factor.shift -= common as u8;
        let times = times.map(|times| times >> common);
        let fits = times.iter().all(|&times| times <= MAX_FACTOR);
        fits.then_some((OperandScaling::Both(times), Scale { factor, rounding }))
    }

    /// One term is its operand shifted left as the NPU would, and the other rounds as the NPU's.
    fn shifted(&self) -> Option<Way> {
        let bytes = self.terms.iter().map(|term| term.element.bytes).all_equal_value().ok()?;
        let lift = if bytes == 1 { 20 } else { 15 };
        let is_shifted = |term: &Term| term.scale.is_none() && term.times == 1 << (lift - 1);
        let operand = 1 - self.terms.iter().position(is_shifted)?;
        let Term { times, scale, .. } = self.terms[operand];
        let Scale { mut factor, mut rounding } = scale.unwrap_or(Scale::ONE);
        if scale.is_none() {
            (factor.multiplier, rounding) = (times.try_into().ok()?, Rounding::Natural);
        } else {
            let is_alike =
                times.count_ones() == 1 && (rounding == Rounding::Natural || times == 1 << lift);
            factor.shift = factor.shift.checked_sub(times.ilog2() as u8).filter(|_| is_alike)?;
        }
        let is_smaller = Scale { factor, rounding }.ratio() <= f64::from(1 << (lift - 1));
        is_smaller.then_some((OperandScaling::One { operand, factor, rounding }, self.scale))
    }

    fn fitted(&self) -> Option<Way> {
        self.terms.iter().all(|term| term.element.bytes == 1).then_some(())?;
        let [left, right] =
            self.terms.map(|term| term.levels().map(|at| (at, term.at(at))).collect_vec());
        let [least, greatest] = self.tail.bounds().map(|it| i64::from(it) - self.tail.zero_point);
        let pairs = || {
            iproduct!(&left, &right).map(|(a, b)| ([a.0, self.sign * b.0], a.1 + self.sign * b.1))
        };
        let result = |scale: Scale, sum: i64| scale.apply(sum).clamp(least, greatest);
        // Only a pair that is near a tie can tell good factors from the true scales.
        let ratio = self.scale.ratio();
        let is_close = |sum: i64| off_whole(sum.abs() as f64 * ratio) > 0.49;
        let close = pairs().filter(|&(_, sum)| is_close(sum));
        let close = close.map(|(levels, sum)| (levels, result(self.scale, sum))).collect_vec();

        let weights = self.terms.map(|it| it.times as f64 * it.scale.map_or(1.0, Scale::ratio));
        let major = usize::from(weights[1] > weights[0]);
        let share = weights[1 - major] / weights[major];
        let error =
            |&larger: &i64| ((off_whole(larger as f64 * share) / larger as f64).to_bits(), -larger);
        (1..=MAX_FACTOR).k_smallest_by_key(FRACTIONS, error).find_map(|larger| {
            let mut times = [(larger as f64 * share).round() as i64; 2];
            times[major] = larger;
            let sum = |levels: [i64; 2]| times[0] * levels[0] + times[1] * levels[1];
            let nominal = ratio * weights[major] / larger as f64;
            let (mut low, mut high) = (nominal * 0.9999, nominal * 1.0001);
            for &(levels, wanted) in close.iter().filter(|(levels, _)| sum(*levels) != 0) {
                let below = if wanted == least { f64::NEG_INFINITY } else { wanted as f64 - 0.5 };
                let above = if wanted == greatest { f64::INFINITY } else { wanted as f64 + 0.5 };
                let ends = [below, above].map(|end| end / sum(levels) as f64);
                (low, high) = (low.max(ends[0].min(ends[1])), high.min(ends[0].max(ends[1])));
            }
            let middle = (low <= high * (1.0 + 1e-9)).then_some((low + high) / 2.0)?;
            let shift =
                u8::try_from(30 - middle.log2().floor() as i64).ok().filter(|&it| it < 64)?;
            let multiplier =
                ((middle * f64::from(shift).exp2()).round() as u32).min(i32::MAX as u32);
            let scales = [Rounding::Double, Rounding::Natural]
                .map(|rounding| Scale { factor: Factor { multiplier, shift }, rounding });
            let agrees = |&ours: &Scale| {
                close.iter().all(|&(levels, wanted)| result(ours, sum(levels)) == wanted)
                    && pairs()
                        .all(|(levels, own)| result(ours, sum(levels)) == result(self.scale, own))
            };
            Some((OperandScaling::Both(times), scales.into_iter().find(agrees)?))
        })
    }
}
