use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Subject, Symptom};
use crate::fusion::Fusion;
use crate::ir::{Block, HashSet};

pub(super) const FAULT: Fault = Fault {
    code: "U129",
    name: "nul-in-name",
    summary: "A tensor's name holds a NUL character.",
    explanation: "Vela reads some names as C strings and others whole, and then does not find the \
        tensor.",
    cause: "`LoadGraphs` in `tosa_reader.cpp`",
    scope: Scope::Always,
    example: "\
%y: i8[4] = clamp %\"a\\0b\": i8[4] {min_val = 0, max_val = 1}
output %y",
    remedy: "rename the tensor, with `_` for each NUL",
    detector: Detector::Graph(detect),
};

fn detect(vela: &Fusion<'_>) -> Vec<(Subject, Symptom)> {
    let found = |value| {
        let cure = Cure::Amend(rename);
        (
            Subject::Value(value),
            Symptom::new("Vela cuts a tensor's name short", Place::Whole, "it holds a NUL", cure),
        )
    };
    vela.block
        .value_ids()
        .filter(|&value| vela.block[value].name.contains('\0'))
        .map(found)
        .collect()
}

fn rename(block: &mut Block<'_>) {
    let mut taken: HashSet<String> =
        block.values.iter().map(|value| value.name.to_string()).collect();
    for value in block.values.iter_mut().filter(|value| value.name.contains('\0')) {
        let mut name = value.name.replace('\0', "_");
        while !taken.insert(name.clone()) {
            name.push('_');
        }
        value.name = name.into();
    }
}
