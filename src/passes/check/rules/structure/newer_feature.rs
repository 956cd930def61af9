use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::diag::printable;
use crate::ir::{Attr, DType, OpKind, OpView, ValueId, ValueKind};

pub(super) const RULE: Rule = Rule {
    code: "S013",
    name: "newer-feature",
    severity: Severity::Error,
    summary: "The model uses an operator, type or field that TOSA 1.0 does not have.",
    explanation: "Arm's current schema also covers the draft of TOSA 1.1. Vela 5.2.0 reads 1.0 \
        and checks only the major version: it fails on a newer operator or type, and silently \
        ignores a newer field such as CAST's `input_unsigned`. The version stamp itself does not \
        matter, since tosa-translate puts 1.1.0 draft on plain 1.0 graphs.",
    example: "\
%y: i32[4] = cast %x: i8[4] {input_unsigned = true}
output %y",
    remedy: "export the model for TOSA 1.0",
    check: Check::All(&[
        Check::Block(check_file),
        Check::EveryOp(check_op),
        Check::EveryValue(check_value),
    ]),
};

fn check_file(cx: &Context<'_>, problems: &mut Vec<Problem>) {
    if !cx.is_main {
        return;
    }
    if cx.model.version.major != 1 {
        problems.push(Problem::new(format!("the file is TOSA {}", cx.model.version)));
    }
    for unknown in &cx.model.uncarried {
        let problem = Problem::new("the file holds something from a newer schema");
        problems.push(problem.label(printable(unknown, 200)));
    }
}

fn check_op(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    match (op.kind, &op.attr) {
        (OpKind::Unknown(code), _) => Err(Problem::new(format!("operator {code} is unknown"))),
        (kind, _) if !kind.is_in_tosa_1_0() => {
            Err(Problem::new(format!("{} is a TOSA 1.1 operator", kind.spec_name())))
        }
        (_, Attr::Cast { input_unsigned: true }) => {
            Err(Problem::new("CAST's `input_unsigned` is a TOSA 1.1 feature")
                .attribute("input_unsigned")
                .note("Vela ignores the field and would read the input as signed")
                .help("widen the unsigned value with a RESCALE that has `input_unsigned` set"))
        }
        _ => Ok(()),
    }
}

fn check_value(id: ValueId, cx: &Context<'_>) -> Verdict {
    use DType::*;
    let value = &cx.block[id];
    let is_block_scaled = value.extras.as_ref().is_some_and(|extras| {
        extras.scale_type != Unknown(0) || extras.block_shape != 0 || !extras.scale_data.is_empty()
    });
    match value.dtype {
        _ if value.kind == ValueKind::Undeclared => Ok(()),
        _ if is_block_scaled => Err(Problem::new("block-scaled tensors are a TOSA 1.1 feature")),
        Unknown(code) => Err(Problem::new(format!("element type {code} is unknown"))),
        F6E2M3 | F6E3M2 | F4E2M1 | F8Ue8M0 | MxInt8 => {
            Err(Problem::new(format!("{} is a TOSA 1.1 type", value.dtype)))
        }
        _ => Ok(()),
    }
}
