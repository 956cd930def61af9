use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{OpKind, OpView};
use crate::target::limits::MAX_PADDED_AVERAGE_KERNEL;
use crate::target::window;

pub(super) const RULE: Rule = Rule {
    code: "U011",
    name: "padded-average",
    severity: Severity::Error,
    summary: "An AVG_POOL2D has padding and a kernel larger than 8 by 8.",
    explanation: "With padding, the divisor differs from pixel to pixel. The NPU works it out only \
        for kernels of up to 8 by 8. Without padding the kernel can be larger.",
    example: "\
%y: i8[1,3,3,1] = avg_pool2d %x: i8[1,9,9,1], i8(0), i8(0) {kernel = [9, 9], stride = [1, 1], pad = [1, 1, 1, 1], acc_type = i32}
output %y",
    remedy: "sum and divide in separate steps",
    check: Check::Op(&[OpKind::AvgPool2d], check),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    if !window::pads_large_average(op) {
        return Ok(());
    }
    let kernel = op.attr.kernel();
    Err(Problem::new("AVG_POOL2D's kernel is too large for the NPU").attribute("kernel").label(
        format!("found {kernel:?}, and the limit with padding is {MAX_PADDED_AVERAGE_KERNEL}"),
    ))
}
