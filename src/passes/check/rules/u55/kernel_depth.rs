use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{OpKind, OpView};
use crate::target::window;

pub(super) const RULE: Rule = Rule {
    code: "U010",
    name: "kernel-depth",
    severity: Severity::Error,
    summary: "A CONV3D has a kernel more than one plane deep.",
    explanation: "Vela computes CONV3D as one CONV2D for each plane of the kernel, and leaves the \
        partial sums in the NPU's accumulators. The U55 cannot keep those between operations.",
    example: "\
%y: i32[1,1,2,2,1] = conv3d %x: i8[1,2,2,2,1], i8[1,2,1,1,1](1, 2), i32(0), i8(0), i8(0) {pad = [0, 0, 0, 0, 0, 0], stride = [1, 1, 1], dilation = [1, 1, 1], acc_type = i32}
output %y",
    remedy: "compute it with one CONV2D for each plane of the kernel",
    check: Check::Op(&[OpKind::Conv3d], check),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    if window::has_flat_kernel(op) {
        return Ok(());
    }
    Err(Problem::new("CONV3D's kernel is too deep for the NPU")
        .operand(1)
        .label(format!("the depth is {}, and the limit is 1", op.input(1).dims[1])))
}
