use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{OpKind, ValueId};

pub(super) const RULE: Rule = Rule {
    code: "S010",
    name: "constant-data",
    severity: Severity::Error,
    summary: "A constant has too little data, or a computed tensor has some.",
    explanation: "A constant needs the bytes for all its elements; more are fine, because \
        writers pad. Vela takes every tensor that has data for a constant, so data on a model \
        input or on a computed tensor would silently replace its real value.",
    example: "\
%c: i32[4] = const
%y: i32[4] = abs %c
output %y",
    remedy: "export the model again: the data does not match the tensor's declaration",
    check: Check::All(&[Check::Block(check_inputs), Check::EveryValue(check_value)]),
};

fn check_inputs(cx: &Context<'_>, problems: &mut Vec<Problem>) {
    // Arm's test generator leaves data on the inputs of a loop's graphs, where it means nothing.
    let inputs = cx.block.inputs.iter().filter(|_| cx.is_main);
    for &id in inputs.filter(|&&id| cx.block[id].is_constant() && cx.is_used(id)) {
        problems.push(Problem::new("an input of the model holds constant data").at_value(id));
    }
}

fn check_value(id: ValueId, cx: &Context<'_>) -> Verdict {
    let value = &cx.block[id];
    let found = value.data.len() as u64;
    match cx.wiring.producer(id).map(|op| cx.block[op].kind) {
        Some(OpKind::Const | OpKind::ConstShape) => {}
        _ if found == 0 => return Ok(()),
        Some(_) => return Err(Problem::new("a computed tensor holds constant data")),
        None => {}
    }
    let problem = match value.byte_len() {
        Some(needed) if found >= needed => return Ok(()),
        Some(needed) => Problem::new("a constant has too little data")
            .label(format!("needs {needed} bytes, has {found}")),
        None if value.is_dynamic() => Problem::new("a constant has a dynamic shape"),
        None => return Ok(()),
    };
    Err(problem)
}
