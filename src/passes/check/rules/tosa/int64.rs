use crate::check::{Check, Context, Problem, Rule, Severity, Target, Verdict};
use crate::ir::{DType, OpKind, OpView, Value};
use crate::spec::{self, Operand};

pub(super) const RULE: Rule = Rule {
    code: "T004",
    name: "int64",
    severity: Severity::Warning,
    summary: "An operator uses int64 where TOSA 1.0 has int32.",
    explanation: "int64 arrives with TOSA 1.1, but exporters already emit it for indices and \
        convert it at the edges of the graph. For TOSA alone, such a CAST or constant passes \
        with this warning, and any other operator is an error. Vela cannot read int64, so for the \
        Ethos-U it is always an error.",
    example: "\
%y: i32[4] = cast %x: i64[4]
output %y",
    remedy: "make the tensor int32 in the source model",
    check: Check::EveryOp(check),
};

/// Whether the types of `op` are illegal, and would be legal with int32 for each int64.
pub(super) fn is_legal_as_int32(op: OpView<'_>) -> bool {
    let has_int64 =
        op.input_values().chain(op.output_values()).any(|value| value.dtype == DType::I64);
    let Some(signature) = has_int64.then(|| spec::signature(op.kind)).flatten() else {
        return false;
    };
    signature.row_of(op).is_none()
        && signature.rows.iter().any(|row| {
            let fits = |(operand, value): (&Operand, &Value<'_>)| {
                let dtype = if value.dtype == DType::I64 { DType::I32 } else { value.dtype };
                row.dtype(operand, &op.attr).is_none_or(|wanted| wanted == dtype)
            };
            let mut operands = signature.inputs_of(op).chain(signature.outputs_of(op));
            operands.all(fits) && row.fits_acc(&op.attr)
        })
}

fn check(op: OpView<'_>, cx: &Context<'_>) -> Verdict {
    let problem = if op.kind == OpKind::Cast {
        let (from, to) = (op.input(0).dtype, op.output().dtype);
        let problem = || Problem::new(format!("TOSA 1.0 has no CAST from {from} to {to}"));
        match (from == DType::I64, to == DType::I64) {
            (true, false) => problem().operand(0),
            (false, true) => problem().result(0),
            _ => return Ok(()),
        }
    } else if is_legal_as_int32(op) {
        let problem = Problem::new(format!("TOSA 1.0 has no {} of i64", op.kind.spec_name()));
        match op.input_values().position(|input| input.dtype == DType::I64) {
            Some(operand) => problem.operand(operand),
            None => problem.result(0),
        }
    } else {
        return Ok(());
    };
    let problem = problem.label("i64 is a TOSA 1.1 type").repairable();
    Err(match cx.target {
        Target::Tosa if matches!(op.kind, OpKind::Cast | OpKind::Const) => problem,
        Target::Tosa => problem.severity(Severity::Error),
        _ => problem.severity(Severity::Error).even_if_unused(),
    })
}
