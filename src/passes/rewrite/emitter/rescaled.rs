//! For rules that replace an operator together with the RESCALE that reads it.

use super::Emitter;
use super::rule::Call;
use crate::ir::{OpKind, ValueId};

impl Emitter<'_> {
    /// Whether the source does nothing with `value` but pass it to one RESCALE.
    pub(in crate::passes::rewrite) fn has_one_rescale(&self, value: ValueId) -> bool {
        self.draft.borrow().facts[value.index()].has_one_rescale == Some(true)
    }

    /// Whether `value` is from the source, and is not read by just one RESCALE there.
    pub(in crate::passes::rewrite) fn is_read_otherwise(&self, value: ValueId) -> bool {
        self.draft.borrow().facts[value.index()].has_one_rescale == Some(false)
    }

    /// The operator that computes `value`, looking through IDENTITY, if it can be run again now.
    pub(in crate::passes::rewrite) fn repeatable_source(&self, value: ValueId) -> Option<Call> {
        let copied =
            |it: &Call| (it.kind == OpKind::Identity).then(|| self.producer(it.inputs[0]))?;
        let source = std::iter::successors(self.producer(value), copied).last()?;
        // A variable may have been written since.
        let block = &self.draft.borrow().block;
        source.inputs.iter().all(|&operand| !block[operand].is_variable()).then_some(source)
    }

    /// Puts the repair under way down to `call`, which came earlier, and not to the RESCALE.
    pub(in crate::passes::rewrite) fn act_for(&self, call: &Call) {
        let draft = self.draft.borrow();
        if let Some(op) = draft.facts[call.outputs[0].index()].producer {
            self.site.set(draft.block[op].origin.unwrap_or(self.site.get()));
            if let std::borrow::Cow::Borrowed(location) = draft.block[op].location {
                self.location.set(location);
            }
        }
    }
}
