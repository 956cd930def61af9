use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::OpKind::*;
use crate::ir::OpView;
use crate::target::limits::MAX_STRIDE;
use crate::target::window::{self, StrideLimit};

pub(super) const RULE: Rule = Rule {
    code: "U009",
    name: "stride",
    severity: Severity::Error,
    summary: "A convolution or pool has a stride that the NPU cannot take.",
    explanation: "The NPU strides by at most 3. Vela handles a larger stride with one NPU \
        operation for each output pixel, but not together with padding or dilation, in a depthwise \
        convolution, or in a CONV3D that strides or pads its depth. TRANSPOSE_CONV2D needs a \
        stride of 1 on both axes or 2 on both.",
    example: "\
%y: i8[1,3,3,1] = max_pool2d %x: i8[1,9,9,1] {kernel = [3, 3], stride = [4, 4], pad = [1, 1, 1, 1]}
output %y",
    remedy: "split it into operators with smaller strides",
    check: Check::Op(
        &[AvgPool2d, MaxPool2d, Conv2d, Conv3d, DepthwiseConv2d, TransposeConv2d],
        check,
    ),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    let (name, stride) = (op.kind.spec_name(), op.attr.stride());
    let too_large = |circumstance: &str| {
        Problem::new(format!("{name}'s stride is too large for the NPU"))
            .attribute("stride")
            .label(format!("found {stride:?}, and the limit{circumstance} is {MAX_STRIDE}"))
    };
    Err(match window::stride_limit(op, false) {
        Some(StrideLimit::Padded) => too_large(" with padding"),
        Some(StrideLimit::Dilated) => too_large(" with dilation"),
        Some(StrideLimit::Depthwise | StrideLimit::Volume) => too_large(""),
        Some(StrideLimit::Transposed) => {
            Problem::new(format!("the NPU has no {name} with this stride"))
                .attribute("stride")
                .label(format!("found {stride:?}, expected [1, 1] or [2, 2]"))
        }
        None => return Ok(()),
    })
}
