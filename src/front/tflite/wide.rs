//! Proves that arithmetic on int64 tensors, which are held as int32, never leaves 32 bits.

use super::graph::Scope;
use super::refusal::Result;
use super::wire::BuiltinOperator;
use crate::format::identify::not_tosa;
use crate::ir::{DType, OpKind, Wiring};
use crate::ranges::{Range, Ranges};

/// Whether the result of such an operator can be larger than its operands.
pub(super) fn can_grow(code: BuiltinOperator) -> bool {
    use BuiltinOperator as Code;
    let sums = [Code::ADD, Code::SUB, Code::SUM, Code::CUMSUM, Code::NEG];
    sums.contains(&code) || [Code::MUL, Code::REDUCE_PROD, Code::CAST].contains(&code)
}

/// Looks at the operators in `scope.wide`. Each may take those before it to have fitted.
pub(super) fn prove(scope: &Scope<'_>) -> Result<()> {
    if scope.wide.is_empty() {
        return Ok(());
    }
    let block = scope.editor.block();
    let wiring = Wiring::of(block);
    let ranges = Ranges::of(block, &wiring);
    for op in scope.wide.iter().filter_map(|&value| wiring.producer(value)) {
        let op = block.view(op);
        let operand = |place: usize| ranges.get(op.inputs[place]);
        let range = match op.kind {
            OpKind::Add => operand(0) + operand(1),
            OpKind::Sub => operand(0) - operand(1),
            OpKind::Mul => operand(0) * operand(1),
            OpKind::Negate => -operand(0),
            OpKind::ReduceSum => {
                let count = op.input(0).dims[op.attr.axis().unwrap_or(0) as usize];
                operand(0) * Range::exactly(count.into())
            }
            OpKind::Cast if op.input(0).dtype.is_float() => Range::ANY,
            _ => continue,
        };
        if !range.fits(DType::I32) {
            return Err(not_tosa(
                format!("{}: this int64 may need more than 32 bits, which TOSA lacks", op.location),
                "compute it in int32, or bound its operands with MINIMUM and MAXIMUM",
            ));
        }
    }
    Ok(())
}
