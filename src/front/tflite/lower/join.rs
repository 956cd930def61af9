//! Operators that put tensors side by side, or a border around one.

use super::layout::{resolve_axis, same_type};
use super::prelude::*;
use crate::tflite::wire::MirrorPadMode;

pub(in crate::front::tflite) fn concatenation(graph: &mut Graph<'_>) -> Result<ValueId> {
    let options = required(graph.operator().builtin_options_as_concatenation_options())?;
    if options.fused_activation_function() != Activation::NONE {
        return Err(unsupported("a fused activation here"));
    }
    let result = graph.result()?;
    let mut parts = Vec::new();
    for place in 0..graph.operand_count() {
        let is_computed = graph.scope.values.contains_key(&graph.operand_index(place)?);
        let is_empty = graph.scope.empty.contains(&graph.operand_index(place)?);
        if !is_empty && (is_computed || graph.operand_tensor(place)?.count() > 0) {
            let mut part = graph.operand(place)?;
            if part.is_unsigned() && part.encoding != result {
                part.value = graph.table(part.value, requantized(part.encoding, result));
            }
            // Scalars are joined as vectors.
            if part.dims.is_empty() {
                part.dims.push(1);
            }
            parts.push(part);
        }
    }
    join(graph, &parts, options.axis())
}

/// Only the uint8 kernel heeds the scales, and it computes in floats.
fn requantized(from: Encoding, to: Encoding) -> impl Iterator<Item = i64> {
    let scale = from.scale * (1.0 / to.scale);
    let bias = -(from.zero_point + 128) as f32 * scale;
    let level = move |bits: u8| (f32::from(bits) * scale + bias).round() as i64;
    (0..=255).map(move |bits| level(bits).saturating_add(to.zero_point).clamp(-128, 127))
}

pub(in crate::front::tflite) fn pack(graph: &mut Graph<'_>) -> Result<ValueId> {
    let options = required(graph.operator().builtin_options_as_pack_options())?;
    restates(Some(options.values_count() as usize), graph.operand_count())?;
    let axis = options.axis();
    let mut parts = graph.operands()?;
    for part in &mut parts {
        part.dims.insert(resolve_axis(axis, part.dims.len() + 1)?, 1);
    }
    join(graph, &parts, axis)
}

/// Joins `parts`, each reshaped to its `dims`.
fn join(graph: &mut Graph<'_>, parts: &[Operand], axis: i32) -> Result<ValueId> {
    let first = parts.first().ok_or_else(|| malformed("there is nothing to join"))?;
    let axis = resolve_axis(axis, first.dims.len())?;
    let mut values = Vec::new();
    for part in parts {
        same_type(first, part)?;
        let agrees = |other: usize| other == axis || part.dims[other] == first.dims[other];
        let suits = part.dims.len() == first.dims.len() && (0..part.dims.len()).all(agrees);
        ensure!(suits, "{:?} cannot be joined to {:?}", part.dims, first.dims);
        values.push(graph.shaped(part.value, &part.dims));
    }
    Ok(graph.joined(&values, axis))
}

impl Graph<'_> {
    /// An operand with an amount before and after each of `axes` axes.
    pub(super) fn padding_operand(&mut self, place: usize, axes: usize) -> Result<Vec<[i32; 2]>> {
        let amounts = self.sizes(place)?;
        let suits =
            amounts.len() == 2 * axes && amounts.iter().all(|amount| (0..1 << 30).contains(amount));
        ensure!(suits, "the padding does not suit the input");
        Ok(amounts.as_chunks().0.to_vec())
    }
}

pub(in crate::front::tflite) fn pad(graph: &mut Graph<'_>) -> Result<ValueId> {
    let input = graph.operand(0)?;
    let padding = graph.padding_operand(1, input.dims.len())?;
    if !graph.has_operand(2) {
        return Ok(graph.padded(input.value, &padding, graph.result()?.zero_point));
    }
    let fill = graph.operand(2)?;
    same_type(&input, &fill)?;
    if fill.is_narrow() && fill.encoding != graph.result()? {
        return Err(unsupported("padding with another scale or zero point than the result's"));
    }
    let fill = graph.known(fill.value).and_then(|constant| constant.int(0));
    let fill = fill.ok_or_else(|| unsupported("computing the padding's value at run time"))?;
    Ok(graph.padded(input.value, &padding, fill))
}

pub(in crate::front::tflite) fn mirror_pad(graph: &mut Graph<'_>) -> Result<ValueId> {
    let mode = required(graph.operator().builtin_options_as_mirror_pad_options())?.mode();
    let skipped = match mode {
        MirrorPadMode::REFLECT => 1,
        MirrorPadMode::SYMMETRIC => 0,
        other => return Err(unsupported(format!("the mode {other:?}"))),
    };
    let Operand { mut value, dims, .. } = graph.operand(0)?;
    for (axis, [before, after]) in graph.padding_operand(1, dims.len())?.into_iter().enumerate() {
        let room = dims[axis] - skipped;
        ensure!(before.max(after) <= room, "the padding is wider than the input");
        let [head, tail] = [(skipped, before), (room - after, after)].map(|(first, count)| {
            let edge = (count > 0).then(|| graph.part(value, axis, first, count))?;
            Some(if count > 1 { graph.reverse(edge, axis) } else { edge })
        });
        let parts: Vec<_> = [head, Some(value), tail].into_iter().flatten().collect();
        value = graph.joined(&parts, axis);
    }
    Ok(value)
}
