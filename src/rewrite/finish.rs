//! Tidies a draft: dead operators go, and new values get names.

use super::emitter::Draft;
use crate::ir::{HashSet, OpId, ValueId, Wiring};

/// Keeps the live operators, in an order of execution, and the values that they use.
pub(super) fn sweep(draft: &mut Draft<'_>) {
    let wiring = Wiring::of(&draft.block);
    let live: Vec<OpId> = wiring.order().iter().copied().filter(|&op| wiring.is_live(op)).collect();
    draft.origins = live.iter().map(|op| draft.origins[op.index()]).collect();
    let block = &mut draft.block;
    if live.is_sorted() {
        let mut is_live = block.op_ids().map(|op| wiring.is_live(op));
        block.ops.retain(|_| is_live.next() == Some(true));
    } else {
        let mut ops: Vec<_> = block.ops.drain(..).map(Some).collect();
        block.ops = live.iter().filter_map(|op| ops[op.index()].take()).collect();
    }

    let used = block.ops.iter().flat_map(|op| op.inputs.iter().chain(&op.outputs));
    let mut seen = vec![false; block.values.len()];
    let kept: Vec<ValueId> = (block.inputs.iter().chain(used).chain(&block.outputs).copied())
        .filter(|value| !std::mem::replace(&mut seen[value.index()], true))
        .collect();
    draft.facts = kept.iter().map(|value| draft.facts[value.index()]).collect();
    block.keep_values(kept);
}

/// Calls each new value after its operator, with a number that no other name has taken.
pub(super) fn name(draft: &mut Draft<'_>) {
    let (block, facts) = (&mut draft.block, &draft.facts);
    let is_new = |value: &ValueId| !facts[value.index()].named;
    if !block.value_ids().any(|value| is_new(&value)) {
        return;
    }
    let taken = block.value_ids().filter(|value| !is_new(value)).map(|value| &*block[value].name);
    let taken: HashSet<&str> = taken.collect();
    let mut numbers = 1u64..;
    let mut names = Vec::new();
    for op in &block.ops {
        for &value in op.outputs.iter().filter(|value| is_new(value)) {
            let mut candidates = numbers.by_ref().map(|number| format!("{}_{number}", op.kind));
            names
                .extend(candidates.find(|name| !taken.contains(&**name)).map(|name| (value, name)));
        }
    }
    for (value, name) in names {
        block[value].name = name.into();
    }
}
