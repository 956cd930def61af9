//! The model's inputs and outputs, which keep their order, names, shapes and bits.

use super::file::{MAX_ELEMENTS, Tensor, quoted};
use super::graph::Graph;
use super::refusal::{Result, at_these_sizes, ensure, unsupported};
use super::select::Selection;
use super::wide;
use super::wire::TensorType;
use crate::ir::{ImportedPort, element_count};

const NARROWED: &str = "this int64 port is an int32 here, as TOSA has no int64";

/// Lowers the scope's subgraph between its ports, and describes those.
pub(super) fn lower_main(
    graph: &mut Graph<'_>,
    selection: &Selection,
) -> Result<Vec<ImportedPort>> {
    let main = graph.scope.subgraph;
    graph.scope.ends = selection.ends(main)?;
    let [inputs, outputs]: [Vec<i32>; 2] =
        [main.inputs(), main.outputs()].map(|list| list.into_iter().flatten().collect());
    let outputs = graph.scope.ends.clone().unwrap_or(outputs);
    ensure!(!outputs.is_empty(), "the model has no outputs");
    let mut ports = Vec::new();
    // Named first, so that no other tensor takes a port's name.
    for (side, tensors) in [("input", &inputs), ("output", &outputs)] {
        for (place, &index) in tensors.iter().enumerate() {
            let tensor = graph.tensor(index)?;
            ports.push(describe(graph, &tensor, &format!("{side}_{place}"))?);
        }
    }
    let names: Vec<&str> = ports.iter().map(|port| &*port.name).collect();
    let (input_names, output_names) = names.split_at(inputs.len());

    let declared =
        input_names.iter().zip(&inputs).map(|(&name, &it)| Ok((name, graph.tensor(it)?)));
    let declared = declared.collect::<Result<Vec<_>>>()?;
    let mut values = Vec::new();
    for ((name, tensor), dims) in declared.iter().zip(selection.input_dims(&declared)?) {
        if !element_count(&dims).is_some_and(|count| (1..=MAX_ELEMENTS).contains(&count)) {
            return Err(unsupported(format!("an input of shape {dims:?}, such as {name:?},")));
        }
        graph.is_resized |= dims != tensor.dims;
        let bits = graph.scope.editor.input(name.to_string(), tensor.encoding.dtype, &dims);
        values.push(graph.held(bits, tensor.encoding));
    }

    let results = (graph.walk)(graph, &values);
    let results = if graph.is_resized { results.map_err(at_these_sizes) } else { results }?;
    wide::prove(&graph.scope)?;
    for ((name, &index), value) in output_names.iter().zip(&outputs).zip(results) {
        let bits = graph.true_bits(value, graph.tensor(index)?.encoding);
        graph.scope.editor.output(name.to_string(), bits);
    }
    graph.settle()?;
    (graph.original.inputs, graph.original.outputs) = (inputs, outputs);
    graph.trace_tensors(output_names);
    Ok(ports)
}

fn describe(graph: &mut Graph<'_>, tensor: &Tensor<'_>, if_unnamed: &str) -> Result<ImportedPort> {
    let encoding = tensor.encoding;
    match encoding.stored {
        TensorType::INT64 => graph.caveats.add(NARROWED, quoted(tensor.name)),
        stored
            if encoding.is_foreign()
                || matches!(stored, TensorType::INT4 | TensorType::RESOURCE) =>
        {
            return Err(unsupported(format!("a port of type {:?}", encoding.stored)));
        }
        _ => {}
    }
    graph.count_operator()?;
    graph.spend(tensor.name.len())?;
    let name = tensor.name();
    Ok(ImportedPort {
        name: graph.scope.fresh_name(if name.is_empty() { if_unnamed } else { &name }),
        unsigned: encoding.is_unsigned(),
        quantization: tensor.quantization(),
    })
}
