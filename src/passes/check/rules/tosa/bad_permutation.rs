use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{OpKind, OpView};

pub(super) const RULE: Rule = Rule {
    code: "T012",
    name: "bad-permutation",
    severity: Severity::Error,
    summary: "TRANSPOSE's `perms` is not a permutation of the input's axes.",
    explanation: "`perms` lists each axis from 0 to the rank minus 1 exactly once.",
    example: "\
%y: i8[2,2] = transpose %x: i8[2,2] {perms = [0, 0]}
output %y",
    remedy: "list each axis once, without negative numbers",
    check: Check::Op(&[OpKind::Transpose], check),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    let (perms, rank) = (op.attr.perms(), op.input(0).rank());
    if perms.len() == rank && (0..rank as i32).all(|axis| perms.contains(&axis)) {
        return Ok(());
    }
    Err(Problem::new("TRANSPOSE's `perms` is not a permutation")
        .attribute("perms")
        .label(format!("expected each of 0 to {} once", rank - 1)))
}
