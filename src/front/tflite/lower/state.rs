//! What lasts from one run to the next: resource variables, and the state of recurrent layers.
//!
//! Each becomes a TOSA variable if a run reads it before writing it. Later reads take the value
//! that was last written.

use super::layout::product;
use super::prelude::*;
use crate::ir::Value;
use crate::tflite::file::{Tensor, quoted};

impl<'a> Graph<'a> {
    /// The latest value of the state called `name`, which starts as `initial` or as zeros.
    fn read_state(
        &mut self,
        name: &str,
        like: &Tensor<'a>,
        initial: Option<Value<'a>>,
    ) -> Result<ValueId> {
        if let Some(&(_, latest)) = self.scope.state.get(name) {
            return Ok(latest);
        }
        if self.depth > 0 {
            return Err(unsupported("reading a variable in a subgraph"));
        }
        let (dtype, dims) = match &initial {
            Some(initial) => (initial.dtype, &initial.dims),
            None => (like.encoding.dtype, &like.dims),
        };
        let count = product(dims) as usize;
        ensure!(count > 0, "a variable has no elements");
        self.spend(count.saturating_mul(4))?;
        let zero = if dtype == I8 { like.encoding.zero_point } else { 0 };
        let elements = match &initial {
            Some(initial) => initial.ints().collect(),
            None => vec![zero; count],
        };
        let own_name = self.scope.fresh_name(name);
        let variable = self.scope.editor.variable(own_name, dtype, dims, elements);
        let latest = self.scope.editor.read_variable(variable);
        self.scope.state.insert(name.into(), (Some(variable), latest));
        Ok(latest)
    }

    fn write_state(&mut self, name: &str, value: ValueId) -> Result<()> {
        let variable = self.scope.state.get(name).and_then(|&(variable, _)| variable);
        if let Some(variable) = variable {
            if (self.dtype(variable), self.dims(variable)) != (self.dtype(value), self.dims(value))
            {
                return Err(unsupported("changing the type or shape of a variable"));
            }
            self.scope.editor.write_variable(variable, value);
        }
        self.scope.state.insert(name.into(), (variable, value));
        Ok(())
    }

    /// The operand at `place`, which the kernel updates in place.
    pub(super) fn state_operand(&mut self, place: usize) -> Result<Operand> {
        let tensor = self.operand_tensor(place)?;
        ensure!(tensor.is_variable, "the state {} is no variable", quoted(tensor.name));
        let value =
            self.read_state(&format!("state_{}", self.operand_index(place)?), &tensor, None)?;
        Ok(Operand { value, dims: tensor.dims, encoding: tensor.encoding })
    }

    pub(super) fn update_state_operand(&mut self, place: usize, value: ValueId) -> Result<()> {
        let (index, dims) = (self.operand_index(place)?, self.operand_tensor(place)?.dims);
        let value = self.shaped(value, &dims);
        self.scope.values.insert(index, value);
        self.write_state(&format!("state_{index}"), value)
    }

    /// The name of the variable whose handle is the first operand.
    fn variable_name(&mut self) -> Result<String> {
        let name = self.scope.handles.get(&self.operand_index(0)?).cloned();
        let name = name.ok_or_else(|| malformed("the handle comes from no VAR_HANDLE"))?;
        self.spend(name.len()).map(|()| name)
    }
}

pub(in crate::front::tflite) fn var_handle(graph: &mut Graph<'_>) -> Result<()> {
    let options = required(graph.operator().builtin_options_as_var_handle_options())?;
    let [container, name] =
        [options.container(), options.shared_name()].map(Option::unwrap_or_default);
    graph.spend(container.len() + name.len())?;
    for handle in graph.operator().outputs().into_iter().flatten().take(1) {
        graph.scope.handles.insert(handle, format!("variable:{container}:{name}"));
    }
    Ok(())
}

pub(in crate::front::tflite) fn read_variable(graph: &mut Graph<'_>) -> Result<ValueId> {
    let name = graph.variable_name()?;
    let initial = graph.initial_values.remove(&name);
    graph.read_state(&name, &graph.result_tensor()?, initial)
}

pub(in crate::front::tflite) fn assign_variable(graph: &mut Graph<'_>) -> Result<()> {
    let (name, value) = (graph.variable_name()?, graph.operand(1)?.value);
    graph.write_state(&name, value)
}

/// The subgraph is run now, and what it assigns become the variables' initial values.
pub(in crate::front::tflite) fn call_once(graph: &mut Graph<'_>) -> Result<()> {
    let options = required(graph.operator().builtin_options_as_call_once_options())?;
    if graph.depth > 0 || !graph.scope.state.is_empty() {
        return Err(unsupported("initialising variables after their use or in a subgraph"));
    }
    let subgraph = graph.file.subgraph(options.init_subgraph_index())?;
    let scope = graph.within(subgraph, &[], |graph, inputs| (graph.walk)(graph, inputs))?;
    for (name, (_, value)) in scope.state {
        let value = &scope.editor.block()[value];
        if !value.is_constant() {
            return Err(unsupported("an initial value that takes float arithmetic"));
        }
        graph.initial_values.insert(name, value.clone());
    }
    Ok(())
}
