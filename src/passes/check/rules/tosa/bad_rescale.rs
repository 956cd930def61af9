use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{Attr, DType, OpKind, OpView, RoundingMode};

pub(super) const RULE: Rule = Rule {
    code: "T015",
    name: "bad-rescale",
    severity: Severity::Error,
    summary: "RESCALE's attributes contradict each other or its types.",
    explanation: "An int48 input needs the 16-bit multiplier, and double rounding the 32-bit \
        one. At most one side may be unsigned, and only if neither side is wider than 16 bits. \
        Scaling per channel needs an input with a channel axis.",
    example: "\
%y: i32[4] = rescale %x: i8[4], i32[1](1073741824), i8[1](30), i8[1](0), i32[1](0) {input_unsigned = true}
output %y",
    remedy: "change the attribute, or convert in two steps",
    check: Check::Op(&[OpKind::Rescale], check),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    let Attr::Rescale { scale32, rounding_mode, per_channel, input_unsigned, output_unsigned } =
        op.attr
    else {
        return Ok(());
    };
    let (input, output) = (op.input(0), op.output());
    let is_wide = input.dtype.bits() > 16 || output.dtype.bits() > 16;
    let contradiction = |field: &'static str, why: &str| {
        Problem::new(format!("RESCALE cannot have this `{field}`")).attribute(field).label(why)
    };
    let unsigned = if input_unsigned { "input_unsigned" } else { "output_unsigned" };
    Err(if per_channel && input.rank() == 0 {
        contradiction("per_channel", "a scalar has no channels").even_if_unused()
    } else if scale32 && input.dtype == DType::I48 {
        contradiction("scale32", "an i48 input needs a 16-bit multiplier")
    } else if !scale32 && rounding_mode == RoundingMode::Double {
        contradiction("rounding_mode", "double rounding needs scale32")
    } else if input_unsigned && output_unsigned {
        contradiction("output_unsigned", "the input is unsigned too")
    } else if (input_unsigned || output_unsigned) && is_wide {
        let problem = contradiction(unsigned, "unsigned needs 8 or 16 bits on both sides");
        // Converters write this for uint8 ports, and its meaning is clear.
        if output_unsigned && output.dtype.bits() <= 16 { problem.repairable() } else { problem }
    } else {
        return Ok(());
    })
}
