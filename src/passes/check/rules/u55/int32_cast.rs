use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{DType, OpKind, OpView};
use crate::target::limits::NARROW;

pub(super) const RULE: Rule = Rule {
    code: "U101",
    name: "int32-cast",
    severity: Severity::Error,
    summary: "A CAST narrows int32, which Vela compiles to something else.",
    explanation: "TOSA keeps the low bits, so 200 becomes -56 in int8. Vela's manual lists the \
        cast as unsupported, yet Vela compiles it, to an ADD whose result is clamped: 200 becomes \
        127. This is read from Vela's source and command stream. ExecuTorch keeps the same casts \
        off the U55.",
    example: "\
%y: i8[4] = cast %x: i32[4]
output %y",
    remedy: "if you mean to saturate, use a RESCALE",
    check: Check::Op(&[OpKind::Cast], check),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    let to = op.output().dtype;
    if op.input(0).dtype != DType::I32 || !NARROW.contains(&to) {
        return Ok(());
    }
    Err(Problem::new(format!("the NPU has no CAST from i32 to {to}"))
        .operand(0)
        .label("this is i32")
        .note("Vela compiles it, but its command stream saturates where TOSA wraps"))
}
