use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{Attr, OpKind, OpView, ResizeMode};
use crate::target::resize::Sampling;

pub(super) const RULE: Rule = Rule {
    code: "U201",
    name: "shifted-resize",
    severity: Severity::Warning,
    summary: "A nearest RESIZE looks like one that Arm's TFLite converter shifted by a pixel.",
    explanation: "Without half-pixel centres or aligned corners, TFLite takes pixel \
        floor(i * d / n). The converter writes an offset of 0 for that, with which TOSA takes the \
        nearest pixel instead. The model keeps its TOSA meaning, and so differs from the `.tflite`.",
    example: "\
%y: i8[1,4,4,1] = resize %x: i8[1,2,2,1], shape(4, 2, 4, 2), shape(0, 0), shape(2, 2) {mode = nearest}
output %y",
    remedy: "if the model came from a `.tflite`, give that file instead",
    check: Check::Block(check),
};

/// The NPU has no such RESIZE, so an error has hidden the operator from an ordinary rule.
fn check(cx: &Context<'_>, problems: &mut Vec<Problem>) {
    cx.with_graph(|graph| {
        let resizes = graph.ops_of(&[OpKind::Resize]);
        problems.extend(resizes.filter_map(|(id, op)| Some(check_resize(op).err()?.at_op(id))));
    });
}

fn check_resize(op: OpView<'_>) -> Verdict {
    let is_shifted = |axis: &Sampling| {
        let (n, d) = (axis.numerator, axis.denominator);
        // The converter doubles both terms of the scale.
        let is_converted = n % 2 == 0 && d % 2 == 0 && axis.output * d == axis.input * n;
        is_converted && axis.offset == 0 && axis.input > 1 && d % n != 0
    };
    let is_nearest = op.attr == Attr::Resize { mode: ResizeMode::Nearest };
    if !is_nearest || !Sampling::both(op).iter().any(is_shifted) {
        return Ok(());
    }
    Err(Problem::new("this looks like a TFLite resize that Arm's converter shifted by one pixel")
        .operand(2)
        .label("with this offset TOSA takes the nearest pixel, and TFLite the one before"))
}
