//! Carries out a plan: moves tensors between kernels, follows control flow and keeps variables.

use super::extents::extents;
use super::kernels::Call;
use super::plan::{Action, Counter, Graph, Plan, Step};
use super::{Error, Fault, Options, Tensor};
use crate::ir::{Site, ValueId};

/// Follows a run, and may take part in it.
pub(crate) trait Observer {
    /// Sees each result of the main graph.
    fn computed(&mut self, _step: &Step, _id: ValueId, _tensor: &Tensor) {}

    /// Gives the one result of an operator of the main graph, if that is known without running it.
    fn recall(&mut self, _result: ValueId) -> Option<Tensor> {
        None
    }

    /// Sees each float result, in any graph, and may put in its place another that TOSA allows.
    fn settle(&mut self, _origin: Site, _call: &Call<'_>, _result: &mut Tensor) {}
}

/// The state of one run.
pub(super) struct Machine<'p, 'm> {
    plan: &'p Plan<'m>,
    options: &'p Options,
    observer: &'p mut dyn Observer,
    pub variables: Vec<Option<Tensor>>,
    pub work_done: u64,
    iterations: u64,
}

impl<'p, 'm> Machine<'p, 'm> {
    pub(super) fn new(
        plan: &'p Plan<'m>,
        options: &'p Options,
        observer: &'p mut dyn Observer,
        variables: Vec<Option<Tensor>>,
    ) -> Self {
        Self { plan, options, observer, variables, work_done: 0, iterations: 0 }
    }

    pub(super) fn execute(
        &mut self,
        graph: &Graph<'m>,
        inputs: Vec<Tensor>,
    ) -> Result<Vec<Tensor>, Error> {
        let (block, is_main) = (graph.block, graph.id == self.plan.main().id);
        self.work_done = self.work_done.saturating_add(graph.work);
        let mut slots = vec![None; block.values.len()];
        for (&id, tensor) in block.inputs.iter().zip(inputs) {
            *self.home(graph, &mut slots, id) = Some(tensor);
        }
        let (mut operands, mut results) = (Vec::new(), Vec::new());
        let mut work_before = 0;
        for step in &graph.steps {
            let op = block.view(step.op);
            let undefined = |element, reason| {
                Error::Undefined(Box::new(Fault::new(op, step.op, element, reason)))
            };
            let work = step.work_so_far - std::mem::replace(&mut work_before, step.work_so_far);
            if let (true, &[result]) = (is_main, &op.outputs[..])
                && let Some(known) = self.observer.recall(result)
            {
                self.work_done = self.work_done.saturating_sub(work);
                results.push(known);
            } else {
                operands.extend(op.inputs.iter().map(|&id| self.read(graph, &mut slots, id)));
            }
            for id in &step.frees {
                slots[id.index()] = None;
            }
            match &step.action {
                _ if !results.is_empty() => {}
                Action::Compute(kernel) => {
                    for (result, value) in op.output_values().enumerate() {
                        let (dtype, shape, options) = (value.dtype, &extents(value), self.options);
                        let call = Call { op, operands: &operands, result, dtype, shape, options };
                        let mut tensor = kernel(&call)
                            .map_err(|failure| undefined(failure.element, failure.reason))?;
                        if dtype.is_float() {
                            self.observer.settle(graph.origin(step.op), &call, &mut tensor);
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
                if is_main {
                    self.observer.computed(step, id, &tensor);
                }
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
        let mut results = self.execute(&self.plan.graphs[graph], arguments);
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
