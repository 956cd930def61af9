use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::OpKind::*;
use crate::ir::OpView;
use crate::spec::Window;

pub(super) const RULE: Rule = Rule {
    code: "T011",
    name: "bad-window",
    severity: Severity::Error,
    summary: "A kernel, stride, dilation or padding is out of range, or does not tile the input.",
    explanation: "Kernels, strides and dilations are at least 1, and padding is not negative. A \
        pool's padding is smaller than its kernel. TRANSPOSE_CONV2D may crop, by less than its \
        kernel. Unlike other frameworks, TOSA does not round the output size: the last window \
        has to end exactly where the padded input does.",
    example: "\
%y: i8[1,2,2,1] = max_pool2d %x: i8[1,5,5,1] {kernel = [2, 2], stride = [2, 2], pad = [0, 0, 0, 0]}
output %y",
    remedy: "correct the attribute in the source model",
    check: Check::Op(
        &[AvgPool2d, MaxPool2d, Conv2d, Conv3d, DepthwiseConv2d, TransposeConv2d],
        check,
    ),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    let within = |field: &'static str, found: i64, least: i64, most: i64| {
        let limit = match found {
            _ if found < least => format!("at least {least}"),
            _ if found > most => format!("at most {most}"),
            _ => return Ok(()),
        };
        Err(Problem::new(format!("{} has `{field}` out of range", op.kind.spec_name()))
            .attribute(field)
            .label(format!("{found} must be {limit}")))
    };
    for window in Window::all(op) {
        within("kernel", window.kernel, 1, i64::MAX)?;
        within("stride", window.stride, 1, i64::MAX)?;
        within("dilation", window.dilation, 1, i64::MAX)?;
        window.pad.into_iter().try_for_each(|pad| match op.kind {
            TransposeConv2d => within("out_pad", pad, 1 - window.kernel, i64::MAX),
            AvgPool2d | MaxPool2d => within("pad", pad, 0, window.kernel - 1),
            _ => within("pad", pad, 0, i64::MAX),
        })?;
        if op.kind != TransposeConv2d {
            tiles(op, window)?;
        }
    }
    Ok(())
}

fn tiles(op: OpView<'_>, window: Window) -> Verdict {
    let travel = window.travel();
    if travel >= 0 && travel % window.stride == 0 {
        return Ok(());
    }
    let problem = Problem::new(format!("{}'s window does not tile its input", op.kind.spec_name()));
    Err(if travel < 0 {
        problem.operand(0).label(format!("the kernel overhangs the padded input by {}", -travel))
    } else {
        let left = travel % window.stride;
        problem
            .attribute("stride")
            .label(format!("a stride of {} leaves {left} over", window.stride))
            .help("reduce the padding at the end, or SLICE off the rows and columns left over")
    })
}
