//! The operators of a quantize or dequantize step, as functions of single numbers.

use crate::fold::decode_float;
use crate::ir::{Attr, Block, DType, OpKind, OpView, Value, ValueId, Wiring, data};

/// Whether `op` only rearranges or picks elements of its first operand, whatever their type.
pub(super) fn only_moves(op: OpView<'_>) -> bool {
    use OpKind::*;
    matches!(op.kind, Identity | Reshape | Reverse | Slice | Tile | Transpose)
        && is_plain(op)
        && op.input(0).dtype == op.output().dtype
}

/// The operands that `op` reads element by element, if [`apply`] knows it.
pub(super) fn operands<'m>(op: OpView<'m>) -> Option<&'m [ValueId]> {
    use OpKind::*;
    let count = match op.kind {
        _ if !is_plain(op) || op.attr == (Attr::Cast { input_unsigned: true }) => return None,
        Abs | Cast | Ceil | Clamp | Floor | LogicalNot => 1,
        Add | Equal | Greater | GreaterEqual | LogicalAnd | LogicalOr | Maximum | Minimum | Sub => {
            2
        }
        Mul if op.output().dtype == DType::F32 => 2,
        Select => 3,
        _ => return None,
    };
    op.op.inputs.get(..count)
}

fn is_plain(op: OpView<'_>) -> bool {
    let touches_state = op.input_values().chain(op.output_values()).any(Value::is_variable);
    !op.inputs.is_empty() && op.outputs.len() == 1 && !touches_state
}

/// The result for one element of each operand. An f64 holds every f32 and int32 exactly.
pub(super) fn apply(op: OpView<'_>, [a, b, c]: [f64; 3]) -> Option<f64> {
    use OpKind::*;
    let dtype = op.output().dtype;
    let exact = match (op.kind, &op.attr) {
        (Abs, _) => a.abs(),
        (Add, _) => a + b,
        (Sub, _) => a - b,
        (Mul, _) => a * b,
        (Ceil, _) => a.ceil(),
        (Floor, _) => a.floor(),
        (Maximum | LogicalOr, _) => a.max(b),
        (Minimum | LogicalAnd, _) => a.min(b),
        (LogicalNot, _) => 1.0 - a,
        (Equal, _) => f64::from(a == b),
        (Greater, _) => f64::from(a > b),
        (GreaterEqual, _) => f64::from(a >= b),
        (Select, _) if a != 0.0 => b,
        (Select, _) => c,
        (Clamp, Attr::Clamp { min_val, max_val, .. }) => {
            let bound = |bytes| number(data::element(dtype, bytes, 0)?, dtype);
            a.max(bound(min_val)?).min(bound(max_val)?)
        }
        (Cast, _) if dtype == DType::Bool => f64::from(a != 0.0),
        (Cast, _) if dtype.is_integer() && op.input(0).dtype == DType::F32 => {
            let (least, greatest) = dtype.bounds()?;
            a.round_ties_even().clamp(least as f64, greatest as f64)
        }
        (Cast, _) if dtype.is_integer() => {
            let unused = 64 - dtype.bits();
            ((a as i64) << unused >> unused) as f64
        }
        (Cast, _) => a,
        _ => return None,
    };
    if dtype == DType::F32 {
        return Some((exact as f32).into());
    }
    let (least, greatest) = dtype.bounds()?;
    (least as f64..=greatest as f64).contains(&exact).then_some(exact)
}

/// The number in every element of `value`, if that is known at compile time.
pub(super) fn uniform(block: &Block<'_>, wiring: &Wiring, mut value: ValueId) -> Option<f64> {
    // Exporters reshape a scalar to the rank they need, and divide by multiplying by a reciprocal.
    const LONGEST_DETOUR: usize = 4;
    let mut inverted = false;
    for _ in 0..=LONGEST_DETOUR {
        if block[value].is_constant() {
            let mut elements = block[value].ints();
            let first = elements.next().filter(|&first| elements.all(|it| it == first))?;
            let number = number(first, block[value].dtype)?;
            return Some(if inverted { (1.0 / number as f32).into() } else { number });
        }
        let op = block.view(wiring.producer(value)?);
        match op.kind {
            OpKind::Reciprocal if is_plain(op) && !inverted => inverted = true,
            _ if only_moves(op) => {}
            _ => return None,
        }
        value = op.inputs[0];
    }
    None
}

fn number(bits: i64, dtype: DType) -> Option<f64> {
    if dtype.is_float() { decode_float(bits, dtype) } else { Some(bits as f64) }
}
