//! Models that cost what the user's would after a change. Their results mean nothing.

use crate::ir::{
    Attr, Block, DType, Model, Op, OpId, OpKind, OpView, Site, Value, ValueId, Wiring, data,
};

pub(super) fn is_convolution(op: OpView<'_>) -> bool {
    use OpKind::*;
    matches!(op.kind, Conv2d | Conv3d | DepthwiseConv2d | TransposeConv2d)
}

/// With every dimension of `from` cut to `to`. `None` if that number also measures something
/// other than channels, as far as can be told.
pub(super) fn with_channels<'m>(model: &Model<'m>, from: i32, to: i32) -> Option<Model<'m>> {
    let main = model.main()?;
    let pixels = main.op_ids().map(|id| main.view(id)).filter(|&op| is_convolution(op));
    let pixels = pixels
        .flat_map(|op| [op.input(0), op.output()])
        .filter_map(|image| image.dims.split_last());
    let inputs = main.inputs.iter().map(|&id| &main[id].dims[..]);
    if pixels.map(|(_, outer)| outer).chain(inputs).any(|dims| dims.contains(&from)) {
        return None;
    }
    let mut variant = model.clone();
    let blocks = variant.regions.iter_mut().flat_map(|region| &mut region.blocks);
    for value in blocks.flat_map(|block| &mut block.values) {
        if value.dtype == DType::Shape {
            let cut = value
                .ints()
                .map(|extent| if extent == i64::from(from) { to.into() } else { extent });
            value.data = data::pack(DType::Shape, cut).into();
        } else {
            // A constant keeps its data, of which too much does no harm.
            value.dims.iter_mut().filter(|extent| **extent == from).for_each(|extent| *extent = to);
        }
    }
    Some(variant)
}

/// With a RESHAPE, which costs nothing, in place of the TRANSPOSE at `site`.
pub(super) fn without_transpose<'m>(model: &Model<'m>, site: Site) -> Model<'m> {
    let mut variant = model.clone();
    let block = &mut variant[site.block];
    let old = block[site.op].clone();
    let extents: Vec<_> = block[old.outputs[0]].dims.iter().map(|&extent| extent.into()).collect();
    let name = format!("{} without its transposition", block[old.outputs[0]].name);
    let shape = block.add_value(Value::shape(name, &extents));
    block[site.op] =
        Op::new(OpKind::Reshape, Attr::Empty {}, &[old.inputs[0], shape], &old.outputs);
    block.ops.insert(0, Op::new(OpKind::ConstShape, Attr::Empty {}, &[], &[shape]));
    block.ops.iter_mut().for_each(|op| op.origin = None);
    variant
}

/// The port that only the TRANSPOSE `id` reads or writes, directly or through operators that
/// take each element on its own, and whether it is an input.
pub(super) fn port_of(block: &Block<'_>, wiring: &Wiring, id: OpId) -> Option<(ValueId, bool)> {
    let sole_operand = |op: OpView<'_>| {
        use OpKind::*;
        let is_elementwise = matches!(
            op.kind,
            Cast | Rescale
                | Clamp
                | Table
                | Identity
                | Add
                | Sub
                | Mul
                | Floor
                | Ceil
                | Maximum
                | Minimum
        );
        let mut computed = op.inputs.iter().filter(|&&value| !block[value].is_constant());
        computed.next().filter(|_| is_elementwise && computed.next().is_none()).copied()
    };
    let sole_reader = |value: ValueId| match wiring.consumers(value) {
        &[reader] if !wiring.is_output(value) => Some(reader),
        _ => None,
    };
    let back = |&value: &ValueId| sole_operand(block.view(wiring.producer(value)?));
    let forward = |&value: &ValueId| {
        let reader = block.view(sole_reader(value)?);
        sole_operand(reader).and(reader.outputs.first().copied())
    };
    let sources = std::iter::successors(block[id].inputs.first().copied(), back);
    let input = (sources.take_while(|&value| sole_reader(value).is_some()))
        .find(|value| block.inputs.contains(value));
    let output = std::iter::successors(block[id].outputs.first().copied(), forward)
        .find(|&value| wiring.is_output(value) && wiring.consumers(value).is_empty());
    input.map(|port| (port, true)).or(output.map(|port| (port, false)))
}
