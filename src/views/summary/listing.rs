//! A model's operators one by one.

use serde::Serialize;

use crate::diag::Origin;
use crate::ir::{Model, ValueId};
use crate::text::op_line;

/// One operator of a model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Operator {
    /// The block it is in, unless that is the model's entry block.
    pub block: Option<String>,
    /// Its position in that block, counted from 0, as a finding gives it.
    pub index: usize,
    /// Its kind, such as `CONV2D`.
    pub operator: String,
    /// The names of its operands.
    pub inputs: Vec<String>,
    /// The names of its results.
    pub outputs: Vec<String>,
    /// Its line in the text form, with long constants cut short.
    pub line: String,
    /// Where it came from.
    pub origin: Option<Origin>,
}

/// Every operator of every block, in the order of the file.
pub fn operators<'m>(model: &'m Model<'_>) -> impl Iterator<Item = Operator> + 'm {
    let model: &'m Model<'m> = model;
    let main = model.main_id();
    model.blocks().flat_map(move |(block_id, block)| {
        let names = |ids: &[ValueId]| ids.iter().map(|&id| block[id].name.to_string()).collect();
        block.op_ids().map(move |id| Operator {
            block: (main != Some(block_id)).then(|| block.name.chars().take(1024).collect()),
            index: id.index(),
            operator: block[id].kind.spec_name(),
            inputs: names(&block[id].inputs),
            outputs: names(&block[id].outputs),
            line: op_line(block.view(id)).text,
            origin: Origin::parse(&block[id].location),
        })
    })
}
