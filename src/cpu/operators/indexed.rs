//! Operators that look elements up by value: TABLE, GATHER and SCATTER.

use crate::cpu::builder::{Builder, Unsupported};
use crate::cpu::expr::Expr;
use crate::cpu::routine::{Failure, Statement};
use crate::cpu::tensor::Tensor;
use crate::cpu::word::Type;
use crate::ir::DType;

pub(super) fn table(code: &mut Builder<'_>, cells: &[Expr]) -> Result<Expr, Unsupported> {
    let table = code.input(1);
    match (code.input(0).dtype, table.count()) {
        (DType::I8, 256) => Ok(table.read(&cells[0] + 128)),
        (DType::I16, 513) => {
            let x = code.name("value", cells[0].clone());
            let entry = code.name("entry", (&x + 32768) >> 7);
            let base = code.name("base", table.read(entry.clone()));
            Ok(&base * 128 + (table.read(entry + 1) - &base) * (x & 127))
        }
        _ => Err(Unsupported::Size),
    }
}

pub(super) fn gather(code: &mut Builder<'_>) -> Result<(), Unsupported> {
    let (values, output) = (code.input(0), code.output(0));
    for_each_row(code, &values, |code, listed, indexed| {
        code.copy(output.address(listed), values.address(indexed), values.dims[2]);
    });
    Ok(())
}

/// Of two rows with one index, which TOSA forbids, the later stays.
pub(super) fn scatter(code: &mut Builder<'_>) -> Result<(), Unsupported> {
    let (values, rows, output) = (code.input(0), code.input(2), code.output(0));
    if !code.op.inputs[1..].contains(&code.op.inputs[0]) {
        code.allow_in_place(&values);
    }
    code.push(Statement::Adopt { to: output.buffer, from: values.buffer });
    for_each_row(code, &values, |code, listed, indexed| {
        code.copy(output.address(indexed), rows.address(listed), values.dims[2]);
    });
    Ok(())
}

/// Gives `write` where each index's row starts: in the list of rows, and in `values`.
fn for_each_row(
    code: &mut Builder<'_>,
    values: &Tensor,
    write: impl FnOnce(&mut Builder<'_>, Expr, Expr),
) {
    let indices = code.parameter(1);
    let (rows, channels) = (values.dims[1], values.dims[2]);
    code.nest(&[("n", indices.dims[0]), ("w", indices.dims[1])], |code, position| {
        let row = code.name("row", indices.read(indices.at(position)));
        let is_outside = row.clone().less(0) | row.clone().at_least(rows);
        code.fail_if(is_outside.clone(), Failure::Index);
        // Nothing runs after a certain failure, but compilers would warn of the address.
        let row = if is_outside.constant() == Some(1) { 0.into() } else { row.to(Type::I32) };
        write(code, indices.at(position) * channels, values.at([&position[0], &row, &0.into()]));
    });
}
