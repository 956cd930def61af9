//! RFFT2D, and the operators that make real numbers of its result.

use super::layout::product;
use super::prelude::*;
use super::steps::bits;

pub(in crate::front::tflite) fn rfft2d(graph: &mut Graph<'_>) -> Result<ValueId> {
    let (input, lengths) = (graph.operand(0)?, graph.sizes(1)?);
    let (Some((batch, &[rows, columns])), &[height @ 1..=0x4000, width @ 1..=0x4000]) =
        (input.dims.split_last_chunk(), &lengths[..])
    else {
        return Err(unsupported(format!("a transform of {lengths:?} points of {:?}", input.dims)));
    };
    ensure!(height.count_ones() + width.count_ones() == 2, "a length is no power of two");
    let kept = [product(batch), rows.min(height), columns.min(width)];
    let signal = graph.shaped(input.value, &[kept[0], rows, columns]);
    let signal = graph.sliced(signal, &[0; 3], &kept);
    let signal = graph.padded(signal, &[[0, 0], [0, height - kept[1]], [0, width - kept[2]]], 0);
    graph.settle()?;
    let dims = [batch, &[height, width / 2 + 1]].concat();
    let [real, imaginary] = graph.scope.editor.rfft2d(signal).map(|part| graph.shaped(part, &dims));
    ensure!(graph.result()?.stored == TensorType::COMPLEX64, "the result is not complex");
    graph.scope.seconds.extend(graph.operator().outputs().into_iter().flatten().zip([imaginary]));
    Ok(real)
}

pub(in crate::front::tflite) fn real(graph: &mut Graph<'_>) -> Result<ValueId> {
    Ok(graph.operand(0)?.value)
}

pub(in crate::front::tflite) fn imaginary(graph: &mut Graph<'_>) -> Result<ValueId> {
    let second = graph.scope.seconds.get(&graph.operand_index(0)?).copied();
    second.ok_or_else(|| unsupported("a complex number that is not computed"))
}

pub(in crate::front::tflite) fn magnitude(graph: &mut Graph<'_>) -> Result<ValueId> {
    let [real, imaginary] = [real(graph)?, imaginary(graph)?].map(|part| graph.mul(part, part, 0));
    let sum = graph.add(real, imaginary);
    let half = graph.scalar_like(sum, bits(0.5));
    Ok(graph.pow(sum, half))
}
