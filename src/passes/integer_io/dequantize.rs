//! Recognises the dequantize step before a float output: casts, and arithmetic with single numbers.

use super::{Quantization, scalar};
use crate::ir::{Block, DType, HashSet, OpId, OpKind, OpView, ValueId, Wiring};

/// Far above what exporters write. It bounds the time that one output can take.
const MOST_STEPS: usize = 64;

/// A float output that is a scaled integer tensor.
pub(super) struct Dequantizer {
    pub output: ValueId,
    pub source: ValueId,
    pub quantization: Quantization,
    /// The operators that move elements on the way, first to last.
    pub moves: Vec<OpId>,
}

pub(super) fn find(block: &Block<'_>, wiring: &Wiring) -> Vec<Dequantizer> {
    let mut seen = HashSet::default();
    let floats =
        block.outputs.iter().filter(|&&it| block[it].dtype == DType::F32 && seen.insert(it));
    floats.filter_map(|&output| recognise(block, wiring, output)).collect()
}

/// Walks back, keeping `output = gain * source + offset`.
fn recognise(block: &Block<'_>, wiring: &Wiring, output: ValueId) -> Option<Dequantizer> {
    let (mut source, mut gain, mut offset, mut moves) = (output, 1.0, 0.0, Vec::new());
    for _ in 0..MOST_STEPS {
        let is_wide = matches!(block[source].dtype, DType::F32 | DType::I32);
        let Some(id) = wiring.producer(source).filter(|_| is_wide) else { break };
        let op = block.view(id);
        if scalar::only_moves(op) {
            moves.push(id);
            source = op.inputs[0];
        } else if let Some((operand, times, plus)) = linear(op, wiring) {
            (source, gain, offset) = (operand, gain * times, offset + gain * plus);
        } else {
            break;
        }
    }
    moves.reverse();
    let (scale, exact) = (gain as f32, -offset / gain);
    let zero_point = exact.round() as i32;
    let is_whole = (exact - f64::from(zero_point)).abs() <= exact.abs() * f64::from(f32::EPSILON);
    let is_integer = matches!(block[source].dtype, DType::I8 | DType::I16 | DType::I32);
    let quantization = Quantization { scale, zero_point };
    (is_integer && is_whole && scale.is_normal() && scale > 0.0).then_some(Dequantizer {
        output,
        source,
        quantization,
        moves,
    })
}

/// `op` as `times * operand + plus`.
fn linear(op: OpView<'_>, wiring: &Wiring) -> Option<(ValueId, f64, f64)> {
    let number = |value| scalar::uniform(op.block, wiring, value);
    let either_way = |a, b| number(b).map(|it| (a, it)).or_else(|| Some((b, number(a)?)));
    let step = match (op.kind, scalar::operands(op)?) {
        (OpKind::Cast, &[from]) => match (op.block[from].dtype, op.output().dtype) {
            (DType::I8 | DType::I16 | DType::I32, _) | (DType::F32, DType::F32) => (from, 1.0, 0.0),
            _ => return None,
        },
        (OpKind::Mul, &[a, b]) => either_way(a, b).map(|(x, times)| (x, times, 0.0))?,
        (OpKind::Add, &[a, b]) => either_way(a, b).map(|(x, plus)| (x, 1.0, plus))?,
        (OpKind::Sub, &[a, b]) => (a, 1.0, -number(b)?),
        _ => return None,
    };
    (op.block[step.0].dims == op.output().dims).then_some(step)
}
