//! Does a CAST or RESCALE of an int8 or int16 tensor that joins no other operator as a product.
//!
//! Vela widens with an ADD, and then multiplies in int32. A narrow MUL takes half as long as that
//! ADD, and applies a whole factor on the way. A 1x1 depthwise convolution takes a third, and
//! applies any scale. The RESCALE that is left gets the same centred value as before.

use super::Rewrite;
use crate::edit::Build;
use crate::ir::{DType, OpKind, ValueId};
use crate::optimize::draft::Draft;
use crate::optimize::rescaling::Rescaling;
use crate::optimize::trial;
use crate::ranges::Range;
use crate::target::cost::{self, LANES};

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "scale-by-product",
    summary: "CAST or RESCALE of a narrow tensor run as a product",
    is_early: false,
    apply,
};

type Form = fn(&mut Draft<'_>, ValueId, Rescaling, DType) -> Option<ValueId>;

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    let Some(op) =
        draft.maker(value).filter(|op| matches!(op.kind, OpKind::Cast | OpKind::Rescale))
    else {
        return false;
    };
    let (source, to) = (op.inputs[0], op.output().dtype);
    if !matches!(op.input(0).dtype, DType::I8 | DType::I16) || !to.is_integer() {
        return false;
    }
    if op.kind == OpKind::Cast {
        return draft.before_widening(value).0 == source
            && trial::attempt(draft, value, |draft| Some(draft.times(source, 1)));
    }
    let Some(scaling) = Rescaling::of(op) else { return false };
    // Most are one of two that their reader takes over, which no trial is needed to see.
    let is_paired = |next: ValueId| {
        draft.maker(next).is_some_and(|op| {
            let is_widened = |&operand: &ValueId| draft.before_widening(operand).0 != operand;
            cost::is_arithmetic(op.kind)
                && op.inputs.iter().take(2).all(|operand| {
                    is_widened(operand) && draft.made_by(*operand, OpKind::Rescale).is_some()
                })
        })
    };
    (draft.is_output(value) || !draft.successors(value).all(is_paired))
        && trial::best_of(draft, value, [product as Form, convolution], |draft, form| {
            form(draft, source, scaling, to)
        })
}

fn product(
    draft: &mut Draft<'_>,
    source: ValueId,
    scaling: Rescaling,
    to: DType,
) -> Option<ValueId> {
    let factor = scaling.scale.multiplier >> scaling.scale.shift;
    let is_whole = factor << scaling.scale.shift == scaling.scale.multiplier
        && Range::exactly(factor).fits(draft.dtype(source));
    if is_whole && to == DType::I32 {
        return draft.centred_times(source, scaling.input_zp, factor);
    }
    let centred = draft.centred_times(source, scaling.input_zp, 1)?;
    Some(draft.rescale(centred, to, &Rescaling { input_zp: 0, ..scaling }.parameters()))
}

fn convolution(
    draft: &mut Draft<'_>,
    source: ValueId,
    scaling: Rescaling,
    to: DType,
) -> Option<ValueId> {
    let depth = *draft[source].dims.last().filter(|&&depth| (LANES..=1024).contains(&depth))?;
    if draft.dtype(source) != DType::I8 {
        return None;
    }
    let centred = draft.weighted(source, scaling.input_zp, &vec![1; depth as usize], &[0])?;
    Some(draft.rescale(centred, to, &Rescaling { input_zp: 0, ..scaling }.parameters()))
}
