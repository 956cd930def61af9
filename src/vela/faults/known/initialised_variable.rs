use crate::faults::fault::{Cure, Detector, Fault, Place, Scope, Subject, Symptom};
use crate::faults::variables;
use crate::fusion::Fusion;

pub(super) const FAULT: Fault = Fault {
    code: "U116",
    name: "initialised-variable",
    summary: "A variable has an initial value, so Vela takes it for a constant.",
    explanation: "Vela calls any tensor with data a constant, and places it among the weights. \
        The command stream then does not keep the variable's state in writable memory.",
    cause: "`InitSchedulerTensor` in `scheduler_packing.cpp`",
    scope: Scope::Variables,
    example: "\
tensor %sum: i32[4] (1, 2, 3, 4) {variable = true}
%sum = add %sum, %x: i32[4]
%y: i32[4] = abs %sum
output %y",
    remedy: "pass the state as an input and an output, or leave out the initial value and set it \
        in the firmware",
    detector: Detector::Variables(detect),
};

fn detect(vela: &Fusion<'_>) -> Vec<(Subject, Symptom)> {
    let writers = variables::writers(vela.block);
    let found = |variable| {
        let value = &vela.block[variable];
        let first =
            *writers.get(variables::identity(value)).filter(|_| !value.data.is_empty())?.first()?;
        let cure = Cure::None("Vela has no way to give a variable its first value");
        let message = "Vela takes a variable with an initial value for a constant";
        Some((
            Subject::Op(first),
            Symptom::new(message, Place::Result, "this variable has data", cure),
        ))
    };
    variables::all(vela.block).filter_map(found).collect()
}
