//! Takes recognised steps out of the graph.

use super::dequantize::Dequantizer;
use super::quantize::Quantizer;
use crate::edit::{Build, Editor};
use crate::ir::{HashMap, OpId, Value, ValueId};
use crate::ranges::Range;

/// For each value that was replaced, the integers that stand for it.
pub(super) type Replaced = HashMap<ValueId, ValueId>;

pub(super) fn cut_input(graph: &mut Editor<'_>, quantizer: &Quantizer, replaced: &mut Replaced) {
    let mut integers = Replaced::default();
    integers.insert(quantizer.input, graph.retype_input(quantizer.input, quantizer.dtype));
    for &(op, operand) in &quantizer.moves {
        let moved = repeat_on(graph, op, integers[&operand]);
        integers.insert(graph.results(op)[0], moved);
    }
    for end in &quantizer.ends {
        let (result, mut value) = (graph.results(end.op)[0], integers[&end.source]);
        graph.at(end.op);
        if end.range != Range::of_type(quantizer.dtype) {
            value = graph.clamp(value, end.range.lo, end.range.hi);
        }
        graph.replace_uses(result, value);
        replaced.insert(result, value);
    }
}

/// Other operators may go on reading the float.
pub(super) fn cut_output(graph: &mut Editor<'_>, dequantizer: &Dequantizer, replaced: &Replaced) {
    let source = replaced.get(&dequantizer.source).copied().unwrap_or(dequantizer.source);
    let value = dequantizer.moves.iter().fold(source, |value, &op| repeat_on(graph, op, value));
    for index in 0..graph.outputs().len() {
        if graph.outputs()[index] == dequantizer.output {
            graph.set_output(index, value);
        }
    }
}

/// Adds `op`, which only moves elements, with `operand` as its first operand. The shapes may still
/// be dynamic, so they are copied rather than inferred.
fn repeat_on(graph: &mut Editor<'_>, op: OpId, operand: ValueId) -> ValueId {
    let mut copy = graph.block()[op].clone();
    let result = Value::tensor("", graph.dtype(operand), &graph.dims(copy.outputs[0]));
    let result = graph.add_value(result);
    (copy.inputs[0], copy.outputs[0]) = (operand, result);
    graph.at(op);
    graph.add_op(copy);
    result
}
