use crate::check::{Check, Context, Problem, Rule, Severity, Target};
use crate::ir::Omitted;

pub(super) const RULE: Rule = Rule {
    code: "S015",
    name: "omitted-field",
    severity: Severity::Error,
    summary: "The file leaves out a name or a list that Vela requires.",
    explanation: "A flatbuffer can store a field as empty or leave it out. Vela's reader gives \
        up if a block has no name, operators, tensors or outputs field, if a tensor has no name \
        field, or if an operator has no outputs field. `--target tosa` does not apply this rule.",
    example: "\
omit outputs
region \"main\"
block \"main\"",
    remedy: "have the writer store the field even when it is empty, as Arm's serializer does",
    check: Check::Block(check),
};

fn check(cx: &Context<'_>, problems: &mut Vec<Problem>) {
    if cx.target == Target::Tosa {
        return;
    }
    let omitted = |what: &str| Problem::new(format!("the file leaves out {what}")).repairable();
    for (field, what) in [
        (Omitted::NAME, "a block's name"),
        (Omitted::OPERATORS, "a block's list of operators"),
        (Omitted::TENSORS, "a block's list of tensors"),
        (Omitted::OUTPUTS, "a block's list of outputs"),
    ] {
        if cx.block.omitted.contains(field) {
            problems.push(omitted(what));
        }
    }
    if cx.is_main && cx.model.regions.iter().any(|it| it.omitted.contains(Omitted::BLOCKS)) {
        problems.push(omitted("a region's list of blocks"));
    }
    for op in cx.block.op_ids().filter(|&op| cx.block[op].omitted.contains(Omitted::OUTPUTS)) {
        problems.push(omitted("an operator's list of outputs").at_op(op));
    }
    for id in cx.block.value_ids().filter(|&id| cx.block[id].omitted.contains(Omitted::NAME)) {
        problems.push(omitted("a tensor's name").at_value(id));
    }
}
