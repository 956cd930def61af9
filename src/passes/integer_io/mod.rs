//! Cuts the float quantize and dequantize steps off a model's ports, for the firmware to apply.

mod dequantize;
mod edit;
mod quantize;
mod scalar;
#[cfg(test)]
mod tests;

use serde::Serialize;

use crate::edit::{Build, Editor};
pub use crate::ir::Quantization;
use crate::ir::{DType, Model, Wiring};

/// Which side of the model a port is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// The firmware writes `round(real / scale) + zero_point`, saturated to the port's type.
    Input,
    /// The firmware reads `scale * (integer - zero_point)`.
    Output,
}

/// A port that was f32 and is now an integer. Its name, place and shape are unchanged.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct QuantizedPort {
    /// The tensor's name.
    pub name: String,
    /// Input or output.
    pub direction: Direction,
    /// The port's new type.
    pub dtype: DType,
    /// The step that was cut off.
    #[serde(flatten)]
    pub quantization: Quantization,
}

/// Cuts every port that can be cut and lists them, inputs first. Any other float stays as it is.
/// The model need not be valid.
pub(crate) fn cut(model: &mut Model<'_>) -> Vec<QuantizedPort> {
    let Some(main) = model.main_id() else { return Vec::new() };
    let block = &mut model[main];
    if !block.inputs.iter().chain(&block.outputs).any(|&port| block[port].dtype == DType::F32) {
        return Vec::new();
    }
    let wiring = Wiring::of(block);
    if !wiring.defects().is_empty() {
        return Vec::new();
    }
    let inputs = quantize::find(block, &wiring);
    let outputs = dequantize::find(block, &wiring);
    if inputs.is_empty() && outputs.is_empty() {
        return Vec::new();
    }
    let port = |name: &str, direction, dtype, quantization| QuantizedPort {
        name: name.to_owned(),
        direction,
        dtype,
        quantization,
    };
    let (mut ports, mut replaced) = (Vec::new(), edit::Replaced::default());
    let mut graph = Editor::of_block(std::mem::take(block));
    for input in &inputs {
        let name = &graph.block()[input.input].name;
        ports.push(port(name, Direction::Input, input.dtype, input.quantization));
        edit::cut_input(&mut graph, input, &mut replaced);
    }
    for output in &outputs {
        let (name, dtype) = (&graph.block()[output.output].name, graph.dtype(output.source));
        ports.push(port(name, Direction::Output, dtype, output.quantization));
        edit::cut_output(&mut graph, output, &replaced);
    }
    *block = graph.finish_block();
    ports
}
