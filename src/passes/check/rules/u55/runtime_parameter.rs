use crate::check::{Check, Context, Problem, Rule, Severity, Verdict};
use crate::ir::OpKind::*;
use crate::ir::{DType, OpView};

pub(super) const RULE: Rule = Rule {
    code: "U008",
    name: "runtime-parameter",
    severity: Severity::Error,
    summary: "Weights, a bias or another parameter are not known when Vela compiles.",
    explanation: "Vela compresses a convolution's weights and packs its bias into the command \
        stream's data, so both have to be constants. It sees through a RESHAPE, but not through a \
        TRANSPOSE. A constant that is also an output of the model counts as computed at run time.",
    example: "\
%y: i32[1,4,4,2] = conv2d %x: i8[1,4,4,2], %w: i8[2,1,1,2], i32(0), i8(0), i8(0) {pad = [0, 0, 0, 0], stride = [1, 1], dilation = [1, 1], acc_type = i32}
output %y",
    remedy: "make it a constant",
    check: Check::Op(&[Conv2d, Conv3d, DepthwiseConv2d, TransposeConv2d, Mul, Table], check),
};

fn check(op: OpView<'_>, cx: &Context<'_>) -> Verdict {
    let parameters: &[(usize, &str)] = match op.kind {
        Mul => &[(2, "shift")],
        // The NPU loads an int8 table as it stands, from anywhere.
        Table if op.input(0).dtype == DType::I8 => &[],
        Table => &[(1, "table")],
        _ => &[(1, "weight"), (2, "bias")],
    };
    for &(operand, name) in parameters {
        let value = op.inputs[operand];
        if !cx.with_graph(|graph| graph.is_known(value)) {
            let label = match cx.block[value].is_constant() {
                true => "this is also an output, so Vela computes it at run time",
                false => "not known until run time",
            };
            let message = format!("the NPU needs a constant `{name}` for {}", op.kind.spec_name());
            return Err(Problem::new(message).operand(operand).label(label));
        }
    }
    Ok(())
}
