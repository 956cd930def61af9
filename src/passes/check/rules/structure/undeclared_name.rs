use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{ValueId, ValueKind};

pub(super) const RULE: Rule = Rule {
    code: "S003",
    name: "undeclared-name",
    severity: Severity::Error,
    summary: "An operator or port names a tensor that its block does not declare.",
    explanation: "Operators refer to tensors and shapes by name, and each block declares its \
        own. Without a declaration the name has no type and no shape. A graph under control flow \
        sees only what is passed to it, though some exporters let it reach into its caller.",
    example: "\
%y: i32[4] = abs %x
output %y",
    remedy: "declare the tensor in this block, or correct the name",
    check: Check::EveryValue(check),
};

fn check(id: ValueId, cx: &Context<'_>) -> Verdict {
    if cx.block[id].kind != ValueKind::Undeclared {
        return Ok(());
    }
    let problem = match cx.is_captured(&cx.block[id].name) {
        true => Problem::new("a graph uses a tensor of another graph")
            .label("this block does not declare it")
            .help("pass it in as an operand of the COND_IF or WHILE_LOOP, or copy the constant"),
        false => Problem::new("a name is used but never declared")
            .label("no tensor or shape has this name"),
    };
    Err(match (cx.wiring.producer(id), cx.wiring.consumers(id).first()) {
        (None, Some(&reader)) => problem.at_op(reader),
        _ => problem,
    })
}
