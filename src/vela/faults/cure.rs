//! Applies the cures until no detector fires.
//!
//! A cure changes what Vela fuses next to it, so the search is repeated. Each round applies one
//! sort of cure, the most sweeping first: a barrier may not be needed once an operator is respelled.

use std::cell::LazyCell;

use itertools::Itertools;

use super::workaround::copy;
use super::{Cure, Hit, detect};
use crate::edit::{self, Editor};
use crate::ir::{Block, OpId};
use crate::target::Npu;
use crate::target::backend::{Cured, Cures, Uncured};

/// Cures act locally, so the rounds do not grow with the graph. Few graphs need more than three.
const MAX_ROUNDS: usize = 16;

/// Removes the faults of `block`, but for those whose code or name is in `disabled`. The result is
/// the same for every input. A block without hits is returned untouched.
pub(crate) fn cure<'a>(mut block: Block<'a>, npu: &Npu, disabled: &[&str]) -> Cures<'a> {
    let mut cured = Vec::new();
    let mut rounds = 0;
    loop {
        let mut hits = detect(&block, npu);
        hits.retain(|hit| !hit.fault.is_among(disabled));
        let users = LazyCell::new(|| first_users(&block));
        let origin = |hit: &Hit| block[hit.op.or_else(|| users[hit.value?.index()])?].origin;
        let Some(sort) = hits.iter().filter_map(sort_of).min().filter(|_| rounds < MAX_ROUNDS)
        else {
            let uncured = hits.iter().filter_map(|hit| {
                let reason = match hit.symptom.cure {
                    Cure::Lowering => return None,
                    Cure::None(reason) => reason,
                    _ => "each cure for it brings on another fault",
                };
                Some(Uncured { origin: origin(hit), reason })
            });
            let uncured = uncured.collect();
            return Cures { block, cured, uncured };
        };
        hits.retain(|hit| sort_of(hit) == Some(sort));
        if sort == Sort::Respell {
            hits = hits.into_iter().unique_by(|hit| hit.op).collect();
        }
        cured.extend(
            hits.iter().map(|hit| Cured { fault: hit.fault.heading(), origin: origin(hit) }),
        );
        block = apply(block, sort, &hits);
        rounds += 1;
    }
}

/// For each value, the first operator that names it.
fn first_users(block: &Block<'_>) -> Vec<Option<OpId>> {
    let mut users = vec![None; block.values.len()];
    for op in block.op_ids().rev() {
        for value in block[op].inputs.iter().chain(&block[op].outputs) {
            users[value.index()] = Some(op);
        }
    }
    users
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sort {
    Amend,
    Respell,
    Barrier,
}

fn sort_of(hit: &Hit) -> Option<Sort> {
    match hit.symptom.cure {
        Cure::Amend(_) => Some(Sort::Amend),
        Cure::Respell(_) => Some(Sort::Respell),
        Cure::Barrier(_) => Some(Sort::Barrier),
        Cure::Lowering | Cure::None(_) => None,
    }
}

fn apply<'a>(mut block: Block<'a>, sort: Sort, hits: &[Hit]) -> Block<'a> {
    if sort == Sort::Amend {
        for hit in hits.iter().unique_by(|hit| hit.fault.code) {
            if let Cure::Amend(amend) = hit.symptom.cure {
                amend(&mut block);
            }
        }
        edit::tidy(&mut block);
        return block;
    }
    let mut editor = Editor::of_block(block);
    for hit in hits {
        // An earlier cure may have replaced the operator along with its own.
        if let (Cure::Respell(respell), Some(op)) = (&hit.symptom.cure, hit.op)
            && editor.is_live(op)
        {
            editor.at(op);
            respell(&mut editor, op);
        }
    }
    for edge in hits.iter().filter_map(Hit::barrier).unique_by(|edge| (edge.op, edge.operand)) {
        editor.insert_on_edge(edge.op, edge.operand, copy);
    }
    editor.finish_block()
}
