//! Reads a `.tflite` file and lowers it to TOSA, with the meaning of LiteRT's reference kernels.
//!
//! - `file` reads tensors and operators from the flatbuffer, and trusts nothing in it.
//! - `graph` is what a lowering works on: the operands of one operator, and the TOSA builder.
//! - `operators` is the table of lowerings, each family of which has a file in `lower`.
//! - `walk` lowers the operators of a subgraph in order, and `ports` the two ends of the model.
//!
//! TOSA has neither uint8 nor int64. A uint8 is held as the int8 that is 128 less, with its zero
//! point moved to match, and an int64 as an int32.

mod file;
#[allow(warnings, unsafe_code, clippy::all)]
#[rustfmt::skip]
mod generated;
mod graph;
mod lower;
mod operators;
mod ports;
mod refusal;
#[cfg(test)]
mod tests;
mod walk;

use generated::tflite as wire;

use crate::ir::Import;
use crate::{Error, Model};

/// Reads a file that carries the TFLite identifier. Weights stay borrowed where TOSA stores
/// them in the same way.
pub(crate) fn read(bytes: &[u8]) -> Result<Model<'_>, Error> {
    let file = file::File::verified(bytes)?;
    walk::refuse_unknown_operators(file)?;
    let mut graph = graph::Graph::new(file, walk::lower_subgraph)?;
    let ports = ports::lower_main(&mut graph)?;
    let graph::Graph { scope, caveats, vela_computes_otherwise, .. } = graph;
    let tflite = (!vela_computes_otherwise).then_some(bytes.into());
    Ok(Model {
        import: Import { ports, caveats: caveats.lines(), tflite },
        ..scope.editor.finish()
    })
}
