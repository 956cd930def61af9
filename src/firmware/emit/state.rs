//! The *mark*, by which firmware knows that the scratch memory holds a model's state.
//!
//! It fills the first bytes of the scratch, which any other model overwrites too. A reset writes
//! it, and a run spoils it until it has succeeded. A model without variables has none.

use sha2::{Digest, Sha256};

use super::names::Names;
use super::steps::whole_lines;
use crate::firmware::Compiled;
use crate::program::{Program, Step};

pub(super) const MARK_BYTES: u64 = 32;

/// The first half of every mark. An image's loader finds the mark by it.
pub(super) const MAGIC: &str = "TU55 model state";

/// The second half tells models, and layouts of one model, apart.
pub(super) fn mark(model: &Compiled, names: &Names) -> Option<Vec<u8>> {
    let variables = &model.program.variables;
    let mut hash = Sha256::new().chain_update(model.model_hash).chain_update(&names.prefix);
    variables.iter().for_each(|variable| hash.update(variable.offset.to_le_bytes()));
    (!variables.is_empty()).then(|| [MAGIC.as_bytes(), &hash.finalize()[..16]].concat())
}

/// `run`, with the mark spoilt while it lasts.
pub(super) fn marked(program: &Program, run: &[Step]) -> Vec<Step> {
    if program.variables.is_empty() {
        return run.to_vec();
    }
    let first_byte = |byte| [Step::Fill { to: 0, size: 1, byte }];
    [&first_byte(u8::MAX), run, &first_byte(MAGIC.as_bytes()[0])].concat()
}

/// The bytes at the start of the scratch that have to last from one run to the next.
pub(super) fn size(program: &Program) -> u64 {
    let end = program.variables.iter().map(|variable| variable.offset + variable.size).max();
    whole_lines(end.unwrap_or(0).next_multiple_of(program.alignment))
}
