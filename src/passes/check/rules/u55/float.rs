use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{OpKind, OpView, Value};

pub(super) const RULE: Rule = Rule {
    code: "U001",
    name: "float",
    severity: Severity::Error,
    summary: "The model computes with floating-point tensors.",
    explanation: "The NPU has integer arithmetic only, and for a TOSA model Vela has no CPU to \
        fall back on. It fails on any float tensor that reaches an output, even one that is only \
        copied.",
    example: "\
%y: f32[4] = add %a: f32[4], %b: f32[4]
output %y",
    remedy: "quantize the model, or compute this part on the CPU",
    check: Check::EveryOp(check),
};

fn check(op: OpView<'_>, cx: &Context<'_>) -> Verdict {
    // A constant is reported where it is read.
    if op.kind == OpKind::Const && !cx.wiring.is_output(op.outputs[0]) {
        return Ok(());
    }
    let is_float = |(_, value): &(usize, &Value<'_>)| value.dtype.is_float();
    let problem = |value: &Value<'_>| {
        Problem::new("the NPU has no floating point").label(format!("this is {}", value.dtype))
    };
    if let Some((index, value)) = op.input_values().enumerate().find(is_float) {
        Err(problem(value).operand(index))
    } else if let Some((index, value)) = op.output_values().enumerate().find(is_float) {
        Err(problem(value).result(index))
    } else {
        Ok(())
    }
}
