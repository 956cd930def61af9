use crate::check::{Check, Context, Problem, Rule, Severity};
use crate::check::Target;

pub(super) const RULE: Rule = Rule {
    code: "S014",
    name: "external-data",
    severity: Severity::Error,
    summary: "A constant is stored by offset and size, outside the flatbuffer.",
    explanation: "That storage is newer than TOSA 1.0. Vela 5.2.0 does not know the fields, so \
        it sees a constant without data. With `--target tosa` this is a warning.",
    example: "\
%c: i32[1] = const (7) {external = true}
%y: i32[1] = abs %c
output %y",
    remedy: "run `tosa-u55 rewrite`, which brings the data inline",
    check: Check::Block(check),
};

fn check(cx: &Context<'_>, problems: &mut Vec<Problem>) {
    let severity = if cx.target == Target::Tosa { Severity::Warning } else { Severity::Error };
    for id in cx.block.value_ids() {
        if cx.block[id].extras.as_ref().is_some_and(|extras| extras.external) {
            let problem = Problem::new("data stored by offset and size is a TOSA 1.1 feature");
            problems.push(problem.severity(severity).repairable().at_value(id));
        }
    }
}
