//! The calls of functions that the firmware supplies, for operators that we do not know.

use super::names::Names;
use super::steps;
use crate::cpu::Opaque;
use crate::firmware::Compiled;
use crate::firmware::link::stored_type;
use crate::program::{Place, Port, Step};

pub(super) struct Supplied<'m> {
    pub operator: &'m Opaque,
    /// The operands and then the results, each with its region.
    pub tensors: Vec<(Port, u8)>,
    pub input_count: usize,
}

/// In the order of [`Step::walk`].
pub(super) fn calls(model: &Compiled) -> Vec<Supplied<'_>> {
    let mut calls = Vec::new();
    Step::walk(&model.program.run, &mut |step| {
        let Step::Cpu(call) = step else { return };
        let Some(operator) = call.kernel.opaque() else { return };
        let placed = operator.tensors.iter().zip(steps::places(call).zip(call.kernel.sizes()));
        let tensors = placed.map(|((dtype, shape), (place, size))| {
            let (Place::Scratch(offset) | Place::Weights(offset)) = place;
            let port = Port {
                name: String::new(),
                dtype: stored_type(*dtype),
                unsigned: false,
                shape: shape.clone(),
                offset,
                size,
                quantization: None,
                zero_point: None,
            };
            (port, u8::from(matches!(place, Place::Scratch(_))))
        });
        let mut tensors: Vec<_> = tensors.collect();
        add_meanings(model, operator, &mut tensors);
        calls.push(Supplied { operator, tensors, input_count: call.operands.len() });
    });
    calls
}

/// A `.tflite` file also has the signs, scales and zero points.
fn add_meanings(model: &Compiled, operator: &Opaque, tensors: &mut [(Port, u8)]) {
    let Some(file) = &model.source.import.original else { return };
    let Some(original) = file.operator_at(&operator.location) else { return };
    let present = original.inputs.iter().chain(&original.outputs).filter(|&&index| index >= 0);
    for ((port, _), index) in tensors.iter_mut().zip(present) {
        if let Some(tensor) = file.tensors.get(index) {
            port.unsigned = tensor.element.starts_with("UINT");
            port.quantization = tensor.quantization;
        }
    }
}

/// Operators whose names differ only in case or punctuation share a function.
pub(super) fn function(names: &Names, operator: &Opaque) -> String {
    let words = operator.name.split(|letter: char| !letter.is_ascii_alphanumeric());
    let word = itertools::join(words.filter(|word| !word.is_empty()), "_");
    format!("{}_operator_{}", names.prefix, word.to_ascii_lowercase())
}
