//! Replaces an elementwise function of one small tensor by an int8 TABLE, or by something simpler.
//!
//! This covers activations spelled out in int32, int16 TABLEs between int8 tensors, thresholds and
//! the sequences of `--emulate`. The function is evaluated for every value that the tensor can take.

use super::Rewrite;
use crate::ir::{DType, OpKind, ValueId};
use crate::optimize::emit::Emitter;
use crate::optimize::function::Function;
use crate::optimize::graph::Graph;
use crate::optimize::trial;
use crate::ranges::Range;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "table",
    summary: "function of one small tensor reduced to an int8 TABLE or less",
    apply,
};

/// Builds the function's result, in the source's shape.
type Form = fn(&mut Emitter<'_, '_>, &Function, DType) -> Option<ValueId>;

const FORMS: [Form; 4] = [
    shifted,
    shifted_bytes,
    |emit, function, dtype| table(emit, function, dtype, false),
    |emit, function, dtype| table(emit, function, dtype, true),
];

fn apply(graph: &mut Graph<'_>, value: ValueId) -> bool {
    let (dtype, dims) = (graph.block[value].dtype, graph.block[value].dims.clone());
    let functions = Function::all_behind(graph, value);
    // A lone CAST is as cheap as it gets, unless its reader could absorb it: see `narrow_operands`.
    let cast = graph.made_by(value, OpKind::Cast).map(|op| op.inputs[0]);
    let narrow = functions.iter().filter(|it| it.image().width() < 256 && Some(it.source) != cast);
    let variants = narrow.flat_map(|function| FORMS.map(|form| (function, form)));
    trial::best_of(graph, value, variants, |emit, (function, form)| {
        let result = form(emit, function, dtype)?;
        Some(emit.reshape(result, &dims))
    })
}

/// The `c` for which the function is `x + c`, clamped to its own image.
fn offset(function: &Function) -> Option<i64> {
    let image = function.image();
    let rise = function.cases().find(|&(_, y)| y > image.lo);
    let (x, y) = rise.unwrap_or((function.domain.lo, image.lo));
    let offset = y - x;
    function.cases().all(|(x, y)| y == (x + offset).clamp(image.lo, image.hi)).then_some(offset)
}

/// `value + offset`, saturated to `dtype` and then to `image`, with no step that has no effect.
fn shift(
    emit: &mut Emitter<'_, '_>,
    value: ValueId,
    offset: i64,
    dtype: DType,
    image: Range,
) -> Option<ValueId> {
    let reach = (emit.graph.range(value) + Range::exactly(offset)).clamp(Range::of_type(dtype));
    let is_same = offset == 0 && emit.dtype(value) == dtype;
    let moved = if is_same { value } else { emit.convert(value, dtype, offset)? };
    if reach.within(image) {
        return Some(moved);
    }
    (dtype != DType::I32).then(|| emit.clamp(moved, image.lo, image.hi))
}

fn shifted(emit: &mut Emitter<'_, '_>, function: &Function, dtype: DType) -> Option<ValueId> {
    shift(emit, function.source, offset(function)?, dtype, function.image())
}

/// The same for an int32 result, which has to be clamped while it is int8.
fn shifted_bytes(emit: &mut Emitter<'_, '_>, function: &Function, dtype: DType) -> Option<ValueId> {
    let image = Some(function.image()).filter(|it| dtype == DType::I32 && it.fits(DType::I8))?;
    let bytes = shift(emit, function.source, offset(function)?, DType::I8, image)?;
    Some(emit.cast(bytes, dtype))
}

/// A wider result gets a CAST, or else a RESCALE, which is dearer unless its reader absorbs it.
fn table(
    emit: &mut Emitter<'_, '_>,
    function: &Function,
    dtype: DType,
    by_rescale: bool,
) -> Option<ValueId> {
    let image = function.image();
    let zero_point = 0.clamp(-128 - image.lo, 127 - image.hi);
    let is_possible = if by_rescale { dtype != DType::I8 } else { zero_point == 0 };
    if !is_possible {
        return None;
    }
    let bytes = function.look_up(emit, |result| result + zero_point)?;
    match dtype {
        DType::I8 => Some(bytes),
        _ if by_rescale => emit.convert(bytes, dtype, -zero_point),
        _ => Some(emit.cast(bytes, dtype)),
    }
}
