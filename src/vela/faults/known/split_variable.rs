use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Subject, Symptom};
use crate::faults::variables;
use crate::fusion::Fusion;
use crate::ir::{Block, HashMap, ValueId};

pub(super) const FAULT: Fault = Fault {
    code: "U131",
    name: "split-variable",
    summary: "Two tensors stand for one variable.",
    explanation: "TOSA knows a variable by its `variable_name`, and Vela by its tensor's name. \
        What is written to one tensor then never reaches the readers of the other.",
    cause: "`LoadGraphs` in `tosa_reader.cpp`, which never reads `variable_name`",
    scope: Scope::Variables,
    example: "\
tensor %read: i32[4] {variable = true, variable_name = \"sum\"}
tensor %written: i32[4] {variable = true, variable_name = \"sum\"}
%step: i32[4] = cast %x: i8[4]
%written = add %read, %step
%y: i32[4] = abs %written
output %y",
    remedy: "use one tensor for each variable",
    detector: Detector::Variables(detect),
};

fn detect(vela: &Fusion<'_>) -> Vec<(Subject, Symptom)> {
    let found = |pair: (ValueId, ValueId)| {
        let cure = match can_merge(pair, vela.block) {
            true => Cure::Amend(merge),
            false => Cure::None("the second tensor is an output, or has another type or shape"),
        };
        let message = "Vela takes two tensors of one variable for two variables";
        let label = "another tensor has this `variable_name`";
        (Subject::Value(pair.0), Symptom::new(message, Place::Whole, label, cure))
    };
    variables::seconds(vela.block).into_iter().map(found).collect()
}

fn can_merge((second, first): (ValueId, ValueId), block: &Block<'_>) -> bool {
    let is_alike =
        block[second].dtype == block[first].dtype && block[second].dims == block[first].dims;
    is_alike && !block.outputs.contains(&second)
}

fn merge(block: &mut Block<'_>) {
    let mut pairs = variables::seconds(block);
    pairs.retain(|&pair| can_merge(pair, block));
    for &(second, first) in &pairs {
        if block[first].data.is_empty() {
            block[first].data = block[second].data.clone();
        }
    }
    let firsts: HashMap<ValueId, ValueId> = pairs.into_iter().collect();
    for value in block.ops.iter_mut().flat_map(|op| op.inputs.iter_mut().chain(&mut op.outputs)) {
        *value = *firsts.get(value).unwrap_or(value);
    }
}
