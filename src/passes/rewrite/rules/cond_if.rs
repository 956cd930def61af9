//! COND_IF on a constant is the branch it takes. Otherwise both branches run and SELECT chooses.
//!
//! The branch that is not taken may be undefined on the real operands, say by overflow or by a
//! division by 0. So it is given zeros instead, or ones, whichever it is seen to be defined on.

use crate::ir::{OpKind, ValueId};
use crate::rewrite::emitter::{Apply, Call, Decline, Emitter, Rule, When};

pub(super) const RULE: Rule = Rule {
    name: "cond-if",
    summary: "the branches are inlined",
    when: When::Emulating,
    kinds: &[OpKind::CondIf],
    apply: Apply::Control(apply),
    examples: &[
        r#"%y: i32[2] = cond_if bool[](1), %a: i32[2], %b: i32[2] {then_graph = "t", else_graph = "e"}
           output %y
           region "t"
           input %p: i32[2], %q: i32[2]
           %r: i32[2] = add %p, %q
           output %r
           region "e"
           input %p: i32[2], %q: i32[2]
           output %q"#,
        r#"%y: i32[2] = cond_if %c: bool[1], %a: i32[2], %b: i32[2] {then_graph = "t", else_graph = "e"}
           output %y
           region "t"
           input %p: i32[2], %q: i32[2]
           %r: i32[2] = add %p, %q
           output %r
           region "e"
           input %p: i32[2], %q: i32[2]
           %r: i32[2] = intdiv %p, %q
           output %r"#,
    ],
};

fn apply(op: &Call, e: &Emitter<'_>) -> Result<Vec<ValueId>, Decline> {
    let [then_graph, else_graph] = op.attr.graphs().ok_or(Decline::Pass)?;
    let (condition, operands) = (op.inputs[0], &op.inputs[1..]);
    if let Some(known) = e.range(condition).single() {
        return e.inline(if known != 0 { then_graph } else { else_graph }, operands);
    }
    let is_storable = |&value: &ValueId| {
        matches!(e.dtype(value).bits(), 8 | 16 | 32) && !e.dtype(value).is_float()
    };
    if !operands.iter().all(is_storable) {
        return Err(Decline::because("an operand is not bool, int8, int16 or int32"));
    }
    let taken = e.reshape(condition, &[]);
    let chosen = guarded(then_graph, taken, operands, e)?;
    let other = guarded(else_graph, e.not(taken), operands, e)?;
    let select = |(a, b)| match is_storable(&a) {
        true => Ok(e.to(e.select(taken, a, b), e.dtype(a))),
        false => Err(Decline::because("a result is not bool, int8, int16 or int32")),
    };
    chosen.into_iter().zip(other).map(select).collect()
}

/// The outputs of `graph`, which are meaningless but defined unless it is `taken`.
fn guarded(
    graph: &str,
    taken: ValueId,
    operands: &[ValueId],
    e: &Emitter<'_>,
) -> Result<Vec<ValueId>, Decline> {
    for filler in [0, 1] {
        // Constants stay as they are: weights are of no use to the NPU once they are masked.
        let with = |replace: &dyn Fn(ValueId) -> ValueId| -> Vec<ValueId> {
            operands.iter().map(|&it| if e.is_constant(it) { it } else { replace(it) }).collect()
        };
        let filled = |it| e.constant(e.dtype(it), &e.dims(it), (0..e.count(it)).map(|_| filler));
        // On constants the whole graph folds, unless some operator is undefined on them.
        if e.rehearse(super::FOLD, || {
            Ok(e.inline(graph, &with(&filled))?.iter().all(|&it| e.is_constant(it)))
        })? {
            let masked = |it| {
                e.to(e.select(taken, it, e.splat(e.dtype(it), e.rank(it), filler)), e.dtype(it))
            };
            return e.inline(graph, &with(&masked));
        }
    }
    Err(Decline::because(
        "both branches would have to run, and one could not be shown to be defined on all zeros or all ones",
    ))
}
