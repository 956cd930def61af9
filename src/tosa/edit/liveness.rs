//! Who makes and who reads each value, and which operators matter, kept current under edits.
//!
//! A value's *uses* are its live readers and its places among the outputs. An operator is *live*
//! while one of its results has a use, or while it is *pinned* because it changes a variable.

use smallvec::SmallVec;

use crate::ir::{Block, OpId, ValueId};

#[derive(Default)]
pub(super) struct Liveness {
    pub values: Vec<Links>,
    /// By operator: its results that have a use, and 1 if it is pinned.
    pub reasons: Vec<u32>,
    /// Every operator that came to life, retired or got another operand, in that order.
    pub touched: Vec<OpId>,
}

#[derive(Clone, Default)]
pub(super) struct Links {
    /// `None` for an input or a variable.
    pub producer: Option<OpId>,
    /// Live or not, once for each operand that names the value.
    pub readers: SmallVec<[OpId; 2]>,
    pub uses: u32,
    /// Its places among the outputs.
    pub ports: u32,
}

impl Liveness {
    pub(super) fn is_live(&self, op: OpId) -> bool {
        self.reasons[op.index()] > 0
    }

    /// Takes note of `op`, the next operator of `block`, which starts out dead.
    pub(super) fn link(&mut self, block: &Block<'_>, op: OpId) {
        self.reasons.push(0);
        for input in &block[op].inputs {
            self.values[input.index()].readers.push(op);
        }
        for &result in block[op].outputs.iter().filter(|&&result| !block[result].is_variable()) {
            self.values[result.index()].producer = Some(op);
        }
    }

    pub(super) fn forget_reader(&mut self, value: ValueId, reader: OpId) {
        let readers = &mut self.values[value.index()].readers;
        if let Some(place) = readers.iter().rposition(|&op| op == reader) {
            readers.remove(place);
        }
    }

    /// Gives `value` one use more or less.
    pub(super) fn count_use(&mut self, block: &Block<'_>, value: ValueId, more: bool) {
        if let Some(producer) = self.step(value, more) {
            self.count_reason(block, producer, more);
        }
    }

    /// Gives `op` one reason to live more or less, and follows that up through its operands.
    pub(super) fn count_reason(&mut self, block: &Block<'_>, op: OpId, more: bool) {
        let mut pending: SmallVec<[OpId; 8]> = SmallVec::from_slice(&[op]);
        while let Some(op) = pending.pop() {
            if crosses_zero(&mut self.reasons[op.index()], more) {
                self.touched.push(op);
                pending.extend(block[op].inputs.iter().filter_map(|&input| self.step(input, more)));
            }
        }
    }

    /// Returns the producer if this was the first use or the last.
    fn step(&mut self, value: ValueId, more: bool) -> Option<OpId> {
        let links = &mut self.values[value.index()];
        let is_first_or_last = crosses_zero(&mut links.uses, more);
        links.producer.filter(|_| is_first_or_last)
    }
}

fn crosses_zero(count: &mut u32, more: bool) -> bool {
    *count = if more { *count + 1 } else { *count - 1 };
    *count == u32::from(more)
}
