//! Operators that put the same elements in another order.

use itertools::Itertools;

use super::layout::{product, resolve_axis};
use super::prelude::*;

pub(in crate::front::tflite) fn transpose(graph: &mut Graph<'_>) -> Result<ValueId> {
    let input = graph.operand(0)?;
    let rank = input.dims.len();
    let perms = graph.sizes(1)?.into_iter().map(|axis| Ok(resolve_axis(axis, rank)? as i32));
    let perms = perms.collect::<Result<Vec<_>>>()?;
    ensure!(perms.len() == rank && perms.iter().all_unique(), "the axes are no permutation");
    Ok(graph.permuted(input.value, &perms))
}

pub(in crate::front::tflite) fn reverse(graph: &mut Graph<'_>) -> Result<ValueId> {
    let input = graph.operand(0)?;
    graph.shape_operand(1)?.into_iter().try_fold(input.value, |value, axis| {
        let axis = resolve_axis(axis, input.dims.len())?;
        Ok(if input.dims[axis] > 1 { graph.reverse(value, axis) } else { value })
    })
}

/// Reads `value` as `split`, permutes that, and gives the result the shape `merged`.
fn regroup(
    graph: &mut Graph<'_>,
    value: ValueId,
    split: &[i32],
    perms: &[i32],
    merged: &[i32],
) -> Result<ValueId> {
    let dims = graph.dims(value);
    ensure!(product(split) == product(&dims), "the blocks do not divide {dims:?}");
    let split = graph.shaped(value, split);
    let permuted = graph.permuted(split, perms);
    Ok(graph.shaped(permuted, merged))
}

fn checked_block(size: i32) -> Result<i32> {
    ensure!((1..1 << 15).contains(&size), "a block has the size {size}");
    Ok(size)
}

pub(in crate::front::tflite) fn space_to_depth(graph: &mut Graph<'_>) -> Result<ValueId> {
    let block = checked_block(
        required(graph.operator().builtin_options_as_space_to_depth_options())?.block_size(),
    )?;
    let (input, [batch, height, width, depth]) = graph.ranked(0)?;
    let (height, width, row) = (height / block, width / block, product(&[block, depth]));
    let merged = [batch, height, width, product(&[block, row])];
    regroup(graph, input.value, &[batch * height, block, width, row], &[0, 2, 1, 3], &merged)
}

pub(in crate::front::tflite) fn depth_to_space(graph: &mut Graph<'_>) -> Result<ValueId> {
    let block = checked_block(
        required(graph.operator().builtin_options_as_depth_to_space_options())?.block_size(),
    )?;
    let (input, [batch, height, width, depth]) = graph.ranked(0)?;
    let depth = depth / (block * block);
    let merged = [batch, product(&[height, block]), product(&[width, block]), depth];
    regroup(
        graph,
        input.value,
        &[batch * height, width, block, block * depth],
        &[0, 2, 1, 3],
        &merged,
    )
}

/// An input of one spatial axis is taken as an image one wide.
struct Blocks {
    image: ValueId,
    dims: [i32; 4],
    block: [i32; 2],
    /// The padding or the crops, of all four axes.
    border: [[i32; 2]; 4],
    has_width: bool,
}

impl Blocks {
    fn of(graph: &mut Graph<'_>) -> Result<Self> {
        let (input, block) = (graph.operand(0)?, graph.sizes(1)?);
        let border = graph.padding_operand(2, block.len())?;
        let (dims, block, width_border) = match (&input.dims[..], &block[..]) {
            (&[batch, height, depth], &[down]) => ([batch, height, 1, depth], [down, 1], [0, 0]),
            (&[batch, height, width, depth], &[down, across]) => {
                ([batch, height, width, depth], [down, across], border[1])
            }
            _ => return Err(malformed("the block does not suit the input")),
        };
        Ok(Self {
            image: graph.shaped(input.value, &dims),
            dims,
            block: [checked_block(block[0])?, checked_block(block[1])?],
            border: [[0, 0], border[0], width_border, [0, 0]],
            has_width: input.dims.len() == 4,
        })
    }

    fn in_own_rank(&self, graph: &mut Graph<'_>, image: ValueId) -> ValueId {
        match graph.dims(image)[..] {
            [batch, height, _, depth] if !self.has_width => {
                graph.shaped(image, &[batch, height, depth])
            }
            _ => image,
        }
    }
}

pub(in crate::front::tflite) fn space_to_batch(graph: &mut Graph<'_>) -> Result<ValueId> {
    let blocks @ Blocks { dims: [batch, .., depth], block: [down, across], .. } =
        Blocks::of(graph)?;
    let padded = graph.padded(blocks.image, &blocks.border, graph.result()?.zero_point);
    graph.settle()?;
    let dims = graph.dims(padded);
    let (height, width) = (dims[1] / down, dims[2] / across);
    let merged = [product(&[down, across, batch]), height, width, depth];
    let split = [batch * height, down, width, across, depth];
    let moved = regroup(graph, padded, &split, &[1, 3, 0, 2, 4], &merged)?;
    Ok(blocks.in_own_rank(graph, moved))
}

pub(in crate::front::tflite) fn batch_to_space(graph: &mut Graph<'_>) -> Result<ValueId> {
    let blocks @ Blocks { dims: [batch, height, width, depth], block: [down, across], .. } =
        Blocks::of(graph)?;
    let batch = batch / (down * across);
    let mut size = [batch, product(&[height, down]), product(&[width, across]), depth];
    let split = [down, across, batch * height, width, depth];
    let moved = regroup(graph, blocks.image, &split, &[2, 0, 3, 1, 4], &size)?;
    size.iter_mut().zip(blocks.border).for_each(|(size, [before, after])| *size -= before + after);
    let cropped = graph.sliced(moved, &blocks.border.map(|[before, _]| before), &size);
    Ok(blocks.in_own_rank(graph, cropped))
}
