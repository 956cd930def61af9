use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{DType, OpView, Value};
use crate::spec::{self, Operand, Row, Signature};

pub(super) const RULE: Rule = Rule {
    code: "T001",
    name: "illegal-types",
    severity: Severity::Error,
    summary: "No profile or extension of TOSA 1.0 has the operator with these element types.",
    explanation: "Each operator is defined for a short list of type combinations. ADD, for \
        example, has int32 but not int8: quantized values are widened by RESCALE first. The \
        finding suggests the legal combination that is closest to the one found.",
    example: "\
%y: i8[4] = add %a: i8[4], %b: i8[4]
output %y",
    remedy: "convert the operands with RESCALE or CAST",
    check: Check::EveryOp(check),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    let Some(signature) =
        spec::signature(op.kind).filter(|signature| signature.row_of(op).is_none())
    else {
        return Ok(());
    };
    if super::int64::is_legal_as_int32(op) {
        return Ok(());
    }
    let Some(row) = signature.rows.iter().min_by_key(|row| distance(op, signature, row)) else {
        return Ok(());
    };
    let wanted =
        |operand: &Operand, value: &Value<'_>| row.dtype(operand, &op.attr).unwrap_or(value.dtype);
    let found = form(op, signature, |_, value| value.dtype, op.attr.acc_type());
    let acc_type = op.attr.acc_type().and(row.types.last().copied());
    let nearest = form(op, signature, wanted, acc_type);
    let needs: String = row.needs.names().map(|name| format!(" ({name})")).collect();
    let mut problem = Problem::new(format!("TOSA 1.0 has no {} of {found}", op.kind.spec_name()))
        .help(format!("the nearest legal form is {nearest}{needs}"));
    if op.input_values().chain(op.output_values()).any(|value| value.dtype == DType::I64) {
        problem = problem.note("i64 is a TOSA 1.1 type");
    }
    if !row.fits_acc(&op.attr) {
        problem = problem.even_if_unused();
    }

    let misfit = |(_, (operand, value)): &(usize, (&Operand, &Value<'_>))| {
        !row.fits(operand, value, &op.attr)
    };
    let label = |(operand, value): (&Operand, &Value<'_>)| {
        format!("`{}` is {}, expected {}", operand.name, value.dtype, wanted(operand, value))
    };
    Err(if let Some((index, input)) = signature.inputs_of(op).enumerate().find(misfit) {
        problem.operand(index).label(label(input))
    } else if let Some((index, output)) = signature.outputs_of(op).enumerate().find(misfit) {
        problem.result(index).label(label(output))
    } else {
        problem.attribute("acc_type").label(format!("expected {}", acc_type.unwrap_or_default()))
    })
}

/// How many types would have to change. A change between integer and float counts for more.
fn distance(op: OpView<'_>, signature: &Signature, row: &Row) -> usize {
    let operands = signature.inputs_of(op).chain(signature.outputs_of(op));
    let changes = operands.map(|(operand, value)| match row.dtype(operand, &op.attr) {
        Some(dtype) if dtype.is_float() != value.dtype.is_float() => 4,
        Some(dtype) if dtype.bits() < value.dtype.bits() => 3,
        Some(dtype) if dtype != value.dtype => 2,
        _ => 0,
    });
    changes.sum::<usize>() + usize::from(!row.fits_acc(&op.attr))
}

/// `i8, i8 -> i32`. A long list of operands is cut short.
fn form(
    op: OpView<'_>,
    signature: &Signature,
    dtype: impl Fn(&Operand, &Value<'_>) -> DType,
    acc_type: Option<DType>,
) -> String {
    let name = |(operand, value): (&Operand, &Value<'_>)| dtype(operand, value).name();
    let mut inputs: Vec<_> = signature.inputs_of(op).take(5).map(name).collect();
    if op.inputs.len() > inputs.len() {
        inputs.push("...");
    }
    let outputs: Vec<_> = signature.outputs_of(op).take(2).map(name).collect();
    let arrow = if inputs.is_empty() { "" } else { " -> " };
    let acc = acc_type.map(|acc| format!(" with acc_type {acc}")).unwrap_or_default();
    format!("{}{arrow}{}{acc}", inputs.join(", "), outputs.join(", "))
}
