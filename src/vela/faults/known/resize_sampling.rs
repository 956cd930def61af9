use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::fusion::Fusion;
use crate::ir::{Attr, OpKind, OpView, ResizeMode};
use crate::target::resize::{self, Sampling};

pub(super) const FAULT: Fault = Fault {
    code: "U104",
    name: "resize-sampling",
    summary: "Vela compiles a RESIZE, but takes other pixels than TOSA does.",
    explanation: "Vela recognises a RESIZE by its shapes and its larger factor, and its command \
        stream repeats pixels by that factor on both axes. That is wrong for unequal factors, and \
        for an offset that the repetition does not match. A bilinear RESIZE by 1 becomes a copy, \
        although its result is wider than its input.",
    cause: "`LegaliseResize` in `scheduler_decompose.cpp`",
    scope: Scope::Always,
    example: "\
%y: i8[1,6,12,2] = resize %x: i8[1,3,3,2], shape(4, 2, 8, 2), shape(-1, -3), shape(1, 3) {mode = nearest}
output %y",
    remedy: "take the pixels with SLICE, TILE and RESHAPE",
    detector: Detector::Lowered(&[OpKind::Resize], detect, rule),
};

fn detect(op: OpView<'_>, _: &Fusion<'_>) -> Option<Symptom> {
    rule(op)?;
    let [y, x] = Sampling::both(op);
    Some(if resize::has_unequal_factors(op) {
        let label = format!("{y} for the height and {x} for the width");
        Symptom::new(
            "Vela miscompiles a RESIZE with unequal factors",
            Place::Operand(1),
            label,
            Cure::Lowering,
        )
    } else {
        let label = format!("offsets {} and {}, with factors {y} and {x}", y.offset, x.offset);
        Symptom::new("Vela miscompiles this RESIZE", Place::Operand(2), label, Cure::Lowering)
    })
}

fn rule(op: OpView<'_>) -> Option<&'static str> {
    let is_nearest = op.attr == Attr::Resize { mode: ResizeMode::Nearest };
    let departs = resize::lowering(op).is_ok() && !resize::is_faithful(op);
    departs.then_some(if is_nearest { "nearest-resize" } else { "bilinear-resize" })
}
