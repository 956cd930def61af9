use crate::check::{Check, Context, Problem, Rule, Severity, Target, Verdict};
use crate::ir::{DType, OpKind, OpView};

pub(super) const RULE: Rule = Rule {
    code: "T004",
    name: "int64",
    severity: Severity::Warning,
    summary: "A CAST or a constant uses int64.",
    explanation: "int64 arrives with TOSA 1.1, but exporters already emit it for indices and \
        convert it at the edges of the graph. With `--target tosa` it passes through with this \
        warning, which `--strict` refuses. Vela cannot read it, so for the Ethos-U it is an \
        error.",
    example: "\
%y: i32[4] = cast %x: i64[4]
output %y",
    remedy: "make the tensor int32 in the source model",
    check: Check::Op(&[OpKind::Cast, OpKind::Const], check),
};

fn check(op: OpView<'_>, cx: &Context<'_>) -> Verdict {
    let from = op.input_values().next().map(|input| input.dtype);
    let to = op.output().dtype;
    let problem = match (from, to) {
        (Some(DType::I64), DType::I64) => return Ok(()),
        (Some(DType::I64), _) => {
            Problem::new(format!("TOSA 1.0 has no CAST from i64 to {to}")).operand(0)
        }
        (Some(from), DType::I64) => {
            Problem::new(format!("TOSA 1.0 has no CAST from {from} to i64")).result(0)
        }
        (None, DType::I64) => Problem::new("TOSA 1.0 has no CONST of i64").result(0),
        _ => return Ok(()),
    };
    let problem = problem.label("i64 is a TOSA 1.1 type").repairable();
    Err(match cx.target {
        Target::Tosa => problem,
        _ => problem.severity(Severity::Error).even_if_unused(),
    })
}
