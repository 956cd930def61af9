use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{OpKind, OpView};
use crate::target::resize::{self, Sampling};

pub(super) const RULE: Rule = Rule {
    code: "U104",
    name: "resize-sampling",
    severity: Severity::Error,
    summary: "Vela compiles a RESIZE, but takes other pixels than TOSA does.",
    explanation: "Vela recognises a RESIZE by its shapes and its larger factor, and its command \
        stream repeats pixels by that factor on both axes. Unequal factors are therefore an \
        error. An offset that the repetition does not match, or a bilinear RESIZE by 1 that is \
        compiled to a copy, is a warning.",
    example: "\
%y: i8[1,6,12,2] = resize %x: i8[1,3,3,2], shape(4, 2, 8, 2), shape(-1, -3), shape(1, 3) {mode = nearest}
output %y",
    remedy: "`tosa-u55 rewrite --emulate` computes the right pixels with other operators",
    check: Check::Op(&[OpKind::Resize], check),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    if resize::is_faithful(op) {
        return Ok(());
    }
    let [y, x] = Sampling::both(op);
    Err(if resize::has_unequal_factors(op) {
        Problem::new("Vela miscompiles a RESIZE with unequal factors")
            .operand(1)
            .label(format!("{y} for the height and {x} for the width"))
            .note("Vela accepts it, but its command stream gives both axes the larger factor")
    } else {
        Problem::new("Vela miscompiles this RESIZE")
            .severity(Severity::Warning)
            .operand(2)
            .label(format!("offsets {} and {}, with factors {y} and {x}", y.offset, x.offset))
            .note("the command stream only repeats pixels, from an offset that Vela chooses")
    })
}
