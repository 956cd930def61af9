//! Lowers the operators of a subgraph, in the order of the file.

use itertools::Itertools;

use super::file::{File, quoted};
use super::graph::Graph;
use super::lower::{detection, opaque};
use super::operators::{self, Lower, Lowering};
use super::refusal::{Result, at, ensure, unsupported};
use super::wire::{BuiltinOperator, TensorType};
use super::{audit, select, wide};
use crate::diag::printable;
use crate::edit::Build;
use crate::format::identify::not_tosa;
use crate::ir::{DType, ValueId};

const AFTER_FLOATS: &str = "it decides on floats whose last bits depend on the order of a sum or on \
    the C library, in LiteRT too, so a result at the very edge can fall to either side";

pub(super) fn refuse_compiled(file: File<'_>) -> Result<()> {
    for operator in file.subgraphs().flat_map(|graph| graph.operators().unwrap_or_default()) {
        if file.code(operator)? == (BuiltinOperator::CUSTOM, "ethos-u") {
            let what = "Vela has already compiled this model (it has the operator \"ethos-u\")";
            return Err(not_tosa(what, "give the .tflite file that Vela was given"));
        }
    }
    Ok(())
}

/// Lowers the subgraph of the graph's scope on `inputs`, and gives its outputs.
pub(super) fn lower_subgraph(graph: &mut Graph<'_>, inputs: &[ValueId]) -> Result<Vec<ValueId>> {
    let (subgraph, ends) = (graph.scope.subgraph, graph.scope.ends.take());
    let needed = ends.as_ref().map(|ends| select::needed(graph.file, subgraph, ends));
    let caller = graph.original.operators.last().filter(|_| graph.depth > 0);
    let caller = caller.map(|it| format!(" in {} #{}", it.name, it.index)).unwrap_or_default();
    bind(graph, subgraph.inputs().unwrap_or_default(), inputs)?;
    for (number, operator) in subgraph.operators().into_iter().flatten().enumerate() {
        if needed.as_ref().is_some_and(|needed| !needed.contains(&number)) {
            continue;
        }
        let (code, custom) = graph.file.code(operator)?;
        let name = match code {
            BuiltinOperator::CUSTOM => printable(custom, 80),
            _ => code.variant_name().map_or_else(|| format!("BUILTIN_{}", code.0), String::from),
        };
        graph.scope.operator = Some(operator);
        graph.count_operator()?;
        graph.spend(graph.operand_count() + graph.result_count())?;
        let result = graph.result_tensor().map(|tensor| format!(" -> {}", quoted(tensor.name)));
        let location = format!("{name} #{number}{}{caller}", result.unwrap_or_default());
        graph.trace_operator(number, name.clone(), location.clone());
        lower_operator(graph, code, &name).map_err(|error| at(&location, error))?;
    }
    graph.scope.folds = false;
    let outputs = ends.unwrap_or_else(|| subgraph.outputs().into_iter().flatten().collect());
    graph.spend(outputs.len())?;
    outputs.into_iter().map(|index| graph.value_of(index)).collect()
}

fn lower_operator(graph: &mut Graph<'_>, code: BuiltinOperator, name: &str) -> Result<()> {
    let (operands, outputs) = (graph.operator().inputs(), graph.operator().outputs());
    let is_known = |index: i32| match graph.scope.values.get(&index) {
        Some(&value) => graph.known(value).is_some(),
        None => graph.tensor(index).map_or(true, |tensor| !tensor.is_variable),
    };
    graph.scope.folds = operands.into_iter().flatten().all(is_known);
    graph.scope.operands_seen.set(0);
    graph.scope.by_channel.clear();
    let is_detection = (code, name) == (BuiltinOperator::CUSTOM, detection::NAME);
    let lowering = if is_detection { Some(&operators::DETECTION) } else { operators::find(code) };
    let results = match lowering {
        Some(lowering) => lower_known(graph, lowering)?,
        None => opaque::opaque(graph, name)?,
    };
    graph.settle()?;
    if results.is_empty() {
        return Ok(());
    }
    follow_floats(graph, code, &results);
    bind(graph, outputs.unwrap_or_default(), &results)
}

/// Gives no values where the results have none.
fn lower_known(graph: &mut Graph<'_>, lowering: &Lowering) -> Result<Vec<ValueId>> {
    let &Lowering { code, subject, types, lower } = lowering;
    if !types.is_empty() {
        let stored = graph.operand_tensor(subject)?.encoding.stored;
        if !types.contains(&stored) {
            let known = types.iter().map(|known| format!("{known:?}")).join(", ");
            return Err(unsupported(format!("the type {stored:?} (only {known})")));
        }
    }
    audit::options(graph, code)?;
    let makes_int64 = graph.result().is_ok_and(|result| result.stored == TensorType::INT64);
    graph.scope.grows = makes_int64 && wide::can_grow(code);
    let run = |graph: &mut Graph<'_>| match lower {
        Lower::One(lower) => lower(graph).map(|result| vec![result]),
        Lower::Many(lower) => lower(graph),
        Lower::Effect(lower) => lower(graph).map(|()| Vec::new()),
    };
    let results = run(graph);
    graph.scope.grows = false;
    graph.settle()?;
    let results = results?;
    if matches!(lower, Lower::Many(_)) && results.is_empty() {
        graph.scope.empty.extend(graph.operator().outputs().into_iter().flatten());
    }
    let moves = types.is_empty() || code == BuiltinOperator::GATHER;
    audit::tensors(graph, code, moves)?;

    // The second halves of pairs take the same way as the first.
    let operands = graph.operator().inputs().into_iter().flatten();
    let pairs = operands.filter(|index| graph.scope.seconds.contains_key(index)).collect_vec();
    if moves && !pairs.is_empty() {
        let (Lower::One(_) | Lower::Many(_), false) = (lower, code == BuiltinOperator::WHILE)
        else {
            return Err(unsupported("carrying a COMPLEX64 or a UINT64"));
        };
        let firsts = pairs.iter().map(|index| (*index, graph.scope.values[index])).collect_vec();
        let seconds = pairs.iter().map(|index| (*index, graph.scope.seconds[index])).collect_vec();
        graph.scope.values.extend(seconds);
        for (index, second) in graph.operator().outputs().into_iter().flatten().zip(run(graph)?) {
            if graph.tensor(index)?.encoding.is_pair() {
                graph.scope.seconds.insert(index, second);
            }
        }
        graph.scope.values.extend(firsts);
    }
    Ok(results)
}

/// Notes which floats are not LiteRT's to the last bit, and warns where an integer depends on one.
fn follow_floats(graph: &mut Graph<'_>, code: BuiltinOperator, results: &[ValueId]) {
    let operands = graph.operator().inputs().into_iter().flatten();
    let mut operands = operands.filter_map(|index| graph.scope.values.get(&index));
    let is_doubtful = |value: &ValueId| {
        let is_tabulated = code == BuiltinOperator::QUANTIZE
            && graph.scope.tabulated.contains_key(value)
            && graph.dtype(results[0]) == DType::I8;
        graph.scope.approximate.contains(value) && !is_tabulated
    };
    let inherits = operands.any(is_doubtful);
    for &result in results {
        if graph.dtype(result).is_float() {
            if inherits || operators::APPROXIMATE.contains(&code) {
                graph.scope.approximate.insert(result);
            }
        } else if inherits && graph.known(result).is_none() {
            graph.caveat(AFTER_FLOATS);
        }
    }
}

/// Makes `values` those of `tensors`, and names them after the tensors.
fn bind(
    graph: &mut Graph<'_>,
    tensors: flatbuffers::Vector<'_, i32>,
    values: &[ValueId],
) -> Result<()> {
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
        if tensor.encoding.is_pair() && !graph.scope.seconds.contains_key(&index) {
            return Err(unsupported(format!("the type {stored:?} for {}", quoted(tensor.name))));
        }
        graph.scope.values.insert(index, value);
        let name = tensor.short_name();
        if !name.is_empty() && graph.scope.names.insert(name.to_string()) {
            graph.scope.editor.name(value, name);
        }
    }
    Ok(())
}
