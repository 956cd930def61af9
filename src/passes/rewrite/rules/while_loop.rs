//! WHILE_LOOP is unrolled for as long as its condition folds to a constant.

use crate::ir::{OpKind, ValueId};
use crate::rewrite::emitter::{Apply, Call, Decline, Emitter, Rule, When};

pub(super) const RULE: Rule = Rule {
    name: "while-loop",
    summary: "the loop is unrolled",
    when: When::Emulating,
    kinds: &[OpKind::WhileLoop],
    apply: Apply::Control(apply),
    examples: &[
        r#"%n: i32[], %y: i8[2] = while_loop i32[](3), %x: i8[2] {cond_graph = "c", body_graph = "b"}
           output %y, %n
           region "c"
           input %i: i32[], %v: i8[2]
           %go: bool[] = greater %i, i32[](0)
           output %go
           region "b"
           input %i: i32[], %v: i8[2]
           %j: i32[] = sub %i, i32[](1)
           %w: i8[2] = logical_right_shift %v, i8(1)
           output %j, %w"#,
    ],
};

fn apply(op: &Call, e: &Emitter<'_>) -> Result<Vec<ValueId>, Decline> {
    let [condition, body] = op.attr.graphs().ok_or(Decline::Pass)?;
    let mut state = op.inputs.to_vec();
    // The budget ends a loop that does not end by itself.
    loop {
        match e.inline(condition, &state)?.first().and_then(|&flag| e.range(flag).single()) {
            Some(0) => return Ok(state),
            Some(_) => state = e.inline(body, &state)?,
            None => return Err(Decline::because("the number of turns depends on the data")),
        }
    }
}
