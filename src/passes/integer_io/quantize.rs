//! Recognises the quantize step behind a float input.
//!
//! Exporters spell rounding in many ways, so the step is not matched against patterns. It is run
//! at the middle and at both edges of every integer's interval, and must give that integer.

use std::collections::hash_map::Entry;

use super::{Quantization, scalar};
use crate::ir::{Block, DType, HashMap, HashSet, OpId, OpKind, OpView, ValueId, Wiring};
use crate::ranges::Range;

/// Far above the longest spelling of rounding. It bounds the time that one input can take.
const MOST_STEPS: usize = 256;

/// A float input that is read only to be quantized, everywhere in the same way.
pub(super) struct Quantizer {
    pub input: ValueId,
    pub dtype: DType,
    pub quantization: Quantization,
    /// Operators that move elements before they are quantized, each with its integer operand.
    pub moves: Vec<(OpId, ValueId)>,
    pub ends: Vec<End>,
}

/// Where the integers appear.
pub(super) struct End {
    pub op: OpId,
    /// The input or the result of a move: it has the same elements in the same places.
    pub source: ValueId,
    /// Narrower than the type if the step clamps, as symmetric quantization does.
    pub range: Range,
}

pub(super) fn find(block: &Block<'_>, wiring: &Wiring) -> Vec<Quantizer> {
    let mut seen = HashSet::default();
    let floats =
        block.inputs.iter().filter(|&&it| block[it].dtype == DType::F32 && seen.insert(it));
    floats.filter_map(|&input| Front::of(block, wiring, input)?.recognise()).collect()
}

/// Everything between an input and the first int8 or int16 values. Step 0 is the input itself.
struct Front<'m> {
    block: &'m Block<'m>,
    steps: Vec<Step>,
}

struct Step {
    op: Option<OpId>,
    operands: Vec<Operand>,
    source: ValueId,
    /// The slope, while the value is still a linear function of the input.
    gain: Option<f64>,
}

#[derive(Clone, Copy)]
enum Operand {
    Step(usize),
    Number(f64),
}

fn is_end(op: OpView<'_>) -> bool {
    matches!(op.output().dtype, DType::I8 | DType::I16)
}

impl<'m> Front<'m> {
    fn of(block: &'m Block<'m>, wiring: &Wiring, input: ValueId) -> Option<Self> {
        let first = Step { op: None, operands: Vec::new(), source: input, gain: Some(1.0) };
        let mut front = Self { block, steps: vec![first] };
        let mut step_of = HashMap::from_iter([(input, 0)]);
        let mut unread = vec![input];
        let mut readers = Vec::new();
        while let Some(value) = unread.pop() {
            if wiring.is_output(value) || front.steps.len() > MOST_STEPS {
                return None;
            }
            for &id in wiring.consumers(value).iter().filter(|&&op| wiring.is_live(op)) {
                readers.push(id);
                // An operator that waits for another operand is met again through that one.
                let Some(step) = front.step(wiring, id, &step_of) else { continue };
                let op = block.view(id);
                if let Entry::Vacant(entry) = step_of.entry(op.outputs[0]) {
                    entry.insert(front.steps.len());
                    front.steps.push(step);
                    unread.extend((!is_end(op)).then_some(op.outputs[0]));
                }
            }
        }
        let is_step =
            |&op: &OpId| block[op].outputs.first().is_some_and(|it| step_of.contains_key(it));
        readers.iter().all(is_step).then_some(front)
    }

    fn step(&self, wiring: &Wiring, id: OpId, step_of: &HashMap<ValueId, usize>) -> Option<Step> {
        let op = self.block.view(id);
        if scalar::only_moves(op) {
            let from = *step_of.get(&op.inputs[0])?;
            let (operands, gain) = (vec![Operand::Step(from)], self.steps[from].gain);
            return Some(Step { op: Some(id), operands, source: op.outputs[0], gain });
        }
        let (mut operands, mut source) = (Vec::new(), None);
        for &value in scalar::operands(op)? {
            operands.push(match step_of.get(&value) {
                Some(&step) => {
                    let here = self.steps[step].source;
                    let aligned = *source.get_or_insert(here) == here;
                    (aligned && self.block[value].dims == op.output().dims)
                        .then_some(Operand::Step(step))?
                }
                None => Operand::Number(scalar::uniform(self.block, wiring, value)?),
            });
        }
        let gain = match (op.kind, &operands[..]) {
            (OpKind::Mul, &[Operand::Step(x), Operand::Number(by)])
            | (OpKind::Mul, &[Operand::Number(by), Operand::Step(x)]) => {
                self.steps[x].gain.map(|gain| gain * by)
            }
            (OpKind::Add | OpKind::Sub, &[Operand::Step(x), Operand::Number(_)])
            | (OpKind::Add, &[Operand::Number(_), Operand::Step(x)])
            | (OpKind::Clamp, &[Operand::Step(x)]) => self.steps[x].gain,
            _ => None,
        };
        Some(Step { op: Some(id), operands, source: source?, gain })
    }

    fn recognise(&self) -> Option<Quantizer> {
        let gain = self.steps.iter().rev().find_map(|step| step.gain)?;
        let scale = (1.0 / gain) as f32;
        let (mut moves, mut ends, mut agreed) = (Vec::new(), Vec::new(), None);
        for (index, step) in self.steps.iter().enumerate() {
            let Some(id) = step.op else { continue };
            let op = self.block.view(id);
            if is_end(op) {
                let (zero_point, range) = self.probe(index, op.output().dtype, gain)?;
                let kind = (op.output().dtype, zero_point);
                (*agreed.get_or_insert(kind) == kind).then_some(())?;
                ends.push(End { op: id, source: step.source, range });
            } else if let (true, &[Operand::Step(from)]) = (scalar::only_moves(op), &*step.operands)
            {
                moves.push((id, self.steps[from].source));
            }
        }
        let (dtype, zero_point) = agreed.filter(|_| scale.is_normal() && scale > 0.0)?;
        let quantization = Quantization { scale, zero_point: zero_point as i32 };
        Some(Quantizer { input: self.steps[0].source, dtype, quantization, moves, ends })
    }

    /// The zero point and range of step `end`, if it rounds `gain` times the input to nearest.
    fn probe(&self, end: usize, dtype: DType, gain: f64) -> Option<(i64, Range)> {
        let mut results = Vec::new();
        let zero_point = self.run(0.0, end, &mut results)?;
        let mut at = |level: f64| self.run((level - zero_point as f64) / gain, end, &mut results);
        let whole = Range::of_type(dtype);
        let range = Range::new(at(whole.lo as f64)?, at(whole.hi as f64)?);
        for level in whole.lo..=whole.hi {
            // The step's own f32 roundings blur each edge by this much.
            let blur = (level.abs() + zero_point.abs() + 1) as f64 * 4.0 * f64::from(f32::EPSILON);
            for offset in [blur - 0.5, 0.0, 0.5 - blur] {
                (at(level as f64 + offset)? == level.max(range.lo).min(range.hi)).then_some(())?;
            }
        }
        // Past the ends of the type TFLite's spelling wraps, although its QUANTIZE saturates.
        let period = whole.hi - whole.lo + 1;
        for level in (0..16).flat_map(|bit| [whole.lo - (1 << bit), whole.hi + (1 << bit)]) {
            let wrapped = (level - whole.lo).rem_euclid(period) + whole.lo;
            let saturated = level.max(range.lo).min(range.hi);
            [saturated, wrapped].contains(&at(level as f64)?).then_some(())?;
        }
        (range.lo < range.hi).then_some((zero_point, range))
    }

    fn run(&self, input: f64, end: usize, results: &mut Vec<f64>) -> Option<i64> {
        results.clear();
        results.push((input as f32).into());
        for step in &self.steps[1..=end] {
            let mut numbers = [0.0; 3];
            for (number, operand) in numbers.iter_mut().zip(&step.operands) {
                *number = match *operand {
                    Operand::Step(step) => results[step],
                    Operand::Number(number) => number,
                };
            }
            let op = self.block.view(step.op?);
            let moves = step.source == op.outputs[0];
            results.push(if moves { numbers[0] } else { scalar::apply(op, numbers)? });
        }
        results.last().filter(|it| it.is_finite()).map(|&it| it as i64)
    }
}
