//! The user's model as a TFLite document, with its graph for the first subgraph.

use super::cut::{NpuPart, Piece};
use crate::firmware::prepare::Prepared;
use crate::firmware::{Error, describe};
use crate::ir::{DType, Model, Original, OriginalTensor, ValueId};
use crate::program::{Port, Program};
use crate::tflite::document::{Document, MEMORY_PLAN, Subgraph, Tensor, TensorType};

/// The operators that were lowered and are needed. Each tensor has its true shape, and what was
/// computed from constants is a constant.
pub(super) fn of_tflite<'m>(
    model: &'m Model<'_>,
    original: &Original,
    warnings: &mut Vec<String>,
) -> Result<Document<'m>, Error> {
    let mut document = Document::read(&model.import.bytes)?;
    let chosen = original.subgraph as usize;
    let mut main = document.subgraphs[chosen].clone();
    for (&index, traced) in &original.tensors {
        correct(&mut main.tensors[index as usize], traced);
    }
    [main.inputs, main.outputs] = [&original.inputs, &original.outputs]
        .map(|ports| ports.iter().map(|&index| index as usize).collect());

    let mut is_needed = vec![false; main.tensors.len()];
    main.outputs.iter().for_each(|&output| is_needed[output] = true);
    let mut operators = Vec::new();
    for operator in original.operators.iter().rev().map(|lowered| &main.operators[lowered.index]) {
        let computes = |&result: &usize| is_needed[result] && main.tensors[result].data.is_empty();
        if operator.outputs.is_empty() || operator.outputs.iter().any(computes) {
            operator.operands().for_each(|operand| is_needed[operand] = true);
            operators.push(operator.clone());
        }
    }
    operators.reverse();
    main.operators = operators;

    document.subgraphs[0] = main;
    document.metadata.retain(|&(name, _)| name != MEMORY_PLAN);
    for other in document.signatures.extract_if(.., |signature| signature.subgraph != chosen) {
        let key = other.key;
        warnings.push(format!("the signature {key:?} is left out: TFLite Micro runs one graph"));
    }
    Ok(document)
}

fn correct(tensor: &mut Tensor<'_>, traced: &OriginalTensor) {
    if let Some(dims) = traced.dims.as_ref().filter(|_| tensor.is_passed()) {
        tensor.shape.clone_from(dims);
    }
    let Some(folded) = traced.folded.as_ref().filter(|_| !tensor.is_variable) else { return };
    let widened = |word: &[u8; 4]| i64::from(i32::from_le_bytes(*word)).to_le_bytes();
    let data: Vec<u8> = match tensor.stored {
        TensorType::UINT8 => folded.iter().map(|byte| byte ^ 0x80).collect(),
        TensorType::INT64 => folded.as_chunks().0.iter().flat_map(widened).collect(),
        _ => folded.clone(),
    };
    if let Some(data) = data.get(..tensor.size() as usize) {
        tensor.data = data.to_vec().into();
    }
}

/// A TOSA model has no operators of TFLite's, so it is one part between its ports.
pub(super) fn of_tosa(prepared: &Prepared<'_>) -> Result<(Document<'static>, Piece), Error> {
    let model = &*prepared.model;
    let block = model.main().ok_or_else(Error::no_graph)?;
    let ports = |ids: &[ValueId]| vec![Port::bytes(0, 0); ids.len()];
    let (inputs, outputs) = (ports(&block.inputs), ports(&block.outputs));
    let mut described = Program { inputs, outputs, ..Program::default() };
    describe::annotate(&mut described, model);

    let mut main = Subgraph::default();
    let mut add = |(&id, port): (&ValueId, &Port)| {
        let value = &block[id];
        let stored = match (value.dtype, port.unsigned) {
            (DType::Bool, _) => TensorType::BOOL,
            (DType::I8, true) => TensorType::UINT8,
            (DType::I4 | DType::I8, _) => TensorType::INT8,
            (DType::I16, true) => TensorType::UINT16,
            (DType::I16, false) => TensorType::INT16,
            (DType::I32, _) => TensorType::INT32,
            // The part is rejected, with its operators named.
            _ => TensorType::INT64,
        };
        main.add(Tensor {
            name: Some(value.name.as_bytes().to_vec().into()),
            stored,
            shape: value.dims.to_vec(),
            scales: port.quantization.iter().map(|known| known.scale).collect(),
            zero_points: port.quantization.iter().map(|known| known.zero_point.into()).collect(),
            ..Tensor::default()
        })
    };
    let inputs: Vec<usize> = block.inputs.iter().zip(&described.inputs).map(&mut add).collect();
    let outputs: Vec<usize> = block.outputs.iter().zip(&described.outputs).map(add).collect();
    (main.inputs, main.outputs) = (inputs.clone(), outputs.clone());
    let part = NpuPart { operators: Vec::new(), model: model.clone().detached(), inputs, outputs };
    Ok((Document { subgraphs: vec![main], ..Document::default() }, Piece::Npu(part.into())))
}
