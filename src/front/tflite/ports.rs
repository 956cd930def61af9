//! The model's inputs and outputs, which keep their order, names, shapes and bits.

use super::file::{Tensor, quoted};
use super::graph::Graph;
use super::refusal::{Result, ensure, unsupported};
use super::wire::TensorType;
use crate::edit::{Build, Rescale};
use crate::ir::{DType, ImportedPort, Quantization};

const NARROWED: &str = "this int64 port is an int32 here, as TOSA has no int64";

/// Lowers the first subgraph between its ports, and describes those.
pub(super) fn lower_main(graph: &mut Graph<'_>) -> Result<Vec<ImportedPort>> {
    let main = graph.scope.subgraph;
    let mut ports = Vec::new();
    // Named first, so that no other tensor takes a port's name.
    for (side, tensors) in [("input", main.inputs()), ("output", main.outputs())] {
        for (place, index) in tensors.into_iter().flatten().enumerate() {
            let tensor = graph.tensor(index)?;
            ports.push(describe(graph, &tensor, &format!("{side}_{place}"))?);
        }
    }
    let (input_ports, output_ports) = ports.split_at(main.inputs().unwrap_or_default().len());
    ensure!(!output_ports.is_empty(), "the model has no outputs");

    let mut inputs = Vec::new();
    for (port, index) in input_ports.iter().zip(main.inputs().unwrap_or_default()) {
        let Tensor { encoding, dims, .. } = graph.tensor(index)?;
        if dims.contains(&0) {
            return Err(unsupported(format!(
                "an input without elements, such as {:?},",
                port.name
            )));
        }
        let bits = graph.scope.editor.input(port.name.clone(), encoding.dtype, &dims);
        let mut value = bits;
        if port.unsigned {
            let to_signed = Rescale { input_unsigned: true, input_zp: 128, ..Rescale::default() };
            value = graph.rescale(bits, DType::I8, &to_signed);
            graph.scope.unsigned.insert(value, bits);
        }
        inputs.push(value);
    }

    let outputs = (graph.walk)(graph, &inputs)?;
    for (port, mut value) in output_ports.iter().zip(outputs) {
        if port.unsigned {
            let to_bits = Rescale { output_unsigned: true, output_zp: 128, ..Rescale::default() };
            let bits = graph.scope.unsigned.get(&value).copied();
            value = bits.unwrap_or_else(|| graph.rescale(value, DType::I8, &to_bits));
        }
        graph.scope.editor.output(port.name.clone(), value);
    }
    graph.settle()?;
    Ok(ports)
}

fn describe(graph: &mut Graph<'_>, tensor: &Tensor<'_>, if_unnamed: &str) -> Result<ImportedPort> {
    let encoding = tensor.encoding;
    match encoding.stored {
        TensorType::INT64 => graph.caveats.add(NARROWED, quoted(tensor.name)),
        TensorType::INT4 | TensorType::RESOURCE => {
            return Err(unsupported(format!("a port of type {:?}", encoding.stored)));
        }
        _ => {}
    }
    graph.count_operator()?;
    graph.spend(tensor.name.len())?;
    let (name, unsigned) = (tensor.name(), encoding.is_unsigned());
    let zero_point = encoding.zero_point as i32 + if unsigned { 128 } else { 0 };
    let quantization = Quantization { scale: encoding.scale, zero_point };
    Ok(ImportedPort {
        name: graph.scope.fresh_name(if name.is_empty() { if_unnamed } else { &name }),
        unsigned,
        quantization: (encoding.scale > 0.0 && tensor.scales.len() == 1).then_some(quantization),
    })
}
