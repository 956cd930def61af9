//! Operators without a lowering, which become TOSA's CUSTOM on the bytes of the file's own types.
//!
//! A custom operator has the domain `tflite` and its options as they are. A builtin one has
//! `tflite.builtin`, and a flatbuffer whose root is its table of options. An element of 64 bits is
//! two of 32, along one more axis.

use super::prelude::*;
use crate::ir::{Attr, Op, OpKind, Value};
use crate::tflite::file::quoted;
use crate::tflite::options::RawOptions;
use crate::tflite::wire::BuiltinOperator;

pub(in crate::front::tflite) fn opaque(graph: &mut Graph<'_>, name: &str) -> Result<Vec<ValueId>> {
    let attr = attribute(graph, name)?;
    let mut inputs = Vec::new();
    for place in 0..graph.operand_count() {
        if graph.has_operand(place) {
            inputs.push(bytes_of(graph, place)?);
        }
    }
    let (mut outputs, mut tensors) = (Vec::new(), Vec::new());
    for index in graph.operator().outputs().into_iter().flatten() {
        let tensor = graph.tensor(index)?;
        let (name, mut dims) = (quoted(tensor.name), tensor.dims);
        if dims.contains(&0)
            || tensor.signature.iter().skip(1).any(|&dim| dim < 0)
            || graph.is_resized
        {
            return Err(unsupported(format!(
                "an opaque result whose shape is open, as {name} is,"
            )));
        }
        if tensor.encoding.stored == TensorType::INT64 {
            return Err(unsupported(format!("an opaque result of type INT64, as {name} is,")));
        }
        dims.extend(tensor.encoding.is_pair().then_some(2));
        outputs.push(graph.scope.editor.add_value(Value::tensor("", tensor.encoding.dtype, &dims)));
        tensors.push((index, tensor.encoding));
    }
    if outputs.is_empty() {
        return Err(unsupported("an opaque operator without results"));
    }
    graph.scope.editor.add_op(Op::new(OpKind::Custom, attr, &inputs, &outputs));

    let unpack = |(value, (index, encoding)): (ValueId, (i32, Encoding))| {
        if !encoding.is_pair() {
            return graph.held(value, encoding);
        }
        let mut dims = graph.dims(value);
        dims.pop();
        let [first, second] = [0, 1].map(|half| {
            let half = graph.part(value, dims.len(), half, 1);
            graph.shaped(half, &dims)
        });
        graph.scope.seconds.insert(index, second);
        first
    };
    Ok(outputs.into_iter().zip(tensors).map(unpack).collect())
}

fn attribute(graph: &mut Graph<'_>, name: &str) -> Result<Attr> {
    let operator = graph.operator();
    let (domain, name, options) = match graph.file.code(operator)? {
        (BuiltinOperator::CUSTOM, own) => {
            ("tflite", own, graph.file.custom_options(operator)?.into())
        }
        (code, _) => {
            let has_lists = [BuiltinOperator::BUCKETIZE, BuiltinOperator::CONCAT_EMBEDDINGS];
            if has_lists.contains(&code) || operator.builtin_options_2_type() != 0 {
                return Err(unsupported("this operator"));
            }
            let options = RawOptions::of(graph.file, operator)?.map(|options| options.alone());
            ("tflite.builtin", name, options.unwrap_or_default())
        }
    };
    graph.spend(name.len() + options.len())?;
    Ok(Attr::Custom {
        operator_name: Some(name.into()),
        domain_name: Some(domain.into()),
        implementation_attrs: options.into(),
    })
}

fn bytes_of(graph: &mut Graph<'_>, place: usize) -> Result<ValueId> {
    let (index, tensor) = (graph.operand_index(place)?, graph.operand_tensor(place)?);
    let is_double = tensor.encoding.is_pair() || tensor.encoding.stored == TensorType::INT64;
    if tensor.is_variable || tensor.encoding.stored == TensorType::INT4 {
        let name = quoted(tensor.name);
        return Err(unsupported(format!(
            "an opaque operator on a variable or an INT4, as {name} is,"
        )));
    }
    if !tensor.data.is_empty() {
        let dims = [&tensor.dims[..], if is_double { &[2] } else { &[] }].concat();
        return Ok(graph.constant_bytes(tensor.encoding.dtype, &dims, tensor.data));
    }
    let Operand { value, mut dims, encoding } = graph.operand(place)?;
    if !is_double {
        return Ok(graph.true_bits(value, encoding));
    }
    let second = graph.scope.seconds.get(&index).copied();
    let second = second.unwrap_or_else(|| graph.floored_shift(value, 31));
    dims.push(1);
    let halves = [value, second].map(|half| graph.shaped(half, &dims));
    Ok(graph.concat(&halves, dims.len() - 1))
}
