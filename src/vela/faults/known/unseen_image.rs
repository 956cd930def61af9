use crate::edit::{Build, Editor};
use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Subject, Symptom};
use crate::fusion::Fusion;
use crate::ir::OpKind::*;
use crate::ir::{DType, HashMap, OpId, OpKind, OpView, ValueId};
use crate::target::{is_erased, npu_operations};

pub(super) const FAULT: Fault = Fault {
    code: "U141",
    name: "unseen-image",
    summary: "Weights can be copied over the second image of a batch of two while it is being read.",
    explanation: "Vela computes a batch image by image, and waits wherever a copy and an operation \
        touch the same bytes. For the second of two images it takes the range of bytes to be \
        empty. If a convolution follows closely, the copy of its weights to SRAM can then start \
        over that image without a wait. Whether it does depends on where Vela places the weights, \
        and so on its flags.",
    cause: "`ToMemoryAccess` in `ethos_u55_register_cs_generator.cpp` leaves the batch of the last \
        element as it is",
    scope: Scope::Always,
    example: "\
%a: i32[2,8,8,32] = conv2d %x: i8[2,8,8,16], i8[32,1,1,16](1, -2, 3, 7, -5, 11, 90, ...), i32(0), i8(0), i8(0)
%q: i8[2,8,8,32] = rescale %a, i32(1073741824), i8(36), i32(0), i8(0)
%p: i8[2,4,4,32] = max_pool2d %q {kernel = [2, 2], stride = [2, 2]}
%b: i32[2,4,4,64] = conv2d %p, i8[64,3,3,32](4, -2, 3, 17, -5, -31, 9, 1, 55, 2, -77, ...), i32(0), i8(0), i8(0) {pad = [1, 1, 1, 1]}
%y: i8[2,4,4,64] = rescale %b, i32(1073741824), i8(39), i32(0), i8(0)
output %y",
    remedy: "stack the two images into one, and apply the operator to a SLICE for each",
    detector: Detector::Graph(detect),
};

/// Two operations are in flight, and weights are copied up to one operation ahead.
const REACH: u64 = 3;
const WITH_WEIGHTS: &[OpKind] = &[Conv2d, Conv3d, DepthwiseConv2d, TransposeConv2d];

fn detect(vela: &Fusion<'_>) -> Vec<(Subject, Symptom)> {
    if !vela.wiring.has_any(WITH_WEIGHTS) || !vela.ops().any(|(_, op)| goes_by_image(op)) {
        return Vec::new();
    }
    let mut order = vela.schedule();
    order.retain(|&(_, op)| !op.inputs.is_empty() && !may_vanish(op, vela));
    let reads =
        order.iter().flat_map(|&(id, op)| op.op.inputs.iter().map(move |&input| (input, id)));
    let last_readers: HashMap<ValueId, OpId> = reads.collect();
    let mut found = Vec::new();
    for (position, &(id, op)) in order.iter().enumerate().filter(|(_, it)| goes_by_image(it.1)) {
        let is_freed = |&input: &ValueId| {
            is_pair(input, vela) && last_readers[&input] == id && !vela.is_output(input)
        };
        let mut started = 0;
        let mut soon = order[position + 1..].iter().take_while(|&&(_, next)| {
            let is_near = started < REACH;
            started += npu_operations(next).clamp(1, REACH);
            is_near
        });
        if op.inputs.iter().take(tensor_operands(op)).any(is_freed)
            && soon.any(|&(_, next)| WITH_WEIGHTS.contains(&next.kind))
        {
            let message =
                format!("Vela may overwrite what this {} is reading", op.kind.spec_name());
            let label = "a batch of two, shortly before a convolution";
            found.push((
                Subject::Op(id),
                Symptom::new(message, Place::Operand(0), label, cure(id, vela)),
            ));
        }
    }
    found
}

fn tensor_operands(op: OpView<'_>) -> usize {
    if op.attr.stride().is_empty() { 2 } else { 1 }
}

fn is_pair(value: ValueId, vela: &Fusion<'_>) -> bool {
    vela.block[value].dims[0] == 2 && vela.constant(value).is_none()
}

/// Whether `op` takes the two images of a batch one after the other.
fn goes_by_image(op: OpView<'_>) -> bool {
    let is_alike_for_both = matches!(
        op.kind,
        AvgPool2d
            | MaxPool2d
            | Conv2d
            | DepthwiseConv2d
            | TransposeConv2d
            | Add
            | Sub
            | Mul
            | Maximum
            | Minimum
            | ArithmeticRightShift
            | LogicalLeftShift
    );
    is_alike_for_both && matches!(op.output().dims[..], [2, _, _, _]) && npu_operations(op) > 1
}

/// Whether `op` can be done by a neighbour, and so put no distance between two others.
fn may_vanish<'g>(op: OpView<'g>, vela: &Fusion<'g>) -> bool {
    is_erased(op)
        || matches!(op.kind, Clamp | Concat | Pad | Slice | Table)
        || op.kind == Rescale && (vela.host_before(op).is_some() || vela.fuses_forward(op))
}

/// What Vela merges into the operator goes with it, so that this costs no further pass.
fn cure(id: OpId, vela: &Fusion<'_>) -> Cure {
    let merges =
        |next: OpView<'_>| matches!(next.kind, Clamp | Table) || vela.host_before(next).is_some();
    let next = |&id: &OpId| {
        let (next, value) = vela.follower(vela.block.view(id))?;
        let is_direct = value == vela.block[id].outputs[0] && next.inputs[0] == value;
        vela.wiring.producer(*next.outputs.first()?).filter(|_| is_direct && merges(next))
    };
    let chain: Vec<OpId> = std::iter::successors(Some(id), next).take(4).collect();
    let last = chain[chain.len() - 1];
    if vela.block.view(last).output().dtype == DType::I48 {
        return Cure::None("images of int48 cannot be joined");
    }
    let op = vela.block.view(id);
    let widening = |operand: usize| {
        let input = op.inputs[operand];
        vela.wiring.producer(input).filter(|&it| vela.fuses_forward(vela.block.view(it)))
    };
    let widenings: Vec<_> = (0..tensor_operands(op)).map(widening).collect();
    Cure::respell(move |editor, op| {
        editor.at(last);
        let images = [0, 1].map(|index| {
            let mut operands = editor.operands(op).to_vec();
            for (operand, widening) in operands.iter_mut().zip(&widenings) {
                *operand = match *widening {
                    Some(rescale) => {
                        let narrow = image(editor, editor.operands(rescale)[0], index);
                        editor.repeat(rescale, |op| op.inputs[0] = narrow)
                    }
                    None => image(editor, *operand, index),
                };
            }
            let first = editor.repeat(op, |op| op.inputs = operands.into());
            chain[1..]
                .iter()
                .fold(first, |value, &next| editor.repeat(next, |op| op.inputs[0] = value))
        });
        let stacked = editor.concat(&images, 1);
        let dims = editor.dims(editor.results(last)[0]);
        let result = editor.reshape(stacked, &dims);
        editor.replace_result(last, result);
    })
}

/// An image of `value`, as rows of one that is twice as high. A SLICE of the batch would be unseen too.
fn image(editor: &mut Editor<'_>, value: ValueId, index: i32) -> ValueId {
    let [2, height, width, depth] = editor.dims(value)[..] else { return value };
    let stacked = editor.reshape(value, &[1, 2 * height, width, depth]);
    editor.slice(stacked, &[0, index * height, 0, 0], &[1, height, width, depth])
}
