//! Turns variables into ports, so that a back end never sees one.
//!
//! Each variable becomes an input after the model's own, and its last value an output after the
//! model's own. The firmware copies that output to the input at the end of a run.

use crate::edit::Editor;
use crate::ir::{Block, BlockId, HashMap, HashSet, Model, Op, OpKind, Value, ValueId, Wiring};

/// One variable of the original model.
#[derive(Clone)]
pub(crate) struct Variable {
    /// Its declaration, with the initial value if it has one.
    pub declaration: Value<'static>,
    /// The position of the output that has its next value, unless it never changes.
    pub next: Option<usize>,
}

/// The condition of a loop has one result, so it cannot hand on a changed variable.
#[derive(Debug, thiserror::Error)]
#[error("the condition of a WHILE_LOOP writes the variable {0:?}; move that into its body")]
pub(crate) struct WrittenInCondition(String);

/// Removes the variables from `model`, and returns them in the order of their new inputs.
pub(crate) fn expose(model: &mut Model<'_>) -> Result<Vec<Variable>, WrittenInCondition> {
    let mut variables = declarations(model);
    let Some(main) = model.main_id().filter(|_| !variables.is_empty()) else {
        return Ok(Vec::new());
    };
    let has_variables = |block: &Block<'_>| block.values.iter().any(Value::is_variable);
    // If any other graph has one, all control flow carries them all.
    let is_threaded = model.blocks().any(|(id, block)| id != main && has_variables(block));
    let conditions = loop_conditions(model);
    let blocks: Vec<BlockId> = model.blocks().map(|(id, _)| id).collect();
    for id in blocks.into_iter().filter(|&id| id == main || is_threaded) {
        let source = std::mem::take(&mut model[id]);
        let mut pure = Pure::of(&source, &variables, is_threaded);
        for (index, variable) in variables.iter_mut().enumerate() {
            let is_changed = pure.current[index] != pure.first[index];
            if conditions.contains(&id) {
                if is_changed {
                    return Err(WrittenInCondition(variable.declaration.name.to_string()));
                }
            } else if id != main || is_changed {
                if id == main {
                    variable.next = Some(pure.graph.outputs().len());
                }
                let name = pure.fresh_name(&variable.declaration.name, "next");
                pure.graph.output(name, pure.current[index]);
            }
        }
        model[id] = Block { name: source.name.clone(), ..pure.graph.finish_block() };
    }
    Ok(variables)
}

/// Graphs and tensors share a variable by declaring it under the same name.
fn identity<'v>(value: &'v Value<'_>) -> Option<&'v str> {
    let extras = value.extras.as_deref().filter(|extras| extras.variable)?;
    Some(if extras.variable_name.is_empty() { &value.name } else { &extras.variable_name })
}

fn declarations(model: &Model<'_>) -> Vec<Variable> {
    let mut variables: Vec<Variable> = Vec::new();
    let mut numbers = HashMap::default();
    for value in model.blocks().flat_map(|(_, block)| &block.values) {
        let Some(name) = identity(value) else { continue };
        let number = *numbers.entry(name).or_insert_with(|| {
            let declaration = Value::tensor(name.to_owned(), value.dtype, &value.dims);
            variables.push(Variable { declaration, next: None });
            variables.len() - 1
        });
        if variables[number].declaration.data.is_empty() {
            variables[number].declaration.data = value.data.to_vec().into();
        }
    }
    variables
}

fn loop_conditions(model: &Model<'_>) -> HashSet<BlockId> {
    let graphs = model.graphs_by_name();
    let ops = model.blocks().flat_map(|(_, block)| &block.ops);
    let loops = ops.filter(|op| op.kind == OpKind::WhileLoop).filter_map(|op| op.attr.graphs());
    loops.filter_map(|[condition, _]| graphs.get(condition).copied()).collect()
}

/// A copy of a graph in which every write of a variable makes a new value.
struct Pure<'s, 'a> {
    graph: Editor<'a>,
    taken: HashSet<&'s str>,
    /// By variable: its input, and its latest value.
    first: Vec<ValueId>,
    current: Vec<ValueId>,
}

impl<'s, 'a> Pure<'s, 'a> {
    fn of(source: &'s Block<'a>, variables: &[Variable], is_threaded: bool) -> Self {
        let numbers: HashMap<&str, usize> =
            variables.iter().enumerate().map(|(at, each)| (&*each.declaration.name, at)).collect();
        let number = |id: ValueId| identity(&source[id]).map(|name| numbers[name]);
        let blank = |like: &Value<'_>| Value::tensor("", like.dtype, &like.dims);
        let taken = source.values.iter().map(|value| &*value.name).collect();
        let mut pure = Self { graph: Editor::new(), taken, first: Vec::new(), current: Vec::new() };

        let mut copies: HashMap<ValueId, ValueId> = HashMap::default();
        for &id in &source.inputs {
            let input = &source[id];
            copies.insert(id, pure.graph.input(input.name.clone(), input.dtype, &input.dims));
        }
        for Variable { declaration, .. } in variables {
            let name = pure.fresh_name(&declaration.name, "now");
            pure.first.push(pure.graph.input(name, declaration.dtype, &declaration.dims));
        }
        pure.current = pure.first.clone();
        for &id in &source.inputs {
            if let Some(variable) = number(id) {
                pure.current[variable] = copies[&id];
            }
        }

        let wiring = Wiring::of(source);
        let ops = wiring.order().iter().map(|&op| &source[op]);
        for op in ops.filter(|op| op.kind != OpKind::Variable) {
            let mut copy = op.clone();
            if matches!(op.kind, OpKind::VariableRead | OpKind::VariableWrite) {
                copy = Op { kind: OpKind::Identity, attr_tag: Some(OpKind::Identity), ..copy };
            }
            for id in &mut copy.inputs {
                *id = match number(*id) {
                    Some(variable) => pure.current[variable],
                    None => *copies
                        .entry(*id)
                        .or_insert_with(|| pure.graph.add_value(source[*id].clone())),
                };
            }
            if is_threaded && op.attr.graphs().is_some() {
                copy.inputs.extend_from_slice(&pure.current);
                let declarations = variables.iter().map(|variable| blank(&variable.declaration));
                pure.current = declarations.map(|value| pure.graph.add_value(value)).collect();
                copy.outputs.extend_from_slice(&pure.current);
            }
            for id in copy.outputs.iter_mut().take(op.outputs.len()) {
                let original = *id;
                *id = match number(original) {
                    Some(variable) => {
                        pure.current[variable] = pure.graph.add_value(blank(&source[original]));
                        pure.current[variable]
                    }
                    None => *copies
                        .entry(original)
                        .or_insert_with(|| pure.graph.add_value(source[original].clone())),
                };
            }
            pure.graph.add_op(copy);
        }
        for &id in &source.outputs {
            let value = match number(id) {
                Some(variable) => pure.current[variable],
                None => {
                    *copies.entry(id).or_insert_with(|| pure.graph.add_value(source[id].clone()))
                }
            };
            pure.graph.output(source[id].name.clone(), value);
        }
        pure
    }

    fn fresh_name(&self, variable: &str, when: &str) -> String {
        let mut name = format!("{variable} ({when})");
        while self.taken.contains(&*name) {
            name.push('\'');
        }
        name
    }
}
