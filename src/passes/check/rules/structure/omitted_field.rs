use crate::check::{Check, Context, Problem, Rule, Severity, Target, Verdict};
use crate::ir::{Omitted, OpView, ValueId};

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
    check: Check::All(&[
        Check::Block(check_block),
        Check::EveryOp(check_op),
        Check::EveryValue(check_value),
    ]),
};

fn check_block(cx: &Context<'_>, problems: &mut Vec<Problem>) {
    let lacks = |field| cx.block.omitted.contains(field);
    let lacks_blocks =
        cx.is_main && cx.model.regions.iter().any(|it| it.omitted.contains(Omitted::BLOCKS));
    let fields = [
        (lacks(Omitted::NAME), "a block's name"),
        (lacks(Omitted::OPERATORS), "a block's list of operators"),
        (lacks(Omitted::TENSORS), "a block's list of tensors"),
        (lacks(Omitted::OUTPUTS), "a block's list of outputs"),
        (lacks_blocks, "a region's list of blocks"),
    ];
    problems.extend(
        fields.into_iter().filter_map(|(is_omitted, what)| require(is_omitted, what, cx).err()),
    );
}

fn check_op(op: OpView<'_>, cx: &Context<'_>) -> Verdict {
    require(op.omitted.contains(Omitted::OUTPUTS), "an operator's list of outputs", cx)
}

fn check_value(id: ValueId, cx: &Context<'_>) -> Verdict {
    require(cx.block[id].omitted.contains(Omitted::NAME), "a tensor's name", cx)
}

fn require(is_omitted: bool, what: &str, cx: &Context<'_>) -> Verdict {
    if is_omitted && cx.target != Target::Tosa {
        return Err(Problem::new(format!("the file leaves out {what}")).repairable());
    }
    Ok(())
}
