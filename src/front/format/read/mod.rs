//! Bytes to IR. Names and constants stay borrowed, and constants are not touched.
//!
//! The operators and the rest of the file are read side by side, and then linked.

mod allowance;
mod operators;
mod rest;
mod scope;

use flatbuffers::VerifierOptions;

use super::generated::tosa as wire;
use super::identify::{damaged, early_draft, may_be_early_draft, not_tosa, require_version_1};
use super::table::{Damaged, Table};
use crate::ir::{Model, Version};
use crate::{Error, parallel};
use allowance::{Reader, Result, Stop};

/// About what an operator and its result take in a file.
const BYTES_PER_OPERATOR: usize = 200;

/// Reads a file that carries the TOSA identifier.
pub(crate) fn read(bytes: &[u8]) -> std::result::Result<Model<'_>, Error> {
    let stamped = Table::root(bytes).and_then(|graph| Ok((graph, rest::version(graph)?)));
    let (graph, version) = stamped.map_err(|Damaged| diagnose(bytes, None, Stop::Damaged))?;
    require_version_1(version)?;
    let model =
        read_graph(bytes, graph, version).map_err(|stop| diagnose(bytes, Some(version), stop))?;
    let ops = || model.blocks().flat_map(|(_, block)| &block.ops);
    let renumbered = ops().next().is_some() && ops().all(|op| op.attr_tag != Some(op.kind));
    if may_be_early_draft(version) && model.writer.is_none() && renumbered {
        return Err(early_draft());
    }
    Ok(model)
}

fn read_graph<'a>(bytes: &'a [u8], graph: Table<'a>, version: Version) -> Result<Model<'a>> {
    let (mut of_operators, mut of_rest) = (Reader::new(bytes), Reader::new(bytes));
    let (operators, rest) = parallel::join(
        bytes.len() / BYTES_PER_OPERATOR,
        || of_operators.operators(graph),
        || of_rest.rest(graph, version),
    );
    let (operators, (mut model, scopes)) = (operators?, rest?);
    let mut reader = of_rest.merged(of_operators)?;
    let blocks = model.regions.iter_mut().flat_map(|region| &mut region.blocks);
    for ((block, scope), operators) in blocks.zip(scopes).zip(operators) {
        *block = reader.link(scope, operators)?;
    }
    model.uncarried = reader.uncarried;
    Ok(model)
}

/// The verifier has the first word, since it can say what the damage is.
fn diagnose(bytes: &[u8], version: Option<Version>, stop: Stop) -> Error {
    let limits = VerifierOptions {
        max_tables: allowance::most_tables(bytes),
        max_apparent_size: allowance::most_scanned(bytes),
        ..VerifierOptions::default()
    };
    match (flatbuffers::root_with_opts::<wire::TosaGraph<'_>>(&limits, bytes), stop) {
        (Err(error), _) => damaged(&error, version, bytes.len()),
        (Ok(_), Stop::Refused(error)) => *error,
        (Ok(_), Stop::Damaged) => not_tosa("the file is damaged", "copy or export it again"),
    }
}
