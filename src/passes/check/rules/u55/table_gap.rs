use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{DType, OpKind, OpView};
use crate::ranges::Range;
use crate::spec::typed;

pub(super) const RULE: Rule = Rule {
    code: "U202",
    name: "table-gap",
    severity: Severity::Warning,
    summary: "An int16 TABLE is undefined for some of its inputs.",
    explanation: "TOSA interpolates between neighbouring entries, and requires that their \
        difference fits int16. For the 128 inputs between two that are further apart, the result \
        of the whole model is unpredictable. On the NPU the slope wraps.",
    example: "\
%y: i32[4] = table %x: i16[4], i16[513](-32768, 32767, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, ...)
output %y",
    remedy: "bring the two entries within 32,767 of each other, or CLAMP the operand away from them",
    check: Check::Op(&[OpKind::Table], check),
};

/// The inputs between two entries.
const STEP: i64 = 128;

fn check(op: OpView<'_>, cx: &Context<'_>) -> Verdict {
    let Some(table) = typed::Table::of(op).filter(|table| table.input.dtype == DType::I16) else {
        return Ok(());
    };
    let slopes = table.table.ints().zip(table.table.ints().skip(1)).map(|(base, next)| next - base);
    let starts = (i64::from(i16::MIN)..).step_by(STEP as usize);
    let mut gaps =
        starts.zip(slopes).filter(|&(_, slope)| i16::try_from(slope).is_err()).filter_map(
            |(start, _)| Range::new(start, start + STEP - 1).intersect(cx.range(table.input.id)),
        );
    let Some(first) = gaps.next() else { return Ok(()) };
    let others = match gaps.count() {
        0 => String::new(),
        count => format!(", and in {count} more such runs"),
    };
    Err(Problem::new("neighbouring entries of this TABLE differ by more than an i16")
        .operand(1)
        .label(format!("the result is undefined for inputs {} to {}{others}", first.lo, first.hi)))
}
