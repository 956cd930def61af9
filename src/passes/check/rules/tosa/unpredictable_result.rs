use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::OpKind::*;
use crate::ir::{DType, HashMap, HashSet, OpView, Value, ValueId};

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
    check: Check::Block(check),
};

fn check(cx: &Context<'_>, problems: &mut Vec<Problem>) {
    let mut constants = Constants { cx, scans: HashMap::default() };
    for (id, op) in cx.ops() {
        problems.extend(check_op(op, &mut constants).err().map(|problem| problem.at_op(id)));
    }
}

fn check_op(op: OpView<'_>, constants: &mut Constants<'_>) -> Verdict {
    let mut within = |operand: usize, what: &str, least: i64, most: i64| {
        let Some(scan) = constants.scan(op, operand) else { return Ok(()) };
        let label = match scan.extremes.iter().find(|it| !(least..=most).contains(it)) {
            Some(found) => format!("{found} must be from {least} to {most}"),
            None if op.kind == IntDiv && scan.has_zero => "this holds a 0".to_owned(),
            None if op.kind == Scatter && scan.repeats => "a place is written twice".to_owned(),
            None => return Ok(()),
        };
        Err(unpredictable(op, operand, what).label(label))
    };
    match op.kind {
        ArithmeticRightShift | LogicalLeftShift | LogicalRightShift => {
            within(1, "shift", 0, i64::from(op.input(0).dtype.bits()) - 1)
        }
        Mul => within(2, "shift", 0, if op.input(0).dtype == DType::I32 { 63 } else { 0 }),
        Rescale => within(1, "multiplier", 0, i32::MAX.into()).and(within(2, "shift", 2, 62)),
        IntDiv => within(1, "divisor", i64::MIN, i64::MAX),
        Scatter if op.input(1).dims[1] > op.input(0).dims[1] => {
            Err(unpredictable(op, 1, "index").label("there are more writes than places"))
        }
        Gather | Scatter => within(1, "index", 0, i64::from(op.input(0).dims[1]) - 1),
        _ => Ok(()),
    }
}

/// Reads each large constant once, however many operators share it.
struct Constants<'c> {
    cx: &'c Context<'c>,
    scans: HashMap<(ValueId, bool), Option<Scan>>,
}

#[derive(Clone, Copy)]
struct Scan {
    extremes: [i64; 2],
    has_zero: bool,
    /// Whether a row holds a number twice. Worked out for SCATTER only.
    repeats: bool,
}

impl Constants<'_> {
    fn scan(&mut self, op: OpView<'_>, operand: usize) -> Option<Scan> {
        const WORTH_CACHING: usize = 16;
        let (id, value, scatters) = (op.inputs[operand], op.input(operand), op.kind == Scatter);
        // In a called graph, an input may carry the data of the first call only.
        if !value.is_constant() || !self.cx.is_main && self.cx.wiring.producer(id).is_none() {
            return None;
        }
        match value.ints().len() {
            ..WORTH_CACHING => Scan::of(value, scatters),
            _ => *self.scans.entry((id, scatters)).or_insert_with(|| Scan::of(value, scatters)),
        }
    }
}

impl Scan {
    fn of(value: &Value<'_>, scatters: bool) -> Option<Self> {
        let (mut least, mut most, mut has_zero) = (i64::MAX, i64::MIN, false);
        for element in value.ints() {
            (least, most) = (least.min(element), most.max(element));
            has_zero |= element == 0;
        }
        let repeats = scatters && repeats_in_a_row(value);
        (least <= most).then_some(Self { extremes: [least, most], has_zero, repeats })
    }
}

fn repeats_in_a_row(indices: &Value<'_>) -> bool {
    let width = indices.dims[1].max(1) as usize;
    let mut seen = HashSet::default();
    indices.ints().enumerate().any(|(at, index)| !seen.insert((at / width, index)))
}

fn unpredictable(op: OpView<'_>, operand: usize, what: &str) -> Problem {
    let message = format!("this {what} makes the result of {} unpredictable", op.kind.spec_name());
    Problem::new(message).operand(operand)
}
