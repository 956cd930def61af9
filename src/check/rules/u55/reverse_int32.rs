use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{DType, OpKind, OpView};

pub(super) const RULE: Rule = Rule {
    code: "U103",
    name: "reverse-int32",
    severity: Severity::Error,
    summary: "A REVERSE of int32 becomes an operation that the NPU does not have.",
    explanation: "Vela compiles REVERSE to a pool that writes backwards. For int32 the command \
        stream holds a 32-bit pool, which Vela's own table of the U55's types forbids.",
    example: "\
%y: i32[4,2] = reverse %x: i32[4,2] {axis = 0}
output %y",
    remedy: "`tosa-u55 rewrite --emulate` reverses it with other operators",
    check: Check::Op(&[OpKind::Reverse], check),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    if op.input(0).dtype != DType::I32 {
        return Ok(());
    }
    Err(Problem::new("Vela miscompiles REVERSE of i32")
        .operand(0)
        .label("found i32, expected i8 or i16")
        .note("Vela accepts it, but emits a 32-bit pool, which its own table of types forbids"))
}
