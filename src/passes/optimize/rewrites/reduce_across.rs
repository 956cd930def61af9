//! Turns a REDUCE_MAX or REDUCE_MIN along the last axis into one across rows.
//!
//! The pooling unit works on eight channels at once, and Vela gives it just one for the last axis.
//! It also works on two pixels at once, which only a reduction along the height gives it.
//! A maximum does not depend on the order or the grouping of its terms.

use super::Rewrite;
use crate::ir::{Attr, OpKind, ValueId};
use crate::optimize::draft::Draft;
use crate::optimize::shorthand::around;
use crate::optimize::trial;
use crate::target::cost::{BRICK, LANES};

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "reduce-across",
    summary: "maximum or minimum along the last axis taken across rows",
    is_early: false,
    apply,
};

/// Reduces a tensor, seen as `[rows, length]`, in the manner of another value's operator.
type Form = fn(&mut Draft<'_>, ValueId, ValueId, [i32; 2]) -> Option<ValueId>;

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    let is_extreme = |kind| matches!(kind, OpKind::ReduceMax | OpKind::ReduceMin);
    let Some(op) = draft.maker(value).filter(|op| is_extreme(op.kind)) else { return false };
    let input = op.inputs[0];
    let [outer, length, inner] = around(&op.input(0).dims, op.attr.axis().unwrap_or(0) as usize);
    if outer == 1 && inner > BRICK && inner % BRICK == 0 {
        return trial::attempt(draft, value, |draft| {
            let planes = draft.reshaped(input, &[length, inner / BRICK, BRICK]);
            Some(reduce(draft, value, planes, 0))
        });
    }
    inner == 1
        && trial::best_of(draft, value, [transposed as Form, folded], |draft, form| {
            // Vela would copy a shared tensor to reshape it, and more slowly.
            let input = if draft.uses(input) > 1 { draft.carried(input) } else { input };
            form(draft, value, input, [outer, length])
        })
}

fn transposed(
    draft: &mut Draft<'_>,
    like: ValueId,
    input: ValueId,
    view: [i32; 2],
) -> Option<ValueId> {
    let rows = draft.reshaped(input, &view);
    let columns = draft.transposed(rows, &[1, 0])?;
    Some(reduce(draft, like, columns, 0))
}

/// Each row becomes a matrix, which is reduced down its columns and then along what is left.
fn folded(
    draft: &mut Draft<'_>,
    like: ValueId,
    input: ValueId,
    [rows, length]: [i32; 2],
) -> Option<ValueId> {
    let width = (2..=2 * LANES).filter(|width| length % width == 0 && *width < length);
    let width = width.max_by_key(|&width| (width == LANES, width))?;
    let matrices = draft.reshaped(input, &[rows, length / width, width]);
    let partial = reduce(draft, like, matrices, 1);
    Some(reduce(draft, like, partial, 2))
}

fn reduce(draft: &mut Draft<'_>, like: ValueId, input: ValueId, axis: i32) -> ValueId {
    draft.repeat_with(like, |op| {
        op.inputs[0] = input;
        op.attr = Attr::AxisNan { axis, nan_mode: op.attr.nan_mode().unwrap_or_default() };
    })
}
