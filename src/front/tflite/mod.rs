//! Reads a `.tflite` file and lowers it to TOSA, with the meaning of LiteRT's reference kernels.
//!
//! - `file` reads tensors and operators from the flatbuffer, and trusts nothing in it.
//! - `graph` is what a lowering works on: the operands of one operator, and the TOSA builder.
//! - `operators` is the table of lowerings, each family of which has a file in `lower`.
//! - `walk` lowers the operators of a subgraph in order, and `ports` the two ends of the model.
//! - `select` finds the subgraph, the sizes and the outputs that the user chose.
//! - `audit` refuses whatever an operator says that its lowering has not heeded.
//! - `document` is a whole file unpacked, for changing it and writing it again.
//! - `trace` records which operator and tensor each part of the result stems from.
//!
//! TOSA has neither uint8 nor int64. A uint8 is held as the int8 that is 128 less, with its zero
//! point moved to match, and an int64 as an int32 where `wide` proves that it fits.

mod audit;
pub(crate) mod document;
mod file;
mod flexbuffer;
#[allow(warnings, unsafe_code, clippy::all)]
#[rustfmt::skip]
mod generated;
mod graph;
mod lower;
mod operators;
mod options;
mod ports;
mod refusal;
mod select;
#[cfg(test)]
mod tests;
mod trace;
mod walk;
mod wide;

use generated::tflite as wire;
pub(crate) use select::Selection;

use crate::ir::Import;
use crate::{Error, Model};

/// Reads a file that carries the TFLite identifier. Weights stay borrowed where TOSA stores
/// them in the same way.
pub(crate) fn read<'a>(bytes: &'a [u8], selection: &Selection) -> Result<Model<'a>, Error> {
    let file = file::File::verified(bytes)?;
    walk::refuse_compiled(file)?;
    let subgraph = selection.subgraph(file)?;
    let mut graph = graph::Graph::new(file, subgraph, walk::lower_subgraph)?;
    let ports = ports::lower_main(&mut graph, selection)?;
    let graph::Graph { scope, caveats, mut original, .. } = graph;
    let model = scope.editor.finish();
    trace::forget_dead_values(&mut original, &model);
    let (caveats, original) = (caveats.lines(), Some(original.into()));
    Ok(Model { import: Import { ports, caveats, bytes: bytes.into(), original }, ..model })
}
