//! Bytes to IR. Names and constants stay borrowed, and constants are not touched.
//!
//! The operators and the rest of the file are verified and read side by side, and then linked.

mod allowance;
mod operators;
mod rest;
mod scope;

use flatbuffers::{Follow, ForwardsUOffset, Vector, Verifiable, VerifierOptions};

use super::MAX_OPERATORS;
use super::generated::tosa as wire;
use super::identify::{damaged, early_draft, may_be_early_draft, require_version_1};
use crate::ir::{Model, Version};
use crate::{Error, parallel};
use allowance::Reader;

type Names<'a> = Vector<'a, ForwardsUOffset<&'a str>>;

/// About what an operator and its result take in a file.
const BYTES_PER_OPERATOR: usize = 200;

/// Reads a file that carries the TOSA identifier.
pub(crate) fn read(bytes: &[u8]) -> Result<Model<'_>, Error> {
    let stamp = verified::<wire::GraphHeader<'_>>(bytes, None)?.version();
    let version = Version {
        major: stamp._major(),
        minor: stamp._minor(),
        patch: stamp._patch(),
        draft: stamp._draft(),
    };
    require_version_1(version)?;
    let (mut of_operators, mut of_rest) = (Reader::new(bytes), Reader::new(bytes));
    let (operators, rest) = parallel::join(
        bytes.len() / BYTES_PER_OPERATOR,
        || of_operators.operators(verified::<wire::OperatorsOfGraph<'_>>(bytes, Some(version))?),
        || of_rest.rest(verified::<wire::RestOfGraph<'_>>(bytes, Some(version))?, version),
    );
    let (operators, (mut model, scopes)) = (operators?, rest?);
    let mut reader = of_rest.merged(of_operators)?;
    let blocks = model.regions.iter_mut().flat_map(|region| &mut region.blocks);
    for ((block, scope), operators) in blocks.zip(scopes).zip(operators) {
        *block = reader.link(scope, operators)?;
    }
    model.uncarried = reader.uncarried;

    let ops = || model.blocks().flat_map(|(_, block)| &block.ops);
    let renumbered = ops().next().is_some() && ops().all(|op| op.attr_tag != Some(op.kind));
    if may_be_early_draft(version) && model.writer.is_none() && renumbered {
        return Err(early_draft());
    }
    Ok(model)
}

/// The file as a `Root`, once the verifier has passed all that `Root` leads to.
fn verified<'a, Root: Follow<'a> + Verifiable + 'a>(
    bytes: &'a [u8],
    version: Option<Version>,
) -> Result<Root::Inner, Error> {
    let limits = VerifierOptions {
        // A table and the offset to it take 8 bytes, so only sharing can pass the first bound.
        max_tables: (bytes.len() / 8).min(5 * MAX_OPERATORS),
        max_apparent_size: bytes.len().saturating_mul(2).saturating_add(1 << 30),
        ..VerifierOptions::default()
    };
    flatbuffers::root_with_opts::<Root>(&limits, bytes)
        .map_err(|error| damaged(&error, version, bytes.len()))
}
