use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::{OpKind, OpView};
use crate::spec::{self, Role};

pub(super) const RULE: Rule = Rule {
    code: "T006",
    name: "variable-operand",
    severity: Severity::Error,
    summary: "An operand that must be a compile-time constant is not one.",
    explanation: "Zero points, shifts, multipliers, tables, the padding value and all shape \
        operands have to come straight from CONST or CONST_SHAPE. Only the experimental \
        EXT-DYNAMIC lifts that, and Vela does not have it.",
    example: "\
%y: i32[4] = mul %a: i32[4], %b: i32[4], %shift: i8[1]
output %y",
    remedy: "fold the operand to a constant before exporting",
    check: Check::EveryOp(check),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    let Some(signature) = spec::signature(op.kind) else { return Ok(()) };
    for (index, (operand, value)) in signature.inputs_of(op).enumerate() {
        if operand.role != Role::Data && !value.is_constant() {
            let message = format!("{} needs a constant `{}`", op.kind.spec_name(), operand.name);
            let problem = Problem::new(message).operand(index).label("not known until run time");
            let vela_reads_it = operand.role == Role::ZeroPoint
                && !matches!(op.kind, OpKind::Rescale | OpKind::Negate);
            return Err(if vela_reads_it { problem.even_if_unused() } else { problem });
        }
    }
    Ok(())
}
