use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::OpKind::*;
use crate::ir::OpView;
use crate::spec::Window;
use crate::spec::level::{MAX_KERNEL, MAX_SCALE, MAX_STRIDE, MAX_TENSOR_LIST};

pub(super) const RULE: Rule = Rule {
    code: "T021",
    name: "level-8k",
    severity: Severity::Error,
    summary: "A kernel, stride, padding, scale or list is beyond level 8K.",
    explanation: "Level 8K limits a dilated kernel, a stride, padding and the sides of an FFT to \
        8192, RESIZE to a factor of 256, and a list of tensors to 64. Beyond its level, an \
        implementation's result is unpredictable. Vela's level checks are empty, so it often \
        compiles such a graph all the same. It always does a long CONCAT, so for an NPU that is \
        only a warning.",
    example: "\
%y: i8[1,1,1,1] = max_pool2d %x: i8[1,1,1,1] {kernel = [1, 1], stride = [1, 8193], pad = [0, 0, 0, 0]}
output %y",
    remedy: "split the operator into several smaller ones",
    check: Check::Op(&[AvgPool2d, MaxPool2d, Conv2d, Conv3d, DepthwiseConv2d, TransposeConv2d, Fft2d, Rfft2d, Resize, Concat, Custom, CondIf, WhileLoop], check),
};

fn check(op: OpView<'_>, cx: &Context<'_>) -> Verdict {
    let at_most = |what: &str, found: i64, limit: i64| {
        if found <= limit {
            return Ok(());
        }
        Err(Problem::new(format!("{}'s {what} is beyond level 8K", op.kind.spec_name()))
            .label(format!("found {found}, and the limit is {limit}")))
    };
    match op.kind {
        Fft2d | Rfft2d => op.input(0).dims[1..].iter().try_for_each(|&side| {
            at_most("size", side.into(), MAX_KERNEL).map_err(|it| it.operand(0))
        }),
        Resize => (0..2).try_for_each(|axis| {
            let [n, d] = [2 * axis, 2 * axis + 1].map(|index| op.input(1).int(index).unwrap_or(1));
            at_most("scale", n / d, MAX_SCALE).map_err(|it| it.operand(1))
        }),
        Concat => {
            let severity =
                if cx.target.npu().is_some() { Severity::Warning } else { Severity::Error };
            at_most("list of tensors", op.inputs.len() as i64, MAX_TENSOR_LIST as i64)
                .map_err(|it| it.repairable().severity(severity))
        }
        Custom | CondIf | WhileLoop => {
            let longest = op.outputs.len().max(op.inputs.len() - usize::from(op.kind == CondIf));
            at_most("list of tensors", longest as i64, MAX_TENSOR_LIST as i64)
        }
        _ => Window::all(op).try_for_each(|Window { kernel, stride, dilation, pad, .. }| {
            at_most("kernel", kernel * dilation, MAX_KERNEL).map_err(|it| match op.kind {
                AvgPool2d | MaxPool2d => it.attribute("kernel"),
                _ => it.operand(1),
            })?;
            at_most("stride", stride, MAX_STRIDE).map_err(|it| it.attribute("stride"))?;
            let field = if op.kind == TransposeConv2d { "out_pad" } else { "pad" };
            at_most("padding", pad[0].max(pad[1]), MAX_KERNEL).map_err(|it| it.attribute(field))
        }),
    }
}
