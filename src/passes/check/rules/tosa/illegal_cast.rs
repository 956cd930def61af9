use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{DType, OpKind, OpView};
use crate::spec;

pub(super) const RULE: Rule = Rule {
    code: "T002",
    name: "illegal-cast",
    severity: Severity::Error,
    summary: "TOSA 1.0 has no CAST between these two types.",
    explanation: "CAST converts among bool, int8, int16 and int32; between those integers and \
        f16, bf16 or f32; between f32 and any other float; and between fp8 and f16 or bf16. It \
        does not convert between bool and a float, f16 and bf16, or fp8 and an integer or the \
        other fp8. Each of those has an exact route through legal operators. Float to bool must \
        be a comparison with zero: through int8, 0.25 would become false.",
    example: "\
%y: bool[4] = cast %x: f32[4]
output %y",
    remedy: "use RESCALE for int48; an int4 tensor can only be a convolution's weight",
    check: Check::Op(&[OpKind::Cast], check),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    let (from, to) = (op.input(0).dtype, op.output().dtype);
    let either_is = |dtype| from == dtype || to == dtype;
    let has_own_rule = (from == to || either_is(DType::I64)) && !either_is(DType::Shape);
    if has_own_rule || spec::cast_is_legal(from, to) {
        return Ok(());
    }
    let problem = Problem::new(format!("TOSA 1.0 has no CAST from {from} to {to}"))
        .operand(0)
        .label(format!("{from} cannot be cast to {to}"));
    Err(match spec::cast_route(from, to) {
        Some(route) => problem.repairable().help(route.to_string()),
        None if either_is(DType::Shape) => problem.help("a shape has to be a constant"),
        None => problem.repairable(),
    })
}
