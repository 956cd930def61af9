//! Operators that read or write at indices which may be computed.

use itertools::Itertools;

use super::layout::{product, resolve_axis, same_type};
use super::prelude::*;

fn indices_operand(graph: &mut Graph<'_>, place: usize) -> Result<Operand> {
    let indices = graph.operand(place)?;
    ensure!(matches!(indices.dtype, I16 | I32), "the indices have the type {:?}", indices.stored);
    Ok(Operand { value: graph.widened(indices.value), ..indices })
}

impl Graph<'_> {
    /// Takes `[batch, count]` indices along the third axis of `[batch, outer, places, inner]`.
    pub(super) fn pick(&mut self, value: ValueId, dims: [i32; 4], indices: ValueId) -> ValueId {
        let ([batch, outer, places, inner], swap) = (dims, [0, 2, 1, 3]);
        let count = product(&self.dims(indices)) / batch;
        let indices = self.shaped(indices, &[batch, count]);
        let value = self.shaped(value, &dims);
        let value = self.permuted(value, &swap);
        let rows = self.shaped(value, &[batch, places, product(&[outer, inner])]);
        let picked = self.gather(rows, indices);
        let picked = self.shaped(picked, &[batch, count, outer, inner]);
        self.permuted(picked, &swap)
    }

    /// The elements at these places of `axis`.
    pub(super) fn take(
        &mut self,
        value: ValueId,
        axis: usize,
        places: impl ExactSizeIterator<Item = i32>,
    ) -> ValueId {
        let (mut dims, count) = (self.dims(value), places.len() as i32);
        let Some((before, [size, after @ ..])) = dims.split_at_checked(axis) else { return value };
        let places = self.constant(I32, &[count], places.map(i64::from));
        let picked = self.pick(value, [1, product(before), *size, product(after)], places);
        dims[axis] = count;
        self.shaped(picked, &dims)
    }
}

pub(in crate::front::tflite) fn gather(graph: &mut Graph<'_>) -> Result<ValueId> {
    let options = graph.operator().builtin_options_as_gather_options();
    let (input, indices) = (graph.operand(0)?, indices_operand(graph, 1)?);
    let axis = resolve_axis(options.map_or(0, |options| options.axis()), input.dims.len())?;
    let shared = match options.map_or(0, |options| options.batch_dims()) {
        from_the_end @ ..0 => resolve_axis(from_the_end, indices.dims.len())?,
        count => count as usize,
    };
    let agree = shared <= axis && indices.dims.starts_with(&input.dims[..shared]);
    ensure!(agree, "the batches of the input and the indices differ");
    let (before, after) = (&input.dims[..axis], &input.dims[axis + 1..]);
    let dims =
        [product(&before[..shared]), product(&before[shared..]), input.dims[axis], product(after)];
    let picked = graph.pick(input.value, dims, indices.value);
    Ok(graph.shaped(picked, &[before, &indices.dims[shared..], after].concat()))
}

pub(in crate::front::tflite) fn embedding_lookup(graph: &mut Graph<'_>) -> Result<ValueId> {
    let (indices, table) = (indices_operand(graph, 0)?, graph.operand(1)?);
    let (&rows, row) =
        table.dims.split_first().ok_or_else(|| malformed("the table is a scalar"))?;
    let mut picked = graph.pick(table.value, [1, 1, rows, product(row)], indices.value);
    // Only the rows that are taken from a quantized table become floats.
    if (table.dtype, table.zero_point, graph.result()?.dtype) == (I8, 0, F32) {
        let scales = graph.channel_scales(1, 0, rows)?;
        let scales = graph.floats(&[rows], scales);
        let scales = graph.pick(scales, [1, 1, rows, 1], indices.value);
        let levels = graph.cast(picked, F32);
        picked = graph.mul(levels, scales, 0);
    }
    Ok(graph.shaped(picked, &[&indices.dims[..], row].concat()))
}

/// The row-major places of coordinates in `dims`, as a column.
fn flat_places(graph: &mut Graph<'_>, coordinates: ValueId, dims: &[i32]) -> ValueId {
    let (rank, count) = (dims.len() as i32, product(&graph.dims(coordinates)));
    let coordinates = graph.shaped(coordinates, &[count / rank, rank]);
    let strides = (1..=dims.len()).map(|axis| product(&dims[axis..]).into());
    let strides = graph.constant(I32, &[1, rank], strides);
    let offsets = graph.mul(coordinates, strides, 0);
    graph.reduce_sum(offsets, 1)
}

pub(in crate::front::tflite) fn gather_nd(graph: &mut Graph<'_>) -> Result<ValueId> {
    let (input, indices) = (graph.operand(0)?, indices_operand(graph, 1)?);
    let (&rank, leading) =
        indices.dims.split_last().ok_or_else(|| malformed("the indices are a scalar"))?;
    let split = input.dims.split_at_checked(rank as usize);
    let (indexed, row) = split.ok_or_else(|| malformed("there are more coordinates than axes"))?;
    graph.scope.folds |= graph.known(indices.value).is_some();
    let places = flat_places(graph, indices.value, indexed);
    let picked = graph.pick(input.value, [1, 1, product(indexed), product(row)], places);
    Ok(graph.shaped(picked, &[leading, row].concat()))
}

/// Updates that land on one place are added. Only the integer 0 fills the rest, whatever it means.
pub(in crate::front::tflite) fn scatter_nd(graph: &mut Graph<'_>) -> Result<ValueId> {
    let (indices, updates, dims) =
        (indices_operand(graph, 0)?, graph.operand(1)?, graph.shape_operand(2)?);
    let (&rank, leading) =
        indices.dims.split_last().ok_or_else(|| malformed("the indices are a scalar"))?;
    let split = dims.split_at_checked(rank as usize);
    let (indexed, row) = split.ok_or_else(|| malformed("there are more coordinates than axes"))?;
    ensure!(updates.dims[..] == [leading, row].concat(), "the updates do not suit the indices");
    let (count, row, zero) =
        (product(leading), product(row), if updates.is_unsigned() { -128 } else { 0 });
    ensure!(dims.iter().all(|&dim| dim > 0), "the result would have the shape {dims:?}");
    let blank = graph.filled(updates.dtype, &[1, 1, row], zero)?;
    let blank = graph.spread(blank, &[1, product(indexed), row]);
    let rows = graph.shaped(updates.value, &[1, count, row]);
    graph.scope.folds |= graph.known(indices.value).is_some();
    let places = flat_places(graph, indices.value, indexed);
    if count == 1 || graph.known(places).is_some_and(|places| places.ints().all_unique()) {
        let places = graph.shaped(places, &[1, count]);
        let whole = graph.scatter(blank, places, rows);
        return Ok(graph.shaped(whole, &dims));
    }
    let places = graph.shaped(places, &[1, count, 1]);
    let [whole, ..] =
        graph.counted(count, [blank, places, rows], |graph, round, [whole, places, rows]| {
            let place = graph.gather(places, round);
            let place = graph.shaped(place, &[1, 1]);
            let [old, update] =
                [graph.gather(whole, place), graph.gather(rows, round)].map(|it| graph.widened(it));
            let sum = graph.add(old, update);
            let sum = graph.plus(sum, -zero);
            let sum = if updates.is_narrow() { graph.cast(sum, updates.dtype) } else { sum };
            Ok([graph.scatter(whole, place, sum), places, rows])
        })?;
    Ok(graph.shaped(whole, &dims))
}

pub(in crate::front::tflite) fn dynamic_update_slice(graph: &mut Graph<'_>) -> Result<ValueId> {
    let (input, update, start) = (graph.operand(0)?, graph.operand(1)?, indices_operand(graph, 2)?);
    same_type(&input, &update)?;
    let rank = input.dims.len();
    let room: Vec<i32> =
        input.dims.iter().zip(&update.dims).map(|(whole, part)| whole - part).collect();
    let fits = update.dims.len() == rank && room.iter().all(|&room| room >= 0);
    ensure!(fits && start.dims[..] == [rank as i32], "the update does not fit in the input");
    // The axes after the last that has room are copied whole, as rows.
    let Some(indexed) = room.iter().rposition(|&room| room > 0).map(|last| last + 1) else {
        return Ok(update.value);
    };
    let (rows, row) = (product(&update.dims[..indexed]), product(&input.dims[indexed..]));
    graph.spend(4 * rows as usize)?;
    let offset = |row: i32| {
        let along =
            |axis: usize| row / product(&update.dims[axis + 1..indexed]) % update.dims[axis];
        (0..indexed)
            .fold(0, |place, axis| place * i64::from(input.dims[axis]) + i64::from(along(axis)))
    };
    let offsets = graph.constant(I32, &[1, rows], (0..rows).map(offset));

    let room = graph.constant(I32, &[rank as i32], room.iter().map(|&room| room.into()));
    let start = graph.at_least(start.value, 0);
    let start = graph.minimum(start, room);
    let start = graph.part(start, 0, 0, indexed as i32);
    let first = flat_places(graph, start, &input.dims[..indexed]);
    let places = graph.add(offsets, first);
    let whole = graph.shaped(input.value, &[1, product(&input.dims[..indexed]), row]);
    let update = graph.shaped(update.value, &[1, rows, row]);
    let updated = graph.scatter(whole, places, update);
    Ok(graph.shaped(updated, &input.dims))
}
