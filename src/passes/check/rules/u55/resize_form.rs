use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{OpKind, OpView};
use crate::target::limits::RESIZE_FACTORS;
use crate::target::resize::{self, ResizeLimit, Sampling};

pub(super) const RULE: Rule = Rule {
    code: "U013",
    name: "resize-form",
    severity: Severity::Error,
    summary: "A RESIZE is not one of the few forms that Vela recognises.",
    explanation: "The NPU can only repeat each pixel twice as it reads an image. Vela uses that \
        for a nearest RESIZE of one image by 2, 4 or 8, with aligned corners or half-pixel \
        centres. It also handles an input of a single pixel. Its manual lists bilinear RESIZE, \
        but that fails.",
    example: "\
%y: i32[1,6,6,2] = resize %x: i8[1,3,3,2], shape(4, 2, 4, 2), shape(-1, -1), shape(1, 1) {mode = bilinear}
output %y",
    remedy: "use a nearest RESIZE by 2, 4 or 8, or compute the pixels with other operators",
    check: Check::Op(&[OpKind::Resize], check),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    let Err(limit) = resize::lowering(op) else { return Ok(()) };
    let [y, x] = Sampling::both(op);
    Err(match limit {
        ResizeLimit::Bilinear => Problem::new("the NPU has no bilinear RESIZE")
            .attribute("mode")
            .label("expected nearest"),
        ResizeLimit::Factor => {
            Problem::new("the NPU cannot RESIZE by this factor").operand(1).label(format!(
                "found {y} and {x}, expected one of {RESIZE_FACTORS:?} as n/1, or as 2n/2 with \
                 half-pixel centres"
            ))
        }
        ResizeLimit::Alignment => Problem::new("the NPU cannot RESIZE with this offset and border")
            .operand(2)
            .label("neither aligned corners nor half-pixel centres"),
        ResizeLimit::Batch => Problem::new("the NPU has no RESIZE of a batch")
            .operand(0)
            .label(format!("the batch is {}, and the limit is 1", op.input(0).dims[0])),
        ResizeLimit::SingleElement => Problem::new("Vela crashes on a RESIZE of one i16 to one")
            .result(0)
            .label("a single element"),
    })
}
