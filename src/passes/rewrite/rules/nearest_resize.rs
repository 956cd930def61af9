//! Nearest RESIZE with any scale, offset and border.
//!
//! Which pixel each output takes is known now, and is decided for each axis by itself. So the
//! operator is two rounds of copies. A scale that repeats along the axis takes only the copies of
//! one period.

use crate::ir::{Attr, OpKind, ResizeMode};
use crate::rewrite::emitter::{Apply, Call, Decline, Emitter, Lowered, Rule, When};
use crate::rewrite::spatial::{Period, resample};
use crate::target::resize::Sampling;

pub(super) const RULE: Rule = Rule {
    name: "nearest-resize",
    summary: "rows and columns are copied to where they belong",
    when: When::Emulating,
    kinds: &[OpKind::Resize],
    apply: Apply::Foreign(apply),
    examples: &[
        "%y: i8[1,9,12,2] = resize %x: i8[1,3,4,2], shape(6, 2, 6, 2), shape(-2, -2), shape(2, 2) {mode = nearest}",
        "%y: i16[2,3,5,1] = resize %x: i16[2,7,3,1], shape(1, 3, 2, 1), shape(0, 0), shape(0, 0) {mode = nearest}",
    ],
};

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    if op.attr != (Attr::Resize { mode: ResizeMode::Nearest }) {
        return Err(Decline::Pass);
    }
    let [rows, columns] = e.view(op, Sampling::both);
    // Columns are the slower to copy, so they go while there are fewest rows.
    let mut passes = [(1, rows), (2, columns)];
    passes.rotate_left(usize::from(rows.output > rows.input));
    Ok(passes.into_iter().fold(op.inputs[0], |image, (axis, it)| {
        let nearest = |output: i32| {
            let position = i64::from(output) * it.denominator + it.offset;
            (2 * position + it.numerator).div_euclid(2 * it.numerator) as i32
        };
        resample(e, image, axis, (it.output as i32, Period::of(it)), nearest)
    }))
}
