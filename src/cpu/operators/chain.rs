//! The loop around elementwise operators: one, or a *chain* of them with results of one shape.
//!
//! Only a chain's last result is stored. The others stay in registers, but are rounded and
//! wrapped just as memory would hold them, so a chain computes exactly what its operators do.

use itertools::Itertools;

use super::quantize::Quantize;
use super::{convert, elementwise, indexed};
use crate::cpu::builder::{Axis, Builder, Unsupported, merged};
use crate::cpu::expr::Expr;
use crate::cpu::tensor::{Tensor, wrapped};
use crate::cpu::word::Type;
use crate::ir::{Attr, DType, HashMap, OpKind, OpView, ValueId};

/// Gives an element of the result from those of the operands, all as memory holds them, except
/// that a bool may be a `Bool` and an integer may have more bits.
type Formula = fn(&mut Builder<'_>, &[Expr]) -> Result<Expr, Unsupported>;

/// With the number of operands that are broadcast. They come first.
fn formula(kind: OpKind) -> Option<(Formula, usize)> {
    use OpKind::*;
    Some(match kind {
        Abs | BitwiseNot | Ceil | Clamp | Clz | Cos | Erf | Exp | Floor | Log | LogicalNot
        | Negate | Reciprocal | Rsqrt | Sigmoid | Sin | Tanh => (elementwise::unary, 1),
        Add | ArithmeticRightShift | BitwiseAnd | BitwiseOr | BitwiseXor | Equal | Greater
        | GreaterEqual | IntDiv | LogicalAnd | LogicalLeftShift | LogicalOr | LogicalRightShift
        | LogicalXor | Maximum | Minimum | Mul | Pow | Sub => (elementwise::binary, 2),
        Select => (elementwise::select, 3),
        Cast => (convert::cast, 1),
        Rescale => (convert::rescale, 3),
        Table => (indexed::table, 1),
        _ => return None,
    })
}

/// Whether `op` can be in a chain.
pub(super) fn is_elementwise(op: OpView<'_>) -> bool {
    formula(op.kind).is_some()
}

/// Whether `op` can be in a chain that goes on to `last`. A result that TOSA fixes only within a
/// tolerance has to be stored, for the verifier to hold it to that.
pub(crate) fn can_precede(op: OpView<'_>, last: OpView<'_>) -> bool {
    use OpKind::*;
    let is_approximate =
        matches!(op.kind, Cos | Erf | Exp | Log | Pow | Reciprocal | Rsqrt | Sigmoid | Sin | Tanh);
    is_elementwise(op)
        && is_elementwise(last)
        && !is_approximate
        && op.output().dims == last.output().dims
}

pub(super) fn write<'m>(code: &mut Builder<'m>, ops: &[OpView<'m>]) -> Result<(), Unsupported> {
    let formulas: Option<Vec<_>> = ops.iter().map(|op| formula(op.kind)).collect();
    let formulas = formulas.ok_or(Unsupported::Operator)?;
    let output = code.output(0);
    let mut operands: Vec<(ValueId, Tensor)> = Vec::new();
    for (&op, &(_, arity)) in ops.iter().zip(&formulas) {
        code.op = op;
        let is_stored =
            |&index: &usize| ops.iter().all(|other| other.outputs[0] != op.inputs[index]);
        operands.extend(
            (0..arity).filter(is_stored).map(|index| (op.inputs[index], code.parameter(index))),
        );
    }
    let operands: Vec<_> = operands.into_iter().unique_by(|(value, _)| *value).collect();
    // Going forward, a result that is no wider overwrites only what has been read.
    let roomy = operands.iter().map(|(_, operand)| operand).filter(|operand| {
        operand.count() == output.count() && operand.cell.size() >= output.cell.size()
    });
    roomy
        .sorted_by_key(|operand| operand.cell.size())
        .for_each(|operand| code.allow_in_place(operand));

    let tensors: Vec<_> = operands.iter().map(|(_, operand)| operand).chain([&output]).collect();
    let mut outcome = Ok(());
    code.traverse(&broadcast(&tensors, &output.dims), &vec![0; tensors.len()], |code, indices| {
        let mut cells: HashMap<_, Expr> = HashMap::default();
        for ((value, operand), index) in operands.iter().zip(&indices) {
            let cell = operand.load(index.clone());
            cells.insert(*value, if ops.len() > 1 { code.name("x", cell) } else { cell });
        }
        outcome = ops.iter().zip(formulas).enumerate().try_for_each(
            |(position, (&op, (formula, arity)))| {
                code.op = op;
                let arguments: Vec<_> =
                    op.inputs[..arity].iter().map(|value| cells[value].clone()).collect();
                let cell = match Quantize::ending(op, ops) {
                    Some(step) => step.of(cells[&step.real].clone()),
                    None => formula(code, &arguments)?,
                };
                if position + 1 == ops.len() {
                    code.store(&output, indices[operands.len()].clone(), cell);
                } else {
                    let cell = as_loaded(op, &code.output(0), cell);
                    cells.insert(op.outputs[0], code.name("t", cell));
                }
                Ok(())
            },
        );
    });
    outcome
}

/// The loops over `dims`. A tensor stands still along an axis that it lacks.
fn broadcast(tensors: &[&Tensor], dims: &[i64]) -> Vec<Axis> {
    let stride =
        |tensor: &Tensor, axis: usize| match (axis + tensor.dims.len()).checked_sub(dims.len()) {
            Some(own) if tensor.dims[own] > 1 && tensor.baked.is_none() => tensor.strides()[own],
            _ => 0,
        };
    let strides = |axis| tensors.iter().map(|tensor| stride(tensor, axis)).collect();
    merged(dims.iter().enumerate().map(|(axis, &extent)| Axis { extent, strides: strides(axis) }))
}

/// What storing `cell` as the `result` of `op`, and loading it, would give.
fn as_loaded(op: OpView<'_>, result: &Tensor, cell: Expr) -> Expr {
    if result.dtype == DType::Bool {
        return cell.to(Type::Bool);
    }
    let (from, bits) = (op.input(0).dtype, result.dtype.bits());
    let may_exceed = match op.attr {
        Attr::Cast { input_unsigned } => {
            from.is_integer() && (from.bits() > bits || input_unsigned)
        }
        Attr::Rescale { output_unsigned, .. } => output_unsigned,
        _ => matches!(op.kind, OpKind::LogicalLeftShift | OpKind::LogicalRightShift),
    };
    let cell = cell.to(result.cell.loaded());
    if may_exceed && result.dtype.is_integer() && bits < 32 { wrapped(cell, bits) } else { cell }
}
