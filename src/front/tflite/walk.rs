//! Lowers the operators of a subgraph, in the order of the file.

use itertools::Itertools;

use super::file::{File, quoted};
use super::graph::Graph;
use super::operators::{self, Lower};
use super::refusal::{Result, at, ensure, unsupported};
use super::wire::{self, BuiltinOperator, TensorType};
use crate::edit::Build;
use crate::format::identify::not_tosa;
use crate::ir::ValueId;

/// Names everything that has no lowering at once, so that the user learns it in one go.
pub(super) fn refuse_unknown_operators(file: File<'_>) -> Result<()> {
    const MOST_NAMED: usize = 12;
    let mut unknown = Vec::new();
    for operator in file.subgraphs().flat_map(|graph| graph.operators().unwrap_or_default()) {
        let name = match file.code(operator)? {
            (BuiltinOperator::CUSTOM, "ethos-u") => {
                let what = "Vela has already compiled this model (it has the operator \"ethos-u\")";
                return Err(not_tosa(what, "give the .tflite file that Vela was given"));
            }
            (BuiltinOperator::CUSTOM, name) => format!("custom {}", quoted(name.as_bytes())),
            (code, _) if operators::find(code).is_some() => continue,
            (code, _) => code.variant_name().map_or(format!("number {}", code.0), String::from),
        };
        if unknown.len() < MOST_NAMED && !unknown.contains(&name) {
            unknown.push(name);
        }
    }
    if unknown.is_empty() {
        return Ok(());
    }
    Err(not_tosa(
        format!("the model has operators that cannot be lowered: {}", unknown.join(", ")),
        "export it without them and do their work in the application (see docs/tflite.md)",
    ))
}

/// Lowers the subgraph of the graph's scope on `inputs`, and gives its outputs.
pub(super) fn lower_subgraph(graph: &mut Graph<'_>, inputs: &[ValueId]) -> Result<Vec<ValueId>> {
    let subgraph = graph.scope.subgraph;
    bind(graph, subgraph.inputs().unwrap_or_default(), inputs)?;
    for (number, operator) in subgraph.operators().into_iter().flatten().enumerate() {
        let (code, _) = graph.file.code(operator)?;
        graph.scope.operator = Some(operator);
        let result = graph.result_tensor().map(|tensor| format!(" -> {}", quoted(tensor.name)));
        let location = format!("{code:?} #{number}{}", result.unwrap_or_default());
        graph.scope.editor.locate(location.clone());
        graph.scope.location = location.clone();
        lower_operator(graph, operator, code).map_err(|error| at(&location, error))?;
    }
    graph.scope.folds = false;
    let outputs = subgraph.outputs().unwrap_or_default();
    graph.spend(outputs.len())?;
    outputs.iter().map(|index| graph.value_of(index)).collect()
}

fn lower_operator<'a>(
    graph: &mut Graph<'a>,
    operator: wire::Operator<'a>,
    code: BuiltinOperator,
) -> Result<()> {
    let lowering = operators::find(code).expect("unknown operators were refused");
    graph.count_operator()?;
    graph.spend(graph.operand_count())?;
    if !lowering.types.is_empty() {
        let stored = graph.operand_tensor(lowering.subject)?.encoding.stored;
        if !lowering.types.contains(&stored) {
            let known = lowering.types.iter().map(|known| format!("{known:?}")).join(", ");
            return Err(unsupported(format!("the type {stored:?} (only {known})")));
        }
    }
    let is_known = |index: i32| match graph.scope.values.get(&index) {
        Some(&value) => graph.known(value).is_some(),
        None => graph.tensor(index).map_or(true, |tensor| !tensor.is_variable),
    };
    graph.scope.folds = operator.inputs().into_iter().flatten().all(is_known);
    let results = match lowering.lower {
        Lower::One(lower) => lower(graph).map(|result| vec![result]),
        Lower::Many(lower) => lower(graph),
        Lower::Effect(lower) => return lower(graph).and_then(|()| graph.settle()),
    };
    graph.settle()?;
    bind(graph, operator.outputs().unwrap_or_default(), &results?)
}

/// Makes `values` those of `tensors`, and names them after the tensors.
fn bind(
    graph: &mut Graph<'_>,
    tensors: flatbuffers::Vector<'_, i32>,
    values: &[ValueId],
) -> Result<()> {
    const LONGEST_NAME: usize = 120;
    ensure!(tensors.len() == values.len(), "{} values for {} tensors", values.len(), tensors.len());
    for (index, &value) in tensors.iter().zip(values) {
        let tensor = graph.tensor(index)?;
        let (stored, found) = (tensor.encoding.stored, graph.dtype(value));
        if stored == TensorType::RESOURCE {
            return Err(unsupported("passing on the handle of a variable"));
        }
        if tensor.encoding.dtype != found || stored == TensorType::INT4 {
            return Err(unsupported(format!("giving {} the type {stored:?}", quoted(tensor.name))));
        }
        graph.scope.values.insert(index, value);
        let name = String::from_utf8_lossy(&tensor.name[..tensor.name.len().min(LONGEST_NAME)]);
        if !name.is_empty() && graph.scope.names.insert(name.to_string()) {
            graph.scope.editor.name(value, name);
        }
    }
    Ok(())
}
