use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::OpKind::*;
use crate::ir::{DType, HashSet, OpView};

pub(super) const RULE: Rule = Rule {
    code: "T020",
    name: "unpredictable-result",
    severity: Severity::Error,
    summary: "A constant operand makes the operator's result unpredictable.",
    explanation: "The specification leaves the whole graph's result open when a REQUIRE fails. \
        These fail whatever the model's inputs are: a shift by less than 0 or by the type's \
        width or more; a MUL shift outside 0..=63, or on anything but int32; a negative RESCALE \
        multiplier or a shift outside 2..=62; a divisor of 0; an index outside the tensor; and a \
        SCATTER that writes one place twice.",
    example: "\
%y: i32[4] = logical_left_shift %x: i32[4], i32[1](32)
output %y",
    remedy: "correct the constant in the source model",
    check: Check::Op(
        &[
            ArithmeticRightShift,
            LogicalLeftShift,
            LogicalRightShift,
            Mul,
            Rescale,
            IntDiv,
            Gather,
            Scatter,
        ],
        check,
    ),
};

fn check(op: OpView<'_>, cx: &Context<'_>) -> Verdict {
    // In a called graph, an input may carry the data of the first call only.
    let constant = |operand: usize| {
        let known = cx.is_main || cx.wiring.producer(op.inputs[operand]).is_some();
        let value = op.input(operand);
        value.ints().take(if known && value.is_constant() { usize::MAX } else { 0 })
    };
    let within = |operand: usize, what: &str, least: i64, most: i64| {
        let Some(found) = constant(operand).find(|it| !(least..=most).contains(it)) else {
            return Ok(());
        };
        Err(unpredictable(op, operand, what)
            .label(format!("{found} must be from {least} to {most}")))
    };
    let input = op.input(0);
    match op.kind {
        Mul => within(2, "shift", 0, if input.dtype == DType::I32 { 63 } else { 0 }),
        Rescale => within(1, "multiplier", 0, i32::MAX.into()).and(within(2, "shift", 2, 62)),
        IntDiv if constant(1).any(|divisor| divisor == 0) => {
            Err(unpredictable(op, 1, "divisor").label("this holds a 0"))
        }
        IntDiv => Ok(()),
        Gather => within(1, "index", 0, i64::from(input.dims[1]) - 1),
        Scatter => {
            let (places, writes) = (input.dims[1], op.input(1).dims[1]);
            within(1, "index", 0, i64::from(places) - 1)?;
            let mut written = HashSet::default();
            let batch = |position: usize| position / writes.max(1) as usize;
            let mut indices = constant(1).enumerate();
            if writes > places || indices.any(|(at, index)| !written.insert((batch(at), index))) {
                return Err(unpredictable(op, 1, "index").label("a place is written twice"));
            }
            Ok(())
        }
        _ => within(1, "shift", 0, i64::from(input.dtype.bits()) - 1),
    }
}

fn unpredictable(op: OpView<'_>, operand: usize, what: &str) -> Problem {
    let message = format!("this {what} makes the result of {} unpredictable", op.kind.spec_name());
    Problem::new(message).operand(operand)
}
