//! Replaces an int32 function of one small tensor by an int8 TABLE for each byte of its result.
//!
//! The TFLite converter spells softmax's exponential as four int16 TABLEs, each of which Vela
//! turns into three lookups with 2 KiB to load. Its argument takes only 256 values.

use super::Rewrite;
use crate::ir::{DType, ValueId};
use crate::optimize::emit::Emitter;
use crate::optimize::function::Function;
use crate::optimize::graph::Graph;
use crate::optimize::{cone, trial};
use crate::ranges::Range;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "wide-table",
    summary: "int32 function of one small tensor reduced to an int8 TABLE a byte",
    apply,
};

fn apply(graph: &mut Graph<'_>, value: ValueId) -> bool {
    // A lone operator is cheaper than any lookup.
    let operands = graph.producer(value).and_then(cone::lanes).unwrap_or_default();
    let is_chain = operands.iter().any(|&it| graph.producer(it).and_then(cone::lanes).is_some());
    if graph.block[value].dtype != DType::I32 || !is_chain {
        return false;
    }
    let dims = graph.block[value].dims.clone();
    let functions = Function::all_behind(graph, value);
    let variants = functions.iter().flat_map(|it| [(it, 0), (it, it.image().lo)]);
    trial::best_of(graph, value, variants, |emit, (function, base)| {
        let result = from_bytes(emit, function, base)?;
        Some(emit.reshape(result, &dims))
    })
}

/// `base + step * quotient`, with the quotient put together from its two's-complement bytes.
/// The top byte is signed and the others are not, so no partial sum exceeds the whole.
fn from_bytes(emit: &mut Emitter<'_, '_>, function: &Function, base: i64) -> Option<ValueId> {
    let rest = Some(function.image() - Range::exactly(base)).filter(|it| it.fits(DType::I32))?;
    let step = Some(function.step()).filter(|&it| rest.lo % it == 0 && it <= i32::MAX.into());
    let step = step.unwrap_or(1);
    let quotients = rest.map(|it| it / step);
    let top = (0..4).find(|byte| quotients.map(|it| it >> (8 * byte)).fits(DType::I8))?;
    let digits = |result: i64, byte: i32| ((result - base) / step) >> (8 * byte);
    let leading = function.look_up(emit, |result| digits(result, top))?;
    let mut total = emit.times(leading, 1);
    for byte in (0..top).rev() {
        let centred = function.look_up(emit, |result| (digits(result, byte) & 255) - 128)?;
        let digit = emit.convert(centred, DType::I32, 128)?;
        let raised = emit.times(total, 256);
        total = emit.sum(raised, digit);
    }
    let scaled = emit.times(total, step);
    Some(emit.plus(scaled, base))
}
