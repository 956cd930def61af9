use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{Attr, OpKind, OpView, ResizeMode};

pub(super) const RULE: Rule = Rule {
    code: "T014",
    name: "bad-resize",
    severity: Severity::Error,
    summary: "RESIZE's scale, offset, border, size or result type is out of range.",
    explanation: "Per axis the scale is a fraction n/d with 1 <= n <= 2048 and 1 <= d < 16n. The \
        offset is in -n..16n and the border in -16n..n, both without their upper end, and d has \
        to divide the scaled extent. Heights and widths stay below 16384. An integer result \
        keeps its type for nearest, and widens to int32 or int48 for bilinear.",
    example: "\
%y: i8[1,3,3,1] = resize %x: i8[1,2,2,1], shape(2, 1, 2, 1), shape(0, 0), shape(0, 0) {mode = bilinear}
output %y",
    remedy: "correct the operand in the source model",
    check: Check::Op(&[OpKind::Resize], check),
};

const MAX_SIDE: i32 = 16383;
const MAX_NUMERATOR: i64 = 2048;

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    let (input, output) = (op.input(0), op.output());
    let bilinear = op.attr == Attr::Resize { mode: ResizeMode::Bilinear };
    if input.dtype.is_integer() && bilinear == (input.dtype == output.dtype) {
        let label =
            if bilinear { "bilinear widens to i32 or i48" } else { "nearest keeps the type" };
        return Err(Problem::new("RESIZE's result type does not suit its mode")
            .result(0)
            .label(label)
            .help("change the result's type, and convert it with a RESCALE"));
    }
    let mut sides = input.dims[1..3].iter().chain(&output.dims[1..3]);
    if let Some(side) = sides.find(|&&side| side > MAX_SIDE) {
        return Err(Problem::new("RESIZE's image is too large")
            .label(format!("a side is {side}, and the limit is {MAX_SIDE}")));
    }
    for (operand, length) in [(1, 4), (2, 2), (3, 2)] {
        let found = op.input(operand).ints().len();
        if found != length {
            return Err(out_of_range(operand).label(format!("has {found} elements, not {length}")));
        }
    }
    (0..2).try_for_each(|axis| check_axis(op, axis))
}

fn check_axis(op: OpView<'_>, axis: usize) -> Verdict {
    let within = |operand: usize, index: usize, least: i64, most: i64| match op
        .input(operand)
        .int(index)
        .unwrap_or(0)
    {
        found if (least..=most).contains(&found) => Ok(found),
        found => {
            Err(out_of_range(operand).label(format!("{found} must be from {least} to {most}")))
        }
    };
    let n = within(1, 2 * axis, 1, MAX_NUMERATOR)?;
    let d = within(1, 2 * axis + 1, 1, 16 * n - 1)?;
    let offset = within(2, axis, -n, 16 * n - 1)?;
    let border = within(3, axis, -16 * n, n - 1)?;
    let extent = (i64::from(op.input(0).dims[axis + 1]) - 1) * n - offset + border;
    if extent % d != 0 {
        return Err(Problem::new("RESIZE's output size is not a whole number")
            .operand(1)
            .label(format!("{d} does not divide the scaled extent of {extent}"))
            .help("adjust the border"));
    }
    Ok(())
}

fn out_of_range(operand: usize) -> Problem {
    let name = ["input", "scale", "offset", "border"][operand];
    Problem::new(format!("RESIZE has `{name}` out of range")).operand(operand)
}
