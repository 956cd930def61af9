//! Records which operator and tensor of the file each part of the TOSA graph stems from.

use super::graph::Graph;
use crate::Model;
use crate::edit::Build;
use crate::ir::{HashMap, HashSet, Original, OriginalOperator, OriginalTensor, ValueId};

impl Graph<'_> {
    /// The TOSA operators that follow stem from the scope's operator, which is at `index`.
    pub(super) fn trace_operator(&mut self, index: usize, name: String, location: String) {
        if self.depth == 0 {
            let [inputs, outputs] = [self.operator().inputs(), self.operator().outputs()]
                .map(|list| list.into_iter().flatten().collect());
            self.original.operators.push(OriginalOperator { index, name, inputs, outputs });
        }
        self.original.by_location.insert(location.clone(), self.original.operators.len() - 1);
        self.locate(location);
    }

    /// Describes the tensors of the main graph, once it has its outputs, whose names are `ports`.
    pub(super) fn trace_tensors(&mut self, ports: &[&str]) {
        let Original { inputs, outputs, operators, .. } = &self.original;
        let used = operators.iter().flat_map(|it| it.inputs.iter().chain(&it.outputs));
        let used: Vec<i32> = inputs.iter().chain(used).chain(outputs).copied().collect();
        // The first port that a value goes to renames it, unless it is an input.
        let editor = &self.scope.editor;
        let renamed = editor.outputs().iter().copied().zip(ports.iter().copied()).rev();
        let mut renamed: HashMap<ValueId, &str> = renamed.collect();
        editor.inputs().iter().for_each(|input| _ = renamed.remove(input));

        for index in used {
            let Ok(tensor) = self.tensor(index) else { continue };
            let value = self.scope.values.get(&index).copied();
            let dims = value.map(|value| self.scope.editor.dims(value));
            let is_result = tensor.data.is_empty() && !tensor.encoding.is_pair();
            let folded = value.filter(|_| is_result).and_then(|value| self.known(value));
            let folded = folded.map(|constant| constant.data.to_vec());
            let value = value.filter(|&it| self.known(it).is_none() && !tensor.encoding.is_pair());
            let value = value.map(|value| match renamed.get(&value) {
                Some(port) => port.to_string(),
                None => self.name_of(value, index),
            });
            let element = tensor.encoding.stored.variant_name().unwrap_or_default();
            let name = tensor.short_name().into();
            let quantization = tensor.quantization();
            let traced = OriginalTensor { name, element, quantization, value, dims, folded };
            self.original.tensors.insert(index, traced);
        }
    }

    fn name_of(&mut self, value: ValueId, tensor: i32) -> String {
        if self.scope.editor.block()[value].name.is_empty() {
            let name = self.scope.fresh_name(&format!("tensor_{tensor}"));
            self.scope.editor.name(value, name);
        }
        self.scope.editor.block()[value].name.to_string()
    }
}

pub(super) fn forget_dead_values(original: &mut Original, model: &Model<'_>) {
    let values = model.main().into_iter().flat_map(|main| &main.values);
    let live: HashSet<&str> = values.map(|value| &*value.name).collect();
    for tensor in original.tensors.values_mut() {
        tensor.value.take_if(|name| !live.contains(name.as_str()));
    }
}
