use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::OpKind::*;
use crate::ir::OpView;
use crate::target::transposition;

pub(super) const RULE: Rule = Rule {
    code: "U015",
    name: "transpose-size",
    severity: Severity::Error,
    summary: "A transposition moves more elements along one axis than the NPU can count.",
    explanation: "Vela builds a TRANSPOSE from swaps of two axes, with the other axes flattened \
        around them. No axis of such a view may exceed 65,536, and at most 16,384 int32 channels \
        can ride along. MATMUL, REDUCE_SUM over an inner axis and DEPTHWISE_CONV2D with a channel \
        multiplier contain a transposition too.",
    example: "\
%y: i8[2,65537] = transpose %x: i8[65537,2] {perms = [1, 0]}
output %y",
    remedy: "split the tensor with SLICE, and join the results with CONCAT",
    check: Check::Op(&[Transpose, MatMul, ReduceSum, DepthwiseConv2d], check),
};

fn check(op: OpView<'_>, cx: &Context<'_>) -> Verdict {
    let swap = match op.kind {
        // Merging with its neighbours may shrink it.
        Transpose if transposition::oversized(op).is_some() => {
            cx.with_graph(|graph| graph.oversized_transposition(op))
        }
        _ => transposition::oversized(op),
    };
    let Some((swap, (size, limit))) = swap.and_then(|swap| Some((swap, swap.excess()?))) else {
        return Ok(());
    };
    Err(Problem::new(format!("{} is too large for the NPU to transpose", op.kind.spec_name()))
        .operand(usize::from(op.kind == MatMul))
        .label(format!("an axis of {size}, and the limit is {limit}"))
        .note(format!("Vela swaps two axes of it, viewed as {:?}", swap.view)))
}
