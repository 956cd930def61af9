//! IF and WHILE, and the nested graphs that they call.

use super::layout::product;
use super::prelude::*;
use crate::Error;
use crate::edit::{Editor, Sink};
use crate::tflite::graph::Scope;
use crate::tflite::wide;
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
        self.require_room()?;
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
        let outputs = outputs?;
        wide::prove(&scope)?;
        for (place, output) in outputs.into_iter().enumerate() {
            let name = scope.fresh_name(&format!("output_{place}"));
            self.count_operator()?;
            scope.editor.output(name, output);
        }
        Ok(scope)
    }

    fn require_room(&self) -> Result<()> {
        match self.depth {
            DEEPEST => Err(unsupported(format!("nesting subgraphs more than {DEEPEST} deep"))),
            _ => Ok(()),
        }
    }

    /// A loop of `count` rounds. `body` gets the number of the round as a `[1, 1]`.
    pub(super) fn counted<const N: usize>(
        &mut self,
        count: i32,
        carried: [ValueId; N],
        body: impl FnOnce(&mut Self, ValueId, [ValueId; N]) -> Result<[ValueId; N]>,
    ) -> Result<[ValueId; N]> {
        self.spend(1 << 17)?;
        self.settle()?;
        let carried = [&carried[..], &[self.constant(I32, &[1, 1], [0])]].concat();
        let condition = self.within(self.scope.subgraph, &carried, |graph, carried| {
            let end = graph.scalar_like(carried[N], count.into());
            Ok(vec![graph.greater(end, carried[N])])
        })?;
        let body = self.within(self.scope.subgraph, &carried, |graph, carried| {
            let next = body(graph, carried[N], std::array::from_fn(|place| carried[place]))?;
            Ok([&next[..], &[graph.plus(carried[N], 1)]].concat())
        })?;
        let results = self.scope.editor.while_loop(&carried, condition.editor, body.editor);
        Ok(std::array::from_fn(|place| results[place]))
    }

    /// Lowers a subgraph into the graph at hand, where it sees which of its inputs are constants.
    fn inline(&mut self, index: i32, inputs: &[ValueId]) -> Result<Vec<ValueId>> {
        self.require_room()?;
        let mut caller = Scope::new(self.file.subgraph(index)?);
        let location = self.scope.location.clone();
        self.scope.swap_tensors(&mut caller);
        self.depth += 1;
        let outputs = (self.walk)(self, inputs);
        self.depth -= 1;
        self.scope.swap_tensors(&mut caller);
        self.locate(location);
        outputs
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
    let subgraphs = [options.cond_subgraph_index(), options.body_subgraph_index()];
    match as_loop(graph, subgraphs, &inputs) {
        Err(error @ Error::NotTosa { .. }) => unrolled(graph, subgraphs, inputs)?.ok_or(error),
        outcome => outcome,
    }
}

/// A copy of the body for each round, if constants decide their number. In a copy the counter is
/// known, and so are the slices that depend on it.
fn unrolled(
    graph: &mut Graph<'_>,
    [condition, body]: [i32; 2],
    mut carried: Vec<ValueId>,
) -> Result<Option<Vec<ValueId>>> {
    loop {
        graph.spend(1 << 14)?;
        let [verdict] = graph.inline(condition, &carried)?[..] else { return Ok(None) };
        match graph.known(verdict).and_then(|verdict| verdict.int(0)) {
            None => return Ok(None),
            Some(0) => return Ok(Some(carried)),
            Some(_) => carried = graph.inline(body, &carried)?,
        }
    }
}

fn as_loop(graph: &mut Graph<'_>, subgraphs: [i32; 2], inputs: &[ValueId]) -> Result<Vec<ValueId>> {
    let condition = graph.callee(subgraphs[0], inputs)?;
    let body = graph.callee(subgraphs[1], inputs)?;
    let verdict = types(&condition, condition.outputs());
    ensure!(
        matches!(&verdict[..], [(Bool, dims)] if product(dims) == 1),
        "the condition is not one bool"
    );
    if types(&body, body.outputs()) != types(&body, body.inputs()) {
        return Err(unsupported("a shape that changes in a loop"));
    }
    Ok(graph.scope.editor.while_loop(inputs, condition, body))
}
