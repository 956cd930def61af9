//! Value-range analysis: bounds that every element of a tensor keeps.
//!
//! A range holds for every input on which the graph is defined, so it may rely on the
//! specification's REQUIREs: an int32 ADD does not overflow, and a shift count is in range.
//! A malformed operator gets the range of its type.

mod elementwise;
mod range;
mod tensor;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::sync::{Mutex, PoisonError};

pub(crate) use range::Range;

use crate::ir::{Block, OpKind, OpView, ValueId, Wiring};

/// The range of the first result of `op`, given the range of each operand by index.
///
/// `operand` is asked only where the answer matters, and never for convolution weights.
pub(crate) fn of_result(op: OpView<'_>, operand: impl Fn(usize) -> Range) -> Range {
    let Some(result) = op.output_values().next() else { return Range::ANY };
    if matches!(op.kind, OpKind::Const | OpKind::ConstShape) {
        return Range::of_value(result);
    }
    if result.dtype.bounds().is_none() {
        return Range::ANY;
    }
    let whole = Range::of_type(result.dtype);
    let operand = |index: usize| {
        let value = op.input_values().nth(index)?;
        value.dtype.bounds().map(|_| operand(index))
    };
    let range = elementwise::range(op, &operand).or_else(|| tensor::range(op, &operand));
    range.and_then(|range| range.intersect(whole)).unwrap_or(whole)
}

/// An operand's range, unless it is missing or not an integer.
type Operand<'a> = &'a dyn Fn(usize) -> Option<Range>;

/// The ranges of a block's values. Each is worked out when it is first asked for.
pub(crate) struct Ranges<'m> {
    block: &'m Block<'m>,
    wiring: &'m Wiring,
    known: Mutex<Vec<Option<Range>>>,
}

impl<'m> Ranges<'m> {
    pub(crate) fn of(block: &'m Block<'m>, wiring: &'m Wiring) -> Self {
        Self { block, wiring, known: Mutex::default() }
    }

    /// Walks back with its own stack, because chains can be far longer than the call stack.
    pub(crate) fn get(&self, wanted: ValueId) -> Range {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        known.resize(self.block.values.len(), None);
        let mut pending = vec![(wanted, false)];
        while let Some((value, resumed)) = pending.pop() {
            if known[value.index()].is_some() && !resumed {
                continue;
            }
            let producer = self.wiring.producer(value).map(|op| self.block.view(op));
            let Some(op) = producer.filter(|op| op.outputs[0] == value) else {
                known[value.index()] = Some(Range::of_value(&self.block[value]));
                continue;
            };
            // The first answer takes unknown operands to be anything. It is sound, so it can stand
            // while they are worked out, which also ends the walk round a cycle.
            let missing = RefCell::new(Vec::new());
            let range = of_result(op, |index| {
                let operand = op.inputs[index];
                known[operand.index()].unwrap_or_else(|| {
                    missing.borrow_mut().push((operand, false));
                    Range::of_type(self.block[operand].dtype)
                })
            });
            known[value.index()] = Some(range);
            let missing = missing.into_inner();
            if !missing.is_empty() {
                pending.push((value, true));
                pending.extend(missing);
            }
        }
        known[wanted.index()].unwrap_or(Range::ANY)
    }
}
