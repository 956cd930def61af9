//! An interpreter, written from the pseudocode of the TOSA 1.0 specification.
//!
//! It covers both profiles and their extensions. Integers are bit-exact, and floats are computed in
//! `f64` and rounded once. A variable starts from its initial value, or else from zeros.
//! Where TOSA leaves a result unpredictable, a run ends in [`Error::Undefined`] instead of wrapping.
//!
//! The rewriter is tested against this module, so the two must share no arithmetic.
//!
//! ```
//! use tosa_u55::interp::{Interpreter, Options, Tensor};
//! use tosa_u55::{DType, Model};
//!
//! let model = Model::from_text("%y: i8[2] = cast %x: i32[2]\noutput %y")?;
//! let mut interpreter = Interpreter::new(&model, &Options::default())?;
//! let outputs = interpreter.run(&[Tensor::from_ints(DType::I32, &[2], [5, 200])?])?;
//! assert_eq!(outputs, [Tensor::from_ints(DType::I8, &[2], [5, -56])?]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod counted_loop;
mod error;
mod extents;
pub(crate) mod float;
mod kernels;
mod machine;
pub(crate) mod plan;
mod planner;
mod tensor;
#[cfg(test)]
mod tests;

pub use error::{Error, Fault};
pub(crate) use extents::coordinates;
pub(crate) use kernels::Call;
pub(crate) use machine::Observer;
pub(crate) use tensor::{Data, stored_width};
pub use tensor::{Scalar, Tensor};

use crate::check;
use crate::diag::Severity;
use crate::ir::{Attr, DType, Model, ValueId};
use machine::Machine;
use plan::{Graph, Plan, Step};

/// From the bytes of the operands, and a result's number, type and count of elements, to its bytes.
pub(crate) type StandIn = fn(&[Vec<u8>], usize, DType, usize) -> Vec<u8>;

/// Limits on a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// How many times WHILE_LOOP bodies may execute in one run, all loops together.
    pub max_iterations: u64,
    /// How many bytes of tensors may be alive at once. An element takes four, or eight for `i48`.
    pub max_memory: u64,
    /// Where adding a convolution's bias overflows, give the value of Arm's reference model
    /// instead of failing. It omits that REQUIRE: an int32 sum wraps and an int48 sum saturates.
    pub tolerate_bias_overflow: bool,
    /// Also fail on the wrapping that TOSA defines but the U55 may not share: a left shift into or
    /// past the sign bit, and an int32 MUL whose product does not fit.
    pub(crate) forbid_wrapping: bool,
    /// Skip the iterations of a loop that change only its counter. Firmware runs them all.
    pub(crate) skip_settled_loops: bool,
    /// What computes a CUSTOM, which is otherwise refused.
    pub(crate) stand_in: Option<StandIn>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            max_iterations: 1_000_000,
            max_memory: 512 << 20,
            tolerate_bias_overflow: false,
            forbid_wrapping: false,
            skip_settled_loops: true,
            stand_in: None,
        }
    }
}

/// An input or output of a model.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Port {
    /// The tensor's name.
    pub name: String,
    /// Its element type.
    pub dtype: DType,
    /// Its dimensions, outermost first.
    pub shape: Vec<usize>,
    /// Whether the model's own format, or the RESCALE at this port, treats its bits as unsigned. A
    /// [`Tensor`] holds the same bits read as signed.
    pub unsigned: bool,
}

/// A model that is ready to run, with the current values of its variables.
#[derive(Debug)]
pub struct Interpreter<'m> {
    plan: Plan<'m>,
    options: Options,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    variables: Vec<Option<Tensor>>,
    work_done: u64,
}

impl<'m> Interpreter<'m> {
    /// Prepares `model`, or refuses it before anything large is allocated.
    ///
    /// Operators that reach no output or variable are ignored. Beyond valid TOSA, CAST works
    /// between any two supported types, so that a splice can be compared with its source.
    pub fn new(model: &'m Model<'m>, options: &Options) -> Result<Self, Error> {
        let mut report = check::check(model, &check::Options::new(check::Target::Tosa));
        if !report.is_sound() {
            report.findings.retain(|finding| finding.severity == Severity::Error);
            return Err(Error::Invalid(report));
        }
        let plan = Plan::of(model, options)?;
        let main = plan.main();
        let ports = |ids: &[ValueId]| ids.iter().map(|&id| port(model, main, id)).collect();
        let (inputs, outputs) = (ports(&main.block.inputs), ports(&main.block.outputs));
        let variables = plan.initial_variables();
        Ok(Self { plan, options: options.clone(), inputs, outputs, variables, work_done: 0 })
    }

    /// The inputs, in the order that [`run`](Self::run) takes them.
    pub fn inputs(&self) -> &[Port] {
        &self.inputs
    }

    /// The outputs, in the order that [`run`](Self::run) returns them.
    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }

    /// Runs one inference. Variables keep their values for the next, unless this one fails.
    pub fn run(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>, Error> {
        self.run_with_progress(inputs, |_| {})
    }

    /// Like [`run`](Self::run), reporting the share of the work done, from 0 to 1.
    pub fn run_with_progress(
        &mut self,
        inputs: &[Tensor],
        mut progress: impl FnMut(f64),
    ) -> Result<Vec<Tensor>, Error> {
        let total = self.plan.main().work.max(1) as f64;
        self.run_watched(inputs, &mut |step, _, _| progress(step.work_so_far as f64 / total))
    }

    /// Gives every variable its initial value again.
    pub fn reset(&mut self) {
        self.variables = self.plan.initial_variables();
    }

    /// Like [`run`](Self::run), showing `watch` each tensor that the main graph computes.
    pub(crate) fn run_watched(
        &mut self,
        inputs: &[Tensor],
        watch: &mut dyn FnMut(&Step, ValueId, &Tensor),
    ) -> Result<Vec<Tensor>, Error> {
        struct Watch<'w>(&'w mut dyn FnMut(&Step, ValueId, &Tensor));
        impl Observer for Watch<'_> {
            fn computed(&mut self, step: &Step, id: ValueId, tensor: &Tensor) {
                self.0(step, id, tensor);
            }
        }
        self.run_observed(inputs, &mut Watch(watch))
    }

    pub(crate) fn run_observed(
        &mut self,
        inputs: &[Tensor],
        observer: &mut dyn Observer,
    ) -> Result<Vec<Tensor>, Error> {
        if inputs.len() != self.inputs.len() {
            let (expected, found) = (self.inputs.len(), inputs.len());
            return Err(Error::Input(format!("the model takes {expected} inputs, not {found}")));
        }
        for (port, tensor) in self.inputs.iter().zip(inputs) {
            port.admit(tensor)?;
        }
        let mut machine = Machine::new(&self.plan, &self.options, observer, self.variables.clone());
        let outputs = machine.execute(self.plan.main(), inputs.to_vec());
        self.work_done = self.work_done.saturating_add(machine.work_done);
        if outputs.is_ok() {
            self.variables = machine.variables;
        }
        outputs
    }

    pub(crate) fn set_max_iterations(&mut self, bound: u64) {
        self.options.max_iterations = bound;
    }

    /// The work of every run so far, in the plan's unit.
    pub(crate) fn work_done(&self) -> u64 {
        self.work_done
    }

    pub(crate) fn plan(&self) -> &Plan<'m> {
        &self.plan
    }
}

impl Port {
    pub(crate) fn admit(&self, tensor: &Tensor) -> Result<(), Error> {
        if (tensor.dtype(), tensor.shape()) == (self.dtype, &self.shape[..]) {
            return Ok(());
        }
        let (dtype, shape) = (tensor.dtype(), tensor.shape());
        Err(Error::Input(format!("expected the input {self}, found {dtype}{shape:?}")))
    }
}

/// `"image": i8[1, 96, 96, 3]`
impl std::fmt::Display for Port {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}: {}{:?}", self.name, self.dtype, self.shape)
    }
}

fn port(model: &Model<'_>, graph: &Graph<'_>, id: ValueId) -> Port {
    let block = graph.block;
    let read_unsigned = graph.wiring.consumers(id).iter().any(|&op| {
        matches!(block[op].attr, Attr::Rescale { input_unsigned: true, .. })
            && block[op].inputs.first() == Some(&id)
    });
    let written_unsigned = (graph.wiring.producer(id))
        .is_some_and(|op| matches!(block[op].attr, Attr::Rescale { output_unsigned: true, .. }));
    let value = &block[id];
    let imported = model.import.ports.iter().find(|port| port.name == value.name);
    Port {
        name: value.name.to_string(),
        dtype: value.dtype,
        shape: extents::extents(value).to_vec(),
        unsigned: read_unsigned || written_unsigned || imported.is_some_and(|port| port.unsigned),
    }
}
