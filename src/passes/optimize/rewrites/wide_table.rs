//! Replaces an int32 function of one small tensor by a TABLE for each digit of its result.
//!
//! The TFLite converter spells softmax's exponential as four int16 TABLEs, each of which Vela
//! turns into three lookups with 2 KiB to load. Its argument takes only 256 values, and the function
//! is evaluated for each.

use super::Rewrite;
use crate::edit::{Build, Rescale};
use crate::ir::{DType, ValueId};
use crate::optimize::draft::Draft;
use crate::optimize::function::Function;
use crate::optimize::trial;
use crate::ranges::Range;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "wide-table",
    summary: "int32 function of one small tensor reduced to narrow TABLEs",
    is_early: false,
    apply,
};

type Form = fn(&mut Draft<'_>, &Function) -> Option<ValueId>;

const FORMS: [Form; 3] = [
    |draft, function| from_bytes(draft, function, 0),
    |draft, function| from_bytes(draft, function, Some(function.image().lo).filter(|&lo| lo != 0)?),
    from_halves,
];

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    if draft.dtype(value) != DType::I32 {
        return false;
    }
    // A lone operator is cheaper than any lookup.
    let functions = Function::all_behind(draft, value, 2);
    let variants = functions.iter().flat_map(|function| FORMS.map(|form| (function, form)));
    trial::best_of(draft, value, variants, |draft, (function, form)| form(draft, function))
}

/// `base + step * quotient`, with the quotient put together from its two's-complement bytes.
/// The top byte is signed and the others are not, so no partial sum exceeds the whole.
fn from_bytes(draft: &mut Draft<'_>, function: &Function, base: i64) -> Option<ValueId> {
    let rest =
        Some(function.image() - Range::exactly(base)).filter(|rest| rest.fits(DType::I32))?;
    let step = Some(function.step()).filter(|&step| rest.lo % step == 0 && step <= i32::MAX.into());
    let step = step.unwrap_or(1);
    let quotients = rest.map(|rest| rest / step);
    let top =
        (0..4).find(|byte| quotients.map(|quotient| quotient >> (8 * byte)).fits(DType::I8))?;
    let digits = |result: i64, byte: i32| ((result - base) / step) >> (8 * byte);
    let leading = function.look_up(draft, |result| digits(result, top))?;
    let mut total = draft.times(leading, 1);
    for byte in (0..top).rev() {
        let centred = function.look_up(draft, |result| (digits(result, byte) & 255) - 128)?;
        let digit = draft.centred_times(centred, -128, 1)?;
        let raised = draft.times(total, 256);
        total = draft.add(raised, digit);
    }
    let scaled = draft.times(total, step);
    Some(draft.plus(scaled, base))
}

/// `base - 32768 * high + low`, from int16 TABLEs that are read only at their entries. `low` has 15
/// bits, so that the difference of neighbours fits int16, as TOSA requires.
fn from_halves(draft: &mut Draft<'_>, function: &Function) -> Option<ValueId> {
    let (image, source) = (function.image(), function.source);
    let reach = Range::new(-32767 << 15, (32768 << 15) + 32767);
    let base = 0.max(image.hi - reach.hi).min(image.lo - reach.lo);
    let results = || (-256..=256).map(|x| function.at(x) - base);
    let high: Vec<i64> = results().map(|result| -(result >> 15)).collect();
    let is_narrow = |number: i64| Range::exactly(number).fits(DType::I16);
    let is_smooth = high.windows(2).all(|pair| is_narrow(pair[0]) && is_narrow(pair[1] - pair[0]));
    if !function.domain.within(Range::new(-256, 255)) || !is_smooth || image.width() < 1 << 16 {
        return None;
    }
    let index = draft.rescale(source, DType::I16, &Rescale::by(1 << 30, 23));
    let mut digit = |entries: Vec<i64>, weight| {
        let index = draft.carried(index);
        let digit = draft.table_16(index, entries.into_iter());
        draft.times(digit, weight)
    };
    let (high, low) =
        (digit(high, -32768), digit(results().map(|result| result & 32767).collect(), 1));
    let total = draft.add(high, low);
    Some(draft.plus(total, base))
}
