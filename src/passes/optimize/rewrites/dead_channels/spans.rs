//! Bounds on each channel of a tensor, by interval arithmetic over the layers before it.

use std::rc::Rc;

use crate::fold::{Element, Scale};
use crate::ir::{DType, HashMap, OpKind, OpView, RoundingMode, ValueId};
use crate::optimize::draft::Draft;
use crate::ranges::{self, Range};
use crate::spec::typed::{Convolution, Pad, Rescale};

/// How many operators are looked back over. Bounds widen with each layer, so more would tell little.
const LOOK_BACK: usize = 24;
/// What a CONV2D counts as, since its weights take long to read.
const DENSE_STEPS: usize = 8;
/// With more terms in a sum, leaving some out could make a partial sum overflow.
const MAX_TERMS: usize = 1 << 15;

/// The operands of `op`, if each channel of its result depends on the same channel of theirs alone.
pub(super) fn lanes<'m>(op: OpView<'m>) -> Option<&'m [ValueId]> {
    use OpKind::*;
    let (first, result) = (op.input_values().next()?, op.output());
    let last = result.dims.len().checked_sub(1)? as i32;
    let keeps_depth = first.dims.last() == result.dims.last();
    let count = match op.kind {
        AvgPool2d | DepthwiseConv2d | Identity | MaxPool2d | Reshape | Resize if keeps_depth => 1,
        Pad if keeps_depth && self::Pad::of(op)?.fill.is_constant() => 1,
        ReduceMax | ReduceMin | ReduceSum if op.attr.axis() != Some(last) => 1,
        Transpose if op.attr.perms().last() == Some(&last) => 1,
        kind => Element::arity(kind)?,
    };
    Some(&op.op.inputs[..count])
}

/// An integer CONV2D or DEPTHWISE_CONV2D whose parameters are known.
pub(super) struct Filters {
    pub input: ValueId,
    /// In either kind, the input's channel changes fastest.
    pub weights: Vec<i64>,
    pub biases: Vec<i64>,
    pub weight_zp: i64,
    input_zp: i64,
    is_padded: bool,
}

impl Filters {
    pub fn of(draft: &Draft<'_>, sums: ValueId) -> Option<Self> {
        let op = Convolution::of(draft.maker(sums)?)?;
        matches!(op.input.dtype, DType::I8 | DType::I16).then_some(())?;
        let count = op.output.dims[3] as usize;
        let weights = draft.elements(op.weight.id).filter(|it| it.len() / count < MAX_TERMS)?;
        Some(Self {
            input: op.input.id,
            weights,
            biases: draft.elements(op.bias.id)?.into_iter().cycle().take(count).collect(),
            weight_zp: draft.range(op.weight_zp.id).single()?,
            input_zp: draft.range(op.input_zp.id).single()?,
            is_padded: op.attr.pad().iter().any(|&width| width != 0),
        })
    }

    /// What the weights of a channel within `span` are multiplied by.
    fn factor(&self, span: Range) -> Range {
        let centred = span - Range::exactly(self.input_zp);
        if self.is_padded { centred.union(Range::exactly(0)) } else { centred }
    }

    fn dense_rows(&self) -> impl Iterator<Item = &[i64]> + Clone {
        self.weights.chunks(self.weights.len() / self.biases.len())
    }

    /// For each channel of a CONV2D's input: what it adds to each sum, if that is always the same.
    pub fn constant_terms(&self, spans: &[Range]) -> Vec<Option<Vec<i64>>> {
        let terms = |(channel, &span): (usize, &Range)| {
            let (factor, rows) = (self.factor(span).single(), self.dense_rows());
            let term = |row: &[i64]| {
                let mut taps = row[channel..].iter().step_by(spans.len());
                match factor {
                    Some(factor) => Some(taps.map(|it| factor * (it - self.weight_zp)).sum()),
                    None => taps.all(|&weight| weight == self.weight_zp).then_some(0),
                }
            };
            rows.map(term).collect()
        };
        spans.iter().enumerate().map(terms).collect()
    }

    fn sums(&self, spans: &[Range], is_dense: bool) -> Vec<Range> {
        let factors: Vec<Range> = spans.iter().map(|&span| self.factor(span)).collect();
        let term = |weight: i64, factor: &Range| {
            [factor.lo, factor.hi].map(|end| end * (weight - self.weight_zp))
        };
        let add = |sum: Range, [one, other]: [i64; 2]| {
            Range::new(sum.lo + one.min(other), sum.hi + one.max(other))
        };
        let mut sums: Vec<Range> = self.biases.iter().map(|&bias| Range::exactly(bias)).collect();
        let pixels = self.weights.chunks(spans.len());
        let taps = pixels.len() / sums.len();
        for (at, pixel) in pixels.enumerate() {
            let terms = pixel.iter().zip(&factors).map(|(&weight, factor)| term(weight, factor));
            if is_dense {
                sums[at / taps] = terms.fold(sums[at / taps], add);
            } else {
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum = add(*sum, term));
            }
        }
        sums
    }
}

pub(super) struct Spans<'d, 'a> {
    draft: &'d Draft<'a>,
    known: HashMap<ValueId, Rc<[Range]>>,
}

impl<'d, 'a> Spans<'d, 'a> {
    pub fn new(draft: &'d Draft<'a>) -> Self {
        Self { draft, known: HashMap::default() }
    }

    /// One for each index of the last axis.
    pub fn of(&mut self, value: ValueId) -> Rc<[Range]> {
        self.within(value, LOOK_BACK)
    }

    fn within(&mut self, value: ValueId, steps: usize) -> Rc<[Range]> {
        if let Some(known) = self.known.get(&value) {
            return known.clone();
        }
        let depth = self.draft[value].dims.last().map_or(1, |&depth| depth as usize);
        let whole = self.draft.range(value);
        let spans = self.derive(value, depth, steps).unwrap_or_else(|| vec![whole; depth]);
        let spans = spans.into_iter().map(|span| span.intersect(whole).unwrap_or(whole));
        self.known.entry(value).or_insert(spans.collect()).clone()
    }

    fn derive(&mut self, value: ValueId, depth: usize, steps: usize) -> Option<Vec<Range>> {
        let draft = self.draft;
        draft[value].dtype.bounds()?;
        if draft[value].is_constant() {
            let is_vector = draft[value].element_count() == Some(depth as u64);
            return is_vector.then(|| draft[value].ints().map(Range::exactly).collect());
        }
        let op = draft.maker(value)?;
        if op.kind == OpKind::Conv2d {
            let input = self.within(op.inputs[0], steps.checked_sub(DENSE_STEPS)?);
            return Some(Filters::of(draft, value)?.sums(&input, true));
        }
        let steps = steps.checked_sub(1)?;
        let operands: Vec<_> = lanes(op)?.iter().map(|&it| self.within(it, steps)).collect();
        if op.kind == OpKind::DepthwiseConv2d {
            return Some(Filters::of(draft, value)?.sums(&operands[0], false));
        }
        let scales = Scales::of(op);
        let span = |channel: usize| {
            let operand = |at: usize| match operands.get(at) {
                Some(spans) => spans[channel % spans.len()],
                None => draft.range(op.inputs[at]),
            };
            match &scales {
                Some(scales) => scales.apply(channel, operand(0)),
                None => ranges::of_result(op, operand),
            }
        };
        Some((0..depth).map(span).collect())
    }
}

/// A signed RESCALE with a scale for each channel.
struct Scales {
    each: Vec<Scale>,
    is_scale32: bool,
    rounds_twice: bool,
    zero_points: [i64; 2],
    limits: Range,
}

impl Scales {
    fn of(op: OpView<'_>) -> Option<Self> {
        let op = Rescale::of(op).filter(|op| op.unsigned() == [false; 2])?;
        let is_known = op.input_values().skip(1).all(|value| value.is_constant());
        let is_exact = matches!(op.rounding(), RoundingMode::Single | RoundingMode::Double);
        (is_known && is_exact && op.shift.dims[..] != [1]).then(|| Self {
            each: op.scales().map(|(multiplier, shift)| Scale { multiplier, shift }).collect(),
            is_scale32: op.is_scale32(),
            rounds_twice: op.rounding() == RoundingMode::Double,
            zero_points: op.zero_points(),
            limits: Range::of_type(op.output.dtype),
        })
    }

    /// It never falls, so the ends of `span` give the ends of the result.
    fn apply(&self, channel: usize, span: Range) -> Range {
        let (scale, [before, after]) = (self.each[channel], self.zero_points);
        let scaled = |end: i64| match self.is_scale32 {
            true => scale.apply_32(end - before, self.rounds_twice),
            false => scale.apply_16(end - before),
        };
        let ends = scaled(span.lo).zip(scaled(span.hi));
        ends.map_or(self.limits, |(lo, hi)| Range::new(lo + after, hi + after).clamp(self.limits))
    }
}
