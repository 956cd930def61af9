use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::OpKind::*;
use crate::ir::{Attr, DType, OpView};
use crate::spec::{self, Role};

pub(super) const RULE: Rule = Rule {
    code: "T017",
    name: "zero-point",
    severity: Severity::Error,
    summary: "A zero point is not 0 on a type that has none.",
    explanation: "Only int8 has a free zero point. An unsigned int16 in RESCALE may have 0 or \
        32768. Every other type must have 0.",
    example: "\
%y: i16[4] = negate %x: i16[4], i16[1](3), i16[1](0)
output %y",
    remedy: "quantize this tensor symmetrically, or subtract the offset with an int32 SUB",
    check: Check::Op(
        &[AvgPool2d, Conv2d, Conv3d, DepthwiseConv2d, TransposeConv2d, MatMul, Negate, Rescale],
        check,
    ),
};

fn check(op: OpView<'_>, _: &Context<'_>) -> Verdict {
    let Some(signature) = spec::signature(op.kind) else { return Ok(()) };
    for (index, (operand, value)) in signature.inputs_of(op).enumerate() {
        if operand.role != Role::ZeroPoint || value.dtype == DType::I8 {
            continue;
        }
        let unsigned = match op.attr {
            Attr::Rescale { input_unsigned, .. } if operand.name == "input_zp" => input_unsigned,
            Attr::Rescale { output_unsigned, .. } => output_unsigned,
            _ => false,
        };
        let found = value.int(0).unwrap_or(0);
        // The sign bit alone is 32768 for an unsigned int16, and -0.0 for a float.
        let sign_bit = i64::MIN >> (64 - value.dtype.bits());
        if found == 0 || found == sign_bit && (unsigned || value.dtype.is_float()) {
            continue;
        }
        let message = format!("{} has an illegal `{}`", op.kind.spec_name(), operand.name);
        let label = match unsigned {
            true => format!("an unsigned {} allows only 0 or 32768", value.dtype),
            false => format!("{} allows only 0", value.dtype),
        };
        return Err(Problem::new(message).operand(index).label(label));
    }
    Ok(())
}
