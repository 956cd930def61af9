//! IF and WHILE, and the nested graphs that they call.

use super::layout::product;
use super::prelude::*;
use crate::edit::{Editor, Sink};
use crate::tflite::graph::Scope;
use crate::tflite::wire::SubGraph;

/// TOSA's level 8K allows no more. It also ends a subgraph that calls itself.
const DEEPEST: usize = 6;

impl<'a> Graph<'a> {
    /// Builds another TOSA graph, with inputs like `inputs`, for tensors of `subgraph`.
    pub(super) fn within(
        &mut self,
        subgraph: SubGraph<'a>,
        inputs: &[ValueId],
        build: impl FnOnce(&mut Self, &[ValueId]) -> Result<Vec<ValueId>>,
    ) -> Result<Scope<'a>> {
        if self.depth == DEEPEST {
            return Err(unsupported(format!("nesting subgraphs more than {DEEPEST} deep")));
        }
        let mut scope = Scope { operator: self.scope.operator, ..Scope::new(subgraph) };
        scope.location = self.scope.location.clone();
        scope.editor.locate(scope.location.clone());
        let mut own_inputs = Vec::new();
        for (place, &like) in inputs.iter().enumerate() {
            let ((dtype, dims), name) =
                (self.type_of(like), scope.fresh_name(&format!("input_{place}")));
            self.count_operator()?;
            own_inputs.push(scope.editor.input(name, dtype, &dims));
        }
        std::mem::swap(&mut self.scope, &mut scope);
        self.depth += 1;
        let outputs = build(self, &own_inputs);
        self.depth -= 1;
        std::mem::swap(&mut self.scope, &mut scope);
        self.settle()?;
        for (place, output) in outputs?.into_iter().enumerate() {
            let name = scope.fresh_name(&format!("output_{place}"));
            self.count_operator()?;
            scope.editor.output(name, output);
        }
        Ok(scope)
    }

    fn callee(&mut self, index: i32, inputs: &[ValueId]) -> Result<Editor<'a>> {
        // An editor looks through all its graphs to name another.
        self.spend(1 << 16)?;
        let subgraph = self.file.subgraph(index)?;
        let scope = self.within(subgraph, inputs, |graph, inputs| (graph.walk)(graph, inputs))?;
        if !scope.state.is_empty() {
            return Err(unsupported("assigning a variable in a subgraph"));
        }
        Ok(scope.editor)
    }
}

fn types(editor: &Editor<'_>, values: &[ValueId]) -> Vec<(DType, Vec<i32>)> {
    values.iter().map(|&value| (editor.dtype(value), editor.dims(value))).collect()
}

fn operand_values(graph: &mut Graph<'_>) -> Result<Vec<ValueId>> {
    Ok(graph.operands()?.into_iter().map(|operand| operand.value).collect())
}

pub(in crate::front::tflite) fn branch(graph: &mut Graph<'_>) -> Result<Vec<ValueId>> {
    let options = required(graph.operator().builtin_options_as_if_options())?;
    let operands = operand_values(graph)?;
    let (condition, inputs) = (operands[0], &operands[1..]);
    ensure!(product(&graph.dims(condition)) == 1, "the condition is more than one bool");
    let then = graph.callee(options.then_subgraph_index(), inputs)?;
    let otherwise = graph.callee(options.else_subgraph_index(), inputs)?;
    if types(&then, then.outputs()) != types(&otherwise, otherwise.outputs()) {
        return Err(unsupported("a shape that depends on the branch"));
    }
    Ok(graph.scope.editor.cond_if(condition, inputs, then, otherwise))
}

pub(in crate::front::tflite) fn repeat(graph: &mut Graph<'_>) -> Result<Vec<ValueId>> {
    let options = required(graph.operator().builtin_options_as_while_options())?;
    let inputs = operand_values(graph)?;
    let condition = graph.callee(options.cond_subgraph_index(), &inputs)?;
    let body = graph.callee(options.body_subgraph_index(), &inputs)?;
    let verdict = types(&condition, condition.outputs());
    ensure!(
        matches!(&verdict[..], [(Bool, dims)] if product(dims) == 1),
        "the condition is not one bool"
    );
    if types(&body, body.outputs()) != types(&body, body.inputs()) {
        return Err(unsupported("a shape that changes in a loop"));
    }
    Ok(graph.scope.editor.while_loop(&inputs, condition, body))
}
