//! Makes int64 tensors int32, where every value provably fits.
//!
//! Exporters use int64 for indices, and Vela cannot read it. Such a tensor starts at a cast, an
//! ARGMAX, a constant or a port. Moving, comparing and choosing its elements makes no new number,
//! and arithmetic is followed by its ranges. The casts that are left change nothing, and the rules
//! remove them.

use super::RetypedPort;
use crate::check;
use crate::ir::DType::{I32, I64};
use crate::ir::{Block, Model, OpKind, OpView, Wiring};
use crate::ranges::{Range, Ranges};

/// `model` with int32 for all its int64, and the ports that this changed. Operators keep their
/// places. An int64 input is taken to hold an int32.
///
/// `None` if there is no int64, if some of it may not fit, or if a port would change without
/// `may_retype_ports`.
pub(crate) fn narrow<'a>(
    model: &Model<'a>,
    may_retype_ports: bool,
) -> Option<(Model<'a>, Vec<RetypedPort>)> {
    model.blocks().flat_map(|(_, block)| &block.values).find(|value| value.dtype == I64)?;
    let mut narrowed = model.clone();
    let blocks = narrowed.regions.iter_mut().flat_map(|region| &mut region.blocks);
    for value in blocks.flat_map(|block| &mut block.values).filter(|value| value.dtype == I64) {
        let elements: Vec<i64> = value.ints().collect();
        Range::spanning(elements.iter().copied()).is_none_or(|it| it.fits(I32)).then_some(())?;
        value.dtype = I32;
        *value = std::mem::take(value).with_ints(elements);
    }
    let ports = RetypedPort::between(model, &narrowed);
    let is_exact = (may_retype_ports || ports.is_empty())
        && check::check(&narrowed, &check::Options::new(check::Target::Tosa)).is_sound()
        && model.blocks().all(|(id, wide)| stays_in_range(wide, &narrowed[id]));
    is_exact.then_some((narrowed, ports))
}

/// Whether each int64 result of `wide` fits int32, given that its operands do.
fn stays_in_range(wide: &Block<'_>, narrow: &Block<'_>) -> bool {
    let wiring = Wiring::of(narrow);
    let ranges = Ranges::of(narrow, &wiring);
    let fits = |op: OpView<'_>| {
        use OpKind::*;
        let operand = |index: usize| ranges.get(op.inputs[index]);
        match op.kind {
            Const | Identity | Reshape | Transpose | Slice | Concat | Pad | Tile | Reverse => true,
            Gather | Scatter | Select | ArgMax | Maximum | Minimum | ReduceMax | ReduceMin => true,
            CondIf | WhileLoop | Variable | VariableRead => true,
            Cast => op.input(0).dtype.bounds().is_some() && op.input(0).dtype.bits() != 48,
            Add => operand(0).combine(operand(1), |a, b| a + b).fits(I32),
            Sub => operand(0).combine(operand(1), |a, b| a - b).fits(I32),
            Mul => operand(0).combine(operand(1), |a, b| a * b).fits(I32),
            Abs | Negate | IntDiv => operand(0).lo > i32::MIN.into(),
            _ => false,
        }
    };
    let live = wide.op_ids().filter(|&op| wiring.is_live(op)).map(|op| wide.view(op));
    live.filter(|op| op.output_values().any(|result| result.dtype == I64)).all(fits)
}
