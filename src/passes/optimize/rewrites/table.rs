//! Replaces an elementwise function of one small tensor by an int8 TABLE, or by something simpler.
//!
//! This covers activations spelled out in int32, int16 TABLEs between int8 tensors, thresholds and
//! the sequences of `--emulate`. The function is evaluated for every value that the tensor can take.

use super::Rewrite;
use crate::edit::Build;
use crate::ir::{DType, OpKind, ValueId};
use crate::optimize::draft::Draft;
use crate::optimize::function::Function;
use crate::optimize::trial;
use crate::ranges::Range;
use crate::target::limits::STORED;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "table",
    summary: "function of one small tensor reduced to an int8 TABLE or less",
    is_early: false,
    apply,
};

/// Builds the function's result, in the source's shape.
type Form = fn(&mut Draft<'_>, &Function, DType) -> Option<ValueId>;

const FORMS: [Form; 4] = [
    shifted,
    shifted_bytes,
    |draft, function, dtype| table(draft, function, dtype, false),
    |draft, function, dtype| table(draft, function, dtype, true),
];

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    let (dtype, kind) = (draft.dtype(value), draft.maker(value).map(|op| op.kind));
    // Alone, these are as cheap as they get.
    let steps =
        if matches!(kind, Some(OpKind::Cast | OpKind::Rescale | OpKind::Reshape)) { 2 } else { 1 };
    let functions = Function::all_behind(draft, value, steps);
    let narrow = functions.iter().filter(|function| function.image().width() < 256);
    let variants = narrow.flat_map(|function| FORMS.map(|form| (function, form)));
    STORED.contains(&dtype)
        && trial::best_of(draft, value, variants, |draft, (function, form)| {
            form(draft, function, dtype)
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
    draft: &mut Draft<'_>,
    value: ValueId,
    offset: i64,
    dtype: DType,
    image: Range,
) -> Option<ValueId> {
    let reach = (draft.range(value) + Range::exactly(offset)).clamp(Range::of_type(dtype));
    let is_same = offset == 0 && draft.dtype(value) == dtype;
    let moved = if is_same { value } else { draft.converted(value, dtype, offset)? };
    if reach.within(image) {
        return Some(moved);
    }
    (dtype != DType::I32).then(|| draft.clamp(moved, image.lo, image.hi))
}

fn shifted(draft: &mut Draft<'_>, function: &Function, dtype: DType) -> Option<ValueId> {
    shift(draft, function.source, offset(function)?, dtype, function.image())
}

/// The same for an int32 result, which has to be clamped while it is int8.
fn shifted_bytes(draft: &mut Draft<'_>, function: &Function, dtype: DType) -> Option<ValueId> {
    let image =
        Some(function.image()).filter(|image| dtype == DType::I32 && image.fits(DType::I8))?;
    let bytes = shift(draft, function.source, offset(function)?, DType::I8, image)?;
    Some(draft.times(bytes, 1))
}

/// A wider result gets a MUL or CAST, or else a RESCALE, which is dearer unless its reader absorbs it.
fn table(
    draft: &mut Draft<'_>,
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
    let bytes = function.look_up(draft, |result| result + zero_point)?;
    match dtype {
        DType::I8 => Some(bytes),
        _ if by_rescale => draft.converted(bytes, dtype, -zero_point),
        DType::I32 => Some(draft.times(bytes, 1)),
        _ => Some(draft.cast(bytes, dtype)),
    }
}
