use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{DType, OpId, OpKind, ValueId};
use crate::target::limits::MAX_RANK;

pub(super) const RULE: Rule = Rule {
    code: "U002",
    name: "unreadable",
    severity: Severity::Error,
    summary: "Vela cannot read a tensor, although no output depends on it.",
    explanation: "Vela drops what reaches no output, but only after it has read every tensor in \
        the file. Its reader gives up on int64 and on more than 6 axes.",
    example: "\
input %unused: i64[4]
%y: i32[4] = abs %x: i32[4]
output %y",
    remedy: "remove the tensor from the source model",
    check: Check::EveryValue(check),
};

fn check(id: ValueId, cx: &Context<'_>) -> Verdict {
    let has_own_rule = |op: OpId| matches!(cx.block[op].kind, OpKind::Cast | OpKind::Const);
    let value = &cx.block[id];
    let label = if value.rank() > MAX_RANK {
        format!("it has {} axes, and the limit is {MAX_RANK}", value.rank())
    } else if value.dtype == DType::I64 && !cx.wiring.producer(id).is_some_and(has_own_rule) {
        "it is i64".to_owned()
    } else {
        return Ok(());
    };
    if cx.is_used(id) || cx.faults().is_none() {
        return Ok(());
    }
    Err(Problem::new("Vela cannot read an unused tensor").label(label))
}
