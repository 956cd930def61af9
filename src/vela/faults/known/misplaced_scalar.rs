use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Symptom};
use crate::faults::workaround::in_shape;
use crate::fusion::Fusion;
use crate::ir::OpKind::*;
use crate::ir::OpView;
use crate::target;

pub(super) const FAULT: Fault = Fault {
    code: "U119",
    name: "misplaced-scalar",
    summary: "A single element is the first operand of an operator with five or six axes.",
    explanation: "Only the NPU's second input can be broadcast, so Vela has to exchange such \
        operands. After flattening the larger one to four axes it no longer does. The command \
        stream then reads a whole tensor from where the one element is.",
    cause: "`ReshapeElementwise` in `scheduler_decompose.cpp`",
    scope: Scope::Always,
    example: "\
%y: i32[2,2,2,3,2] = sub i32[1,1,1,1,1](5), %x: i32[2,2,2,3,2]
output %y",
    remedy: "RESHAPE both operands to at most four axes",
    detector: Detector::Op(
        &[Add, Sub, Mul, Maximum, Minimum, ArithmeticRightShift, LogicalLeftShift],
        detect,
    ),
};

fn detect(op: OpView<'_>, _: &Fusion<'_>) -> Option<Symptom> {
    if !target::misplaces_scalar(op) {
        return None;
    }
    let (leading, image) = op.output().dims.split_at(op.output().rank() - 3);
    let four_axes = [&[leading.iter().product()], image].concat();
    let cure = Cure::respell(move |editor, op| in_shape(editor, op, &four_axes));
    let message = format!("Vela does not broadcast this operand of {}", op.kind.spec_name());
    let label = format!("one element with {} axes, and the limit is 4", op.input(0).rank());
    Some(Symptom::new(message, Place::Operand(0), label, cure))
}
