//! Has the elementwise unit do a copy, or carry an activation that joins no other operator.
//!
//! Vela gives both to the pooling unit, which takes twice as long for int8, four times for int16,
//! and longer still on few channels. A MAXIMUM with the least value of the type changes nothing,
//! and Vela merges the SLICE before it and the CONCAT, PAD, CLAMP or TABLE after it.

use super::Rewrite;

use crate::edit::{Build, Rescale};
use crate::ir::{DType, OpKind, ValueId};
use crate::optimize::draft::Draft;
use crate::optimize::trial;
use crate::target::cost::{BRICK, LANES};
use crate::target::{self, cost, limits::STORED};

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "carry",
    summary: "copy or lone activation moved to the elementwise unit",
    is_early: false,
    apply,
};

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    use OpKind::*;
    let Some(op) = draft.maker(value).filter(|op| STORED.contains(&op.input(0).dtype)) else {
        return false;
    };
    let (kind, input) = (op.kind, op.inputs[0]);
    let is_computed = |operand: ValueId| {
        let is_host = |kind| cost::is_arithmetic(kind) || matches!(kind, Cast | Rescale);
        draft.uses(operand) == 1
            && (draft.ends_layer(operand)
                || draft.maker(operand).is_some_and(|op| is_host(op.kind)))
    };
    let is_loose = |&operand: &ValueId| !is_computed(operand) && !draft[operand].is_constant();
    let operands = match kind {
        Concat => op.inputs.to_vec(),
        Clamp | Pad => vec![input],
        Table if op.input(0).dtype == DType::I16 => vec![input],
        // The copy that keeps two operators apart.
        Tile if op.input(0).dims == op.output().dims => {
            return trial::attempt(draft, value, |draft| Some(draft.carried(input)));
        }
        Slice => {
            let copies = |next: ValueId| {
                draft
                    .maker(next)
                    .is_none_or(|op| target::is_erased(op) || matches!(op.kind, Tile | Transpose))
            };
            return (draft.is_output(value) || draft.successors(value).any(copies))
                && trial::attempt(draft, value, |draft| {
                    let part = draft.repeat(value, &[]);
                    Some(draft.carried(part))
                });
        }
        // Vela copies a tensor that is reshaped for only some of its readers.
        Reshape if draft.uses(input) > 1 && !draft[input].is_constant() => vec![input],
        _ => return false,
    };
    let loose: Vec<bool> = operands.iter().map(is_loose).collect();
    let forms: &[Form] =
        if kind == Concat || kind == Pad { &[maximum, convolution] } else { &[maximum] };
    loose.contains(&true)
        && trial::best_of(draft, value, forms, |draft, form| {
            let parts = operands.iter().zip(&loose);
            let parts = parts
                .map(|(&part, &is_loose)| if is_loose { form(draft, part) } else { Some(part) });
            let parts: Vec<ValueId> = parts.collect::<Option<_>>()?;
            Some(draft.repeat(value, &parts))
        })
}

type Form = fn(&mut Draft<'_>, ValueId) -> Option<ValueId>;

fn maximum(draft: &mut Draft<'_>, value: ValueId) -> Option<ValueId> {
    Some(draft.carried(value))
}

/// Weights of 1. Unlike a MAXIMUM, they do not work on the unused half of a brick.
fn convolution(draft: &mut Draft<'_>, value: ValueId) -> Option<ValueId> {
    match draft[value].dims[..] {
        [1, _, _, depth] if draft.dtype(value) == DType::I8 && depth % BRICK == LANES => {
            let sums = draft.weighted(value, 0, &vec![1; depth as usize], &[0])?;
            Some(draft.rescale(sums, DType::I8, &Rescale::default()))
        }
        _ => maximum(draft, value),
    }
}
