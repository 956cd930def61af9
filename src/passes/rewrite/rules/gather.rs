//! GATHER is a product with a one-hot matrix. Each sum has one term that is not 0.
//!
//! A constant table becomes the weights of a 1x1 convolution, one for each byte of its elements,
//! which Vela compresses and the NPU streams from flash. A table that arrives at run time goes
//! through MATMUL, byte by byte too.

use crate::ir::DType::I8;
use crate::ir::{OpKind, ValueId};
use crate::rewrite::emitter::{Apply, Call, Emitter, Lowered, Rule, When};
use crate::target::limits::MAX_AXIS;

pub(super) const RULE: Rule = Rule {
    name: "gather",
    summary: "rows are picked by a one-hot product",
    when: When::Emulating,
    kinds: &[OpKind::Gather],
    apply: Apply::Foreign(apply),
    examples: &[
        "%y: i8[1,3,2] = gather i8[1,5,2](-128, 127, 3, -4, 5, 6, 0, 9, 1, -1), %i: i32[1,3]",
        "%y: i8[1,2,1] = gather i8[1,600,1](-128, 127, 3, -4, 5, 6, 0, ...), %i: i32[1,2]",
        "%y: i16[2,3,1] = gather i16[2,2,1](-32768, 32767, 128, -129), %i: i32[2,3]",
        "%y: i32[1,3,1] = gather i32[1,4,1](-2147483648, 2147483647, 65535, -1), %i: i32[1,3]",
        "%y: i16[70,2,2] = gather i16[70,3,2](-32768, 32767, 128, -129, 7, ...), %i: i32[70,2]",
        "%y: i8[2,3,2] = gather %x: i8[2,4,2], %i: i32[2,3]",
        "%y: i16[1,1,5] = gather %x: i16[1,4,5], %i: i32[1,1]",
        "%y: i16[1,3,2] = gather %x: i16[1,4,2], %i: i32[1,3]",
        "%y: i32[2,1,3] = gather %x: i32[2,5,3], %i: i32[2,1]",
        "%y: i32[1,4,2] = gather %x: i32[1,1,2], %i: i32[1,4]",
    ],
};

/// Each table of a batch is a convolution of its own, whereas one MATMUL takes them all.
const MAX_CONVOLVED_BATCH: i32 = 64;

fn apply(op: &Call, e: &Emitter<'_>) -> Lowered {
    let [table, indices] = op.operands();
    let (batches, rows) = (op.dims[0], e.dims(table)[1]);
    if rows == 1 {
        return Ok(e.broadcast(table, &op.dims));
    }
    let one_hot = e.one_hot(indices, rows)?;
    if !e.is_constant(table) || batches > MAX_CONVOLVED_BATCH {
        return Ok(e.pick(one_hot, table));
    }

    let matrix = |value, batch| e.reshape(e.slice(value, 0, batch, 1), &e.dims(value)[1..]);
    let parts = (0..batches).map(|batch| look_up(matrix(one_hot, batch), matrix(table, batch), e));
    Ok(e.reshape(e.concat(&parts.collect::<Vec<_>>(), 0), &op.dims))
}

fn look_up(one_hot: ValueId, table: ValueId, e: &Emitter<'_>) -> ValueId {
    let (rows, width) = (e.dims(table)[0] as usize, e.dims(table)[1] as usize);
    let elements = e.ints(table).unwrap_or_default();
    let bytes = Emitter::bytes_for(e.range(table));
    let digit = |place: u32| {
        // As `join` takes them: the first is signed, and the others have 128 taken off.
        let byte = |it: i64| {
            if place + 1 == bytes { it >> (8 * place) } else { (it >> (8 * place) & 255) - 128 }
        };
        let sums = (0..rows).step_by(MAX_AXIS as usize).map(|start| {
            let depth = (rows - start).min(MAX_AXIS as usize);
            let weights = (0..width * depth)
                .map(|at| byte(elements[(start + at % depth) * width + at / depth]));
            let weights = e.constant(I8, &[width as i32, depth as i32], weights);
            e.dense(e.slice(one_hot, 1, start as i32, depth as i32), weights)
        });
        let sum = sums.reduce(|sum, part| e.add(sum, part)).unwrap_or(table);
        e.to(e.assume(sum, crate::ranges::Range::of_type(I8)), I8)
    };
    e.join(&(0..bytes).rev().map(digit).collect::<Vec<_>>(), I8)
}
