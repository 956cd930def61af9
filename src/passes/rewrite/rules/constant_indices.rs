//! GATHER and SCATTER with constant indices only move rows, so they become slices and a CONCAT.
//! Neighbouring rows that stay neighbours share a slice.

use crate::ir::OpKind::{Gather, Scatter};
use crate::ir::ValueId;
use crate::rewrite::emitter::{Apply, Call, Decline, Emitter, Lowered, Rule, When};

pub(super) const RULE: Rule = Rule {
    name: "constant-indices",
    summary: "rows at constant indices are sliced and joined",
    when: When::Emulating,
    kinds: &[Gather, Scatter],
    apply: Apply::Foreign(apply),
    examples: &[
        "%y: i8[1,5,2] = gather %x: i8[1,4,2], i32[1,5](1, 2, 3, 0, 0)",
        "%y: i32[2,2,3] = gather %x: i32[2,4,3], i32[2,2](3, 3, 0, 2)",
        "%y: i16[1,3,2] = gather %x: i16[1,3,2], i32[1,3](0, 1, 2)",
        "%y: i8[2,4,2] = scatter %x: i8[2,4,2], i32[2,2](3, 0, 1, 2), %u: i8[2,2,2]",
    ],
};

/// Past this many slices, a one-hot product is the smaller graph.
const MAX_SLICES: usize = 1024;

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    let [values, indices] = op.operands();
    let (rows, per_batch) = (e.dims(values)[1], e.dims(indices)[1] as usize);
    let indices = e.ints(indices).ok_or(Decline::Pass)?;
    if let Some(index) = indices.iter().find(|&&index| !(0..i64::from(rows)).contains(&index)) {
        return Err(Decline::because(format!("index {index} is outside the {rows} rows")));
    }
    // With the batches laid end to end, each row of the result is one row of one tensor.
    let flat = |value| e.reshape(value, &[1, e.dims(value)[0] * e.dims(value)[1], op.dims[2]]);
    let indexed = indices
        .iter()
        .enumerate()
        .map(|(at, &index)| (at / per_batch) as i32 * rows + index as i32);
    let old = flat(values);
    let sources: Vec<(ValueId, i32)> = if op.kind == Gather {
        indexed.map(|row| (old, row)).collect()
    } else {
        let (new, count) = (flat(op.inputs[2]), op.dims[0] * rows);
        e.reserve(0, count as u64)?;
        let mut sources: Vec<_> = (0..count).map(|row| (old, row)).collect();
        indexed.zip(0..).for_each(|(row, at)| sources[row as usize] = (new, at));
        sources
    };
    let runs = sources.chunk_by(|a, b| *b == (a.0, a.1 + 1));
    if runs.clone().count() > MAX_SLICES {
        return Err(Decline::Pass);
    }
    let slices: Vec<_> = runs.map(|run| e.slice(run[0].0, 1, run[0].1, run.len() as i32)).collect();
    Ok(e.reshape(e.concat(&slices, 1), &op.dims))
}
