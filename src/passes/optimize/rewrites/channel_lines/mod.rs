//! A function of one int8 tensor and the channel, where it is straight on each side of a *knee*.
//!
//! A 1x1 depthwise convolution gives each channel its own [line](line), in a third to two thirds of
//! the time of an elementwise operation with a constant. A batch norm's MUL or ADD is one line. A
//! PReLU is the higher of two if no slope is above 1. Otherwise it is their sum, with each held at
//! the knee's result on the other's side. However the old operators are spelled, they are evaluated
//! on all 256 inputs in every channel, and lines are taken only if they give all those results.

mod line;

use std::cell::OnceCell;

use itertools::Itertools;

use self::line::{Demand, Line};
use super::Rewrite;
use crate::edit::{Build, Rescale};
use crate::ir::{DType, OpKind, RoundingMode, ValueId};
use crate::optimize::cone::{self, Cone, Constants};
use crate::optimize::draft::Draft;
use crate::optimize::gain::Gain;
use crate::optimize::rescaling::Rescaling;
use crate::optimize::{Stage, trial};
use crate::ranges::Range;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "channel-lines",
    summary: "PReLU or batch norm run as depthwise convolutions",
    is_early: true,
    apply,
};

const BYTES: Range = Range::new(-128, 127);
const MAX_CHANNELS: usize = 4096;
/// Further from zero than any result.
const FAR: i64 = 1 << 20;

struct Function<'d, 'a> {
    draft: &'d Draft<'a>,
    cone: &'d Cone,
    source: ValueId,
    /// Of the results.
    bounds: Range,
    /// By channel and input. Most functions fail in their first channel, so they are made on demand.
    results: Vec<OnceCell<Option<Vec<Option<i64>>>>>,
    /// Lines that the old operators suggest: for all channels, and with a weight for each.
    shared: Vec<Line>,
    gains: Vec<(Gain, Line)>,
}

/// A depthwise convolution of the source, or of its minimum with the knee if that `is_held`.
struct Branch {
    lines: Vec<Line>,
    bounds: Range,
    is_held: bool,
}

struct Form {
    source: ValueId,
    /// The zero points of the source and of the result.
    knee: i64,
    level: i64,
    bounds: Range,
    branches: Vec<Branch>,
    is_sum: bool,
}

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    if draft.dtype(value) != DType::I8 || draft.maker(value).and_then(cone::lanes).is_none() {
        return false;
    }
    let cone = Cone::behind(draft, value, Constants::PerChannel);
    let sources = cone.sources().rev().filter(|&source| draft.dtype(source) == DType::I8);
    let mut functions = sources.filter_map(|source| Function::of(draft, &cone, [source, value]));
    let Some(form) = functions.find_map(|function| function.form()) else { return false };
    trial::attempt(draft, value, |draft| form.build(draft))
}

impl<'d, 'a> Function<'d, 'a> {
    fn of(draft: &'d Draft<'a>, cone: &'d Cone, [source, root]: [ValueId; 2]) -> Option<Self> {
        let ops = || cone.after(source).iter().filter_map(|&inner| draft.maker(inner));
        let mut operands = ops().filter_map(cone::lanes).flatten();
        let varies = |vector: &Vec<i64>| vector.len() <= MAX_CHANNELS && !vector.iter().all_equal();
        let depth =
            operands.find_map(|&it| cone::per_channel(draft, it, root).filter(varies))?.len();
        let (mut shared, mut gains) = (vec![Line::UNCHANGED], Vec::new());
        for (op, scaling) in ops().filter_map(|op| Some((op, Rescaling::of(op)?))) {
            let line = Line { scale: scaling.scale, ..Line::UNCHANGED };
            match Gain::of(draft, op.inputs[0]) {
                Some(gain) => gains.push((gain, line)),
                None => shared.push(line),
            }
        }
        let (bounds, results) = (draft.range(root), vec![OnceCell::new(); depth]);
        Some(Self { draft, cone, source, bounds, results, shared, gains })
    }

    fn results(&self, channel: usize) -> Option<&[Option<i64>]> {
        let tabulate = || self.cone.tabulate(self.draft, self.source, BYTES, channel);
        self.results[channel].get_or_init(tabulate).as_deref()
    }

    /// The cheapest that is found.
    fn form(&self) -> Option<Form> {
        let ops = self.cone.after(self.source).iter().filter_map(|&it| self.draft.maker(it));
        let readers = ops.filter(|op| op.input(0).dtype == DType::I8).filter_map(Rescaling::of);
        let products = self.gains.iter().map(|(gain, _)| gain.zero_point);
        let knees = products.chain(readers.map(|it| it.input_zp)).chain([0]).unique().collect_vec();
        match self.straight(knees[0]) {
            // Early on, one line could be a branch of a PReLU that another rewrite needs whole.
            Some(form) => (self.draft.setting.stage == Stage::AfterLegalizing).then_some(form),
            None => knees.iter().find_map(|&knee| self.bent(knee)),
        }
    }

    /// With no branches yet.
    fn at(&self, knee: i64) -> Option<Form> {
        let level = (*self.results(0)?.get((knee - BYTES.lo) as usize)?)?;
        let (source, bounds) = (self.source, self.bounds);
        Some(Form { source, knee, level, bounds, branches: Vec::new(), is_sum: false })
    }

    fn straight(&self, knee: i64) -> Option<Form> {
        let form = self.at(knee)?;
        let only = self.branch(&form, self.bounds, false, |_, result| Range::exactly(result))?;
        Some(Form { branches: vec![only], ..form })
    }

    fn bent(&self, knee: i64) -> Option<Form> {
        let form = self.at(knee)?;
        let (level, Range { lo, hi }) = (form.level, self.bounds);
        let maximum = [false, true].into_iter().map(|is_low| {
            let bounds = Range::new(if is_low { lo } else { BYTES.lo }, hi);
            self.branch(&form, bounds, false, |input, result| {
                Range::new(if (input < knee) == is_low { result } else { BYTES.lo }, result)
            })
        });
        if let Some(branches) = maximum.collect() {
            return Some(Form { branches, ..form });
        }
        let side = |is_low: bool, bounds, is_held| {
            self.branch(&form, bounds, is_held, |input, result| {
                Range::exactly(if (input < knee) == is_low { result } else { level })
            })
        };
        let high = side(false, Range::new(level, hi), false)?;
        let low =
            side(true, Range::new(lo, level), false).or_else(|| side(true, self.bounds, true));
        Some(Form { branches: vec![high, low?], is_sum: true, ..form })
    }

    /// Lines that, clamped to `bounds`, are within what is `allowed` for each input and result.
    fn branch(
        &self,
        form: &Form,
        bounds: Range,
        is_held: bool,
        allowed: impl Fn(i64, i64) -> Range,
    ) -> Option<Branch> {
        let demand = |(input, result): (i64, i64)| -> Option<Demand> {
            let Range { lo, hi } = allowed(input, result).intersect(bounds)?;
            let lo = if lo == bounds.lo { -FAR } else { lo - form.level };
            let hi = if hi == bounds.hi { FAR } else { hi - form.level };
            let input = if is_held { input.min(form.knee) } else { input };
            Some((input - form.knee, Range::new(lo, hi)))
        };
        // The bounds hold only for the inputs that can occur.
        let (inputs, mut lines) = (self.draft.range(self.source), Vec::<Line>::new());
        for channel in 0..self.results.len() {
            let cases = (BYTES.lo..).zip(self.results(channel)?).filter(|it| inputs.contains(it.0));
            let defined = cases.filter_map(|(input, result)| Some((input, (*result)?)));
            let demands: Vec<Demand> = defined.map(demand).collect::<Option<_>>()?;
            let own = |(gain, line): &(Gain, Line)| Line { weight: gain.weights[channel], ..*line };
            let guesses = self.shared.iter().copied().chain(self.gains.iter().map(own));
            lines.push(Line::meeting(&demands, lines.last().copied().into_iter().chain(guesses))?);
        }
        Some(Branch { lines, bounds, is_held })
    }
}

impl Form {
    fn build(&self, draft: &mut Draft<'_>) -> Option<ValueId> {
        let branches = self.branches.iter().map(|branch| self.branch(draft, branch));
        let [high, low] = match branches.collect::<Option<Vec<_>>>()?[..] {
            [high, low] => [high, low],
            ref only => return only.first().copied(),
        };
        if !self.is_sum {
            return Some(draft.extreme(OpKind::Maximum, [high, low]));
        }
        let [high, low] = [high, low].map(|side| draft.converted(side, DType::I32, -self.level));
        let sum = draft.add(high?, low?);
        draft.converted(sum, DType::I8, self.level).map(|sum| clamped(draft, sum, self.bounds))
    }

    fn branch(&self, draft: &mut Draft<'_>, branch: &Branch) -> Option<ValueId> {
        let Branch { lines, bounds, is_held } = branch;
        let most = if *is_held { self.knee } else { BYTES.hi };
        let input = clamped(draft, self.source, Range::new(BYTES.lo, most));
        if self.knee == self.level && lines.iter().all(|&line| line == Line::UNCHANGED) {
            return Some(clamped(draft, input, *bounds));
        }
        let (weights, biases): (Vec<_>, Vec<_>) =
            lines.iter().map(|it| (it.weight, it.bias)).unzip();
        let sums = draft.weighted(input, self.knee, &weights, &biases)?;
        let scales = lines.iter().map(|line| (line.scale.multiplier, line.scale.shift)).collect();
        let (rounding, output_zp) = (RoundingMode::Double, self.level);
        let how = Rescale { scales, rounding, output_zp, ..Rescale::default() };
        let scaled = draft.rescale(sums, DType::I8, &how);
        let result = clamped(draft, scaled, *bounds);
        Some(draft.shaped_like(result, self.source))
    }
}

fn clamped(draft: &mut Draft<'_>, value: ValueId, bounds: Range) -> ValueId {
    if bounds == BYTES { value } else { draft.clamp(value, bounds.lo, bounds.hi) }
}
