use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{DType, OpKind, OpView};

pub(super) const RULE: Rule = Rule {
    code: "U105",
    name: "narrowing-cast",
    severity: Severity::Warning,
    summary: "A CAST from int16 to int8 saturates on the NPU, where TOSA wraps.",
    explanation: "TOSA keeps the low bits, so 200 becomes -56. Vela's manual lists the cast as \
        supported, but the command stream clamps the result: 200 becomes 127. There is no warning \
        when the operators before the cast prove that its operand fits.",
    example: "\
%y: i8[4] = cast %x: i16[4]
output %y",
    remedy: "CLAMP the operand to -128..=127 first; `tosa-u55 rewrite --emulate` keeps the low \
        bits exactly",
    check: Check::Op(&[OpKind::Cast], check),
};

fn check(op: OpView<'_>, cx: &Context<'_>) -> Verdict {
    if (op.input(0).dtype, op.output().dtype) != (DType::I16, DType::I8) {
        return Ok(());
    }
    let range = cx.range(op.inputs[0]);
    if range.fits(DType::I8) {
        return Ok(());
    }
    Err(Problem::new("a CAST from i16 to i8 saturates on the NPU")
        .operand(0)
        .label(format!("this can be {} to {}, and i8 holds -128 to 127", range.lo, range.hi))
        .note("Vela's command stream clamps the result, where TOSA keeps the low bits"))
}
