//! Carries out a plan: moves tensors between kernels, follows control flow and keeps variables.

use super::counted_loop::Counter;
use super::kernels::Call;
use super::plan::{Action, Graph, Plan, Step};
use super::tensor::extents;
use super::{Error, Fault, Options, Tensor};
use crate::ir::{Site, ValueId};

/// Sees each float tensor that an operator computes, in any graph, and may replace it.
pub(crate) type Settle<'s> = dyn FnMut(Site, &Call<'_>, &mut Tensor) + 's;

/// The state of one run.
pub(super) struct Machine<'p, 'm, 's> {
    plan: &'p Plan<'m>,
    options: &'p Options,
    settle: &'p mut Settle<'s>,
    pub variables: Vec<Option<Tensor>>,
    pub work_done: u64,
    iterations: u64,
}

impl<'p, 'm, 's> Machine<'p, 'm, 's> {
    pub(super) fn new(
        plan: &'p Plan<'m>,
        options: &'p Options,
        settle: &'p mut Settle<'s>,
        variables: Vec<Option<Tensor>>,
    ) -> Self {
        Self { plan, options, settle, variables, work_done: 0, iterations: 0 }
    }

    pub(super) fn execute(
        &mut self,
        graph: &Graph<'m>,
        inputs: Vec<Tensor>,
        watch: &mut dyn FnMut(&Step, ValueId, &Tensor),
    ) -> Result<Vec<Tensor>, Error> {
        let block = graph.block;
        self.work_done = self.work_done.saturating_add(graph.work);
        let mut slots = vec![None; block.values.len()];
        for (&id, tensor) in block.inputs.iter().zip(inputs) {
            *self.home(graph, &mut slots, id) = Some(tensor);
        }
        let (mut operands, mut results) = (Vec::new(), Vec::new());
        for step in &graph.steps {
            let op = block.view(step.op);
            let undefined = |element, reason| {
                Error::Undefined(Box::new(Fault::new(op, step.op, element, reason)))
            };
            operands.extend(op.inputs.iter().map(|&id| self.read(graph, &mut slots, id)));
            for id in &step.frees {
                slots[id.index()] = None;
            }
            match &step.action {
                Action::Compute(kernel) => {
                    for (result, value) in op.output_values().enumerate() {
                        let (dtype, shape, options) = (value.dtype, &extents(value), self.options);
                        let call = Call { op, operands: &operands, result, dtype, shape, options };
                        let mut tensor = kernel(&call)
                            .map_err(|failure| undefined(failure.element, failure.reason))?;
                        if dtype.is_float() {
                            (self.settle)(graph.origin(step.op), &call, &mut tensor);
                        }
                        results.push(tensor);
                    }
                }
                Action::Initialize => {
                    let current = self.home(graph, &mut slots, op.outputs[0]).take();
                    results.push(current.unwrap_or_else(|| operands[0].clone()));
                }
                &Action::Branch { then, otherwise } => {
                    let arguments = operands.split_off(1);
                    let taken = if operands[0].cell(0) != 0 { then } else { otherwise };
                    results = self.call(step, taken, arguments)?;
                }
                &Action::Loop { condition, body, counter } => {
                    let state = std::mem::take(&mut operands);
                    let finished = self.repeat(step, [condition, body], counter, state)?;
                    results = finished.ok_or_else(|| {
                        let bound = self.options.max_iterations;
                        let reason = format!("still looping after {bound} iterations");
                        Error::LoopBound(Box::new(Fault::new(op, step.op, None, reason)))
                    })?;
                }
            }
            operands.clear();
            for (&id, tensor) in op.outputs.iter().zip(results.drain(..)) {
                watch(step, id, &tensor);
                if block[id].is_variable() || !step.frees.contains(&id) {
                    *self.home(graph, &mut slots, id) = Some(tensor);
                }
            }
        }
        Ok(block.outputs.iter().map(|&id| self.read(graph, &mut slots, id)).collect())
    }

    /// The final state of a WHILE_LOOP, or `None` if it goes past the bound.
    fn repeat(
        &mut self,
        step: &Step,
        [condition, body]: [usize; 2],
        counter: Option<Counter>,
        mut state: Vec<Tensor>,
    ) -> Result<Option<Vec<Tensor>>, Error> {
        let counter =
            counter.filter(|_| !self.plan.has_variables() && self.options.skip_settled_loops);
        let continues = |machine: &mut Self, state: &[Tensor]| {
            Ok(machine.call(step, condition, state.to_vec())?[0].cell(0) != 0)
        };
        while continues(self, &state)? {
            if self.iterations >= self.options.max_iterations {
                return Ok(None);
            }
            self.iterations += 1;
            let mut next = self.call(step, body, state.clone())?;
            if let Some(counter) = counter.filter(|it| it.alone_changed(&state, &next)) {
                counter.skip_to_last(&mut next, |state| continues(self, state))?;
            }
            state = next;
        }
        Ok(Some(state))
    }

    fn call(
        &mut self,
        caller: &Step,
        graph: usize,
        arguments: Vec<Tensor>,
    ) -> Result<Vec<Tensor>, Error> {
        let mut results = self.execute(&self.plan.graphs[graph], arguments, &mut |_, _, _| {});
        if let Err(Error::Undefined(fault) | Error::LoopBound(fault)) = &mut results {
            fault.outermost = Some(caller.op);
        }
        results
    }

    fn read(&mut self, graph: &Graph<'m>, slots: &mut [Option<Tensor>], id: ValueId) -> Tensor {
        let (value, home) = (&graph.block[id], self.home(graph, slots, id));
        match home {
            Some(tensor) => tensor.clone(),
            None if value.is_constant() => home.insert(Tensor::stored_in(value)).clone(),
            // A variable that has no initial value.
            None => Tensor::zeros(value.dtype, &extents(value)),
        }
    }

    fn home<'h>(
        &'h mut self,
        graph: &Graph<'m>,
        slots: &'h mut [Option<Tensor>],
        id: ValueId,
    ) -> &'h mut Option<Tensor> {
        match graph.variables[id.index()] {
            Some(variable) => &mut self.variables[variable],
            None => &mut slots[id.index()],
        }
    }
}
