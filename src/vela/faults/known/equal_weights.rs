use crate::edit::{Build, Editor};
use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Subject, Symptom};
use crate::fusion::Fusion;
use crate::ir::{Attr, DType, HashMap, HashSet, OpId, OpKind, OpView, Value, ValueId};
use crate::scaling::{Scaling, in_lowest_terms};
use crate::spec::typed;
use crate::target::window;
use itertools::Itertools;

pub(super) const FAULT: Fault = Fault {
    code: "U122",
    name: "equal-weights",
    summary: "Two convolutions with equal weights get the same bias.",
    explanation: "Vela encodes a convolution's weights, bias and scales together, and keeps the \
        result for the next convolution whose weights have the same bytes. It compares the \
        scales, but neither the bias nor the weights' zero point. Tied weights meet this, and so \
        do separate constants that happen to be equal.",
    cause: "`EncodeWeightAndScaleTensor` in `scheduler.cpp`",
    scope: Scope::Always,
    example: "\
%a: i32[1,2,2,2] = conv2d %x: i8[1,2,2,2], i8[2,1,1,2](1, -2, 3, 4), i32[2](10, 20), i8(0), i8(0)
%b: i32[1,2,2,2] = conv2d %x, i8[2,1,1,2](1, -2, 3, 4), i32[2](-30, 7), i8(0), i8(0)
output %a, %b",
    remedy: "make the weights differ: add the same number to them and to their zero point, or add \
        a channel",
    detector: Detector::Graph(detect),
};

/// A convolution, as far as the cache is concerned.
struct Encoded<'g> {
    id: OpId,
    op: OpView<'g>,
    weights: &'g Value<'g>,
    /// The fused RESCALE, if it scales.
    rescale: Option<OpId>,
    zero_point: i64,
}

/// How to make a convolution's weights differ from all others.
#[derive(Clone, Copy)]
enum Disguise {
    /// Add this to each weight and to the zero point, which costs nothing.
    Offset(i64),
    /// Add a channel whose weights spell this number, and cut it off after the RESCALE.
    Channel(usize),
}

fn detect(vela: &Fusion<'_>) -> Vec<(Subject, Symptom)> {
    // Weights are large, so only those that start alike are compared in full.
    let mut alike: HashMap<_, Vec<Encoded<'_>>> = HashMap::default();
    let convs = vela.ops_of(&[OpKind::Conv2d, OpKind::Conv3d, OpKind::DepthwiseConv2d]);
    for conv in convs.filter_map(|(id, op)| encoded(id, op, vela)) {
        let start = &bytes(conv.weights)[..bytes(conv.weights).len().min(64)];
        let dims = &conv.op.input(1).dims;
        let is_depthwise = conv.op.kind == OpKind::DepthwiseConv2d;
        alike
            .entry((is_depthwise, dims[0], &dims[dims.len() - 3..], start))
            .or_default()
            .push(conv);
    }
    let mut found = Vec::new();
    for convs in alike.into_values().filter(|convs| convs.len() > 1) {
        for equal in convs.into_iter().into_group_map_by(|conv| bytes(conv.weights)).into_values() {
            found.extend(clashes(&equal, vela));
        }
    }
    found.sort_by_key(|&(id, _)| id);
    found.into_iter().map(|(id, symptom)| (Subject::Op(id), symptom)).collect()
}

/// The other convolutions get new tensors for their weights, which the cache does not confuse.
fn encoded<'g>(id: OpId, op: OpView<'g>, vela: &Fusion<'g>) -> Option<Encoded<'g>> {
    let conv = typed::Convolution::of(op)?;
    let is_cached = !window::has_planes(op);
    vela.constant(conv.bias.id).filter(|_| is_cached && !conv.weight.dtype.is_float())?;
    let rescale = vela.guest(op).and_then(|rescale| vela.wiring.producer(rescale.outputs[0]));
    Some(Encoded {
        id,
        op,
        weights: vela.constant(conv.weight.id)?,
        rescale,
        zero_point: conv.weight_zp.scalar(),
    })
}

fn bytes<'g>(weights: &'g Value<'_>) -> &'g [u8] {
    weights.data.get(..weights.byte_len().unwrap_or(0) as usize).unwrap_or(&weights.data)
}

/// The convolutions that could get the encoding of an earlier one, though they need their own.
/// Those that agree in all get the same disguise, and so go on sharing their flash.
fn clashes<'g>(equal: &[Encoded<'g>], vela: &Fusion<'g>) -> Vec<(OpId, Symptom)> {
    let mut first_bias = HashMap::default();
    let mut disguises = HashMap::default();
    let mut unused = all_disguises(&equal[0], equal);
    let mut found = Vec::new();
    for conv in equal {
        let bias: Vec<i64> =
            vela.constant(conv.op.inputs[2]).iter().flat_map(|bias| bias.ints()).collect();
        let (place, label) = if conv.zero_point != equal[0].zero_point {
            (4, "an earlier convolution has the same weights, and another zero point")
        } else if *first_bias.entry(scales(conv, vela)).or_insert_with(|| bias.clone()) != bias {
            (2, "an earlier convolution has the same weights and scales, and another bias")
        } else {
            continue;
        };
        let disguise = *disguises.entry((conv.zero_point, bias)).or_insert_with(|| unused.next());
        let (weights, rescale) = (conv.weights.ints().collect_vec(), conv.rescale);
        let cure = Cure::respell(move |editor, op| match disguise {
            Some(Disguise::Offset(offset)) => add_offset(editor, op, &weights, offset),
            Some(Disguise::Channel(number)) => add_channel(editor, op, &weights, rescale, number),
            None => {}
        });
        let message = format!("Vela confuses this {} with another", conv.op.kind.spec_name());
        found.push((conv.id, Symptom::new(message, Place::Operand(place), label, cure)));
    }
    found
}

/// What the NPU scales the sums by: the first of the fused RESCALEs that is not by 1.
fn scales<'g>(conv: &Encoded<'g>, vela: &Fusion<'g>) -> Vec<(i64, i64)> {
    let fused = std::iter::successors(vela.guest(conv.op), |&op| vela.guest(op));
    let mut scaling =
        fused.filter(|&op| Scaling::of(op).is_some_and(|scaling| !scaling.is_by_one()));
    let Some(rescale) = scaling.next().and_then(typed::Rescale::of) else { return vec![(1, 0)] };
    rescale.scales().map(|scale| in_lowest_terms(scale, rescale.rounding())).collect()
}

/// The cheapest first. Only int8 weights have a zero point.
fn all_disguises(
    first: &Encoded<'_>,
    equal: &[Encoded<'_>],
) -> impl Iterator<Item = Disguise> + use<> {
    let zero_points: HashSet<i64> = equal.iter().map(|conv| conv.zero_point).collect();
    let moved = (equal.len() > 1 && first.weights.dtype == DType::I8)
        .then(|| first.weights.ints().chain(zero_points));
    let (least, greatest) =
        moved.into_iter().flatten().minmax().into_option().unwrap_or((-128, 127));
    let offsets = (-128 - least..=127 - greatest).filter(|&offset| offset != 0);
    offsets.map(Disguise::Offset).chain((0..).map(Disguise::Channel))
}

fn add_offset(editor: &mut Editor<'_>, conv: OpId, weights: &[i64], offset: i64) {
    let zero_point = editor.block().view(conv).input(4).int(0).unwrap_or(0);
    let dims = editor.dims(editor.operands(conv)[1]);
    let weights = editor.constant(DType::I8, &dims, weights.iter().map(|weight| weight + offset));
    let zero_point = editor.constant(DType::I8, &[1], [zero_point + offset]);
    editor.set_operand(conv, 1, weights);
    editor.set_operand(conv, 4, zero_point);
}

fn add_channel(
    editor: &mut Editor<'_>,
    conv: OpId,
    weights: &[i64],
    rescale: Option<OpId>,
    number: usize,
) {
    let mut operands = editor.operands(conv).to_vec();
    let (mut dims, shape) = (editor.dims(operands[1]), editor.dims(editor.results(conv)[0]));
    // Digits of 3 bits fit int4 weights too.
    let mut digits =
        std::iter::successors(Some(number as i64), |rest| Some(rest >> 3)).map(|rest| rest & 7);
    let mut grown = Vec::new();
    let is_depthwise = editor.kind(conv) == OpKind::DepthwiseConv2d;
    let axis = if is_depthwise { 2 + usize::from(dims[3] > 1) } else { 0 };
    let channel: usize = dims[axis + 1..].iter().product::<i32>() as usize;
    for run in weights.chunks(channel * dims[axis] as usize) {
        grown.extend(run.iter().copied().chain(digits.by_ref().take(channel)));
    }
    dims[axis] += 1;
    if axis == 2 {
        operands[0] = editor.pad(operands[0], &[[0, 0], [0, 0], [0, 0], [0, 1]], 0);
    }
    let channels = shape[shape.len() - 1];
    operands[1] = editor.constant(editor.dtype(operands[1]), &dims, grown);
    operands[2] = with_extra_channel(editor, operands[2], channels);
    let mut result = editor.repeat(conv, |op| op.inputs = operands.into());
    // Beyond a RESHAPE the channels may be others, and the sums are then stored.
    let rescale =
        rescale.filter(|&op| editor.dims(editor.operands(op)[0]).last() == Some(&channels));
    if let Some(rescale) = rescale {
        let mut operands = editor.operands(rescale).to_vec();
        operands[0] = result;
        let is_per_channel =
            matches!(editor.block()[rescale].attr, Attr::Rescale { per_channel: true, .. });
        for operand in operands[1..3].iter_mut().filter(|_| is_per_channel) {
            *operand = with_extra_channel(editor, *operand, channels);
        }
        result = editor.repeat(rescale, |op| op.inputs = operands.into());
    }
    let last = rescale.unwrap_or(conv);
    result = editor.slice(result, &vec![0; shape.len()], &shape);
    result = editor.reshape(result, &editor.dims(editor.results(last)[0]));
    editor.replace_result(last, result);
}

/// A constant for each of `channels`, or one for all, with its last element once more.
fn with_extra_channel(editor: &mut Editor<'_>, mut list: ValueId, channels: i32) -> ValueId {
    while let Some(op) = editor.producer(list).filter(|&op| !editor.operands(op).is_empty()) {
        list = editor.operands(op)[0];
    }
    let elements = editor.block()[list].ints().collect_vec();
    let all = (0..=channels as usize).map(|channel| elements[channel.min(elements.len() - 1)]);
    editor.constant(editor.dtype(list), &[channels + 1], all)
}
