//! Shares TFLite operators out, each of them whole, and groups the NPU's into parts.
//!
//! The processors take turns: the CPU has the even ones and the NPU the odd. An operator takes the
//! earliest turn that its operands allow, which gives the fewest calls.

use itertools::Itertools;

use crate::edit::{Build, Editor};
use crate::firmware::Error;
use crate::firmware::prepare::Prepared;
use crate::firmware::setup::Setup;
use crate::ir::{HashMap, HashSet, Model, Original, Site};
use crate::rewrite::{self, Step};
use crate::tflite::document::{Document, Operator, Subgraph, Tensor, TensorType};

pub(super) enum Piece {
    Npu(Box<NpuPart>),
    /// The operator at this place stays as it is.
    Hosted(usize),
}

/// What one `ethos-u` operator stands for.
pub(super) struct NpuPart {
    pub operators: Vec<usize>,
    pub model: Model<'static>,
    /// The tensor of each of the model's ports.
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
}

impl Piece {
    pub fn part(&self) -> Option<&NpuPart> {
        if let Self::Npu(part) = self { Some(part) } else { None }
    }

    pub fn hosted(&self) -> Option<usize> {
        if let Self::Hosted(at) = *self { Some(at) } else { None }
    }
}

/// By operator.
pub(super) struct Sides {
    is_hosted: Vec<bool>,
    /// The operators that its repairs would add.
    repairs: Vec<u64>,
}

/// Whether a stream can be given `tensor`.
fn can_enter(tensor: &Tensor<'_>) -> bool {
    use TensorType as Type;
    matches!(tensor.stored, Type::BOOL | Type::INT8 | Type::UINT8 | Type::INT16 | Type::INT32)
}

/// The import has proved that an int64 fits 32 bits, so a stream can write its two words.
fn can_leave(tensor: &Tensor<'_>) -> bool {
    can_enter(tensor) || tensor.stored == TensorType::INT64
}

/// Whether `operator` works on resource variables, which TFLite Micro keeps outside the plan.
fn has_effect(graph: &Subgraph<'_>, operator: &Operator<'_>) -> bool {
    let mut tensors = operator.operands().chain(operator.outputs.iter().copied());
    operator.outputs.is_empty()
        || tensors.any(|it| graph.tensors[it].stored == TensorType::RESOURCE)
}

impl Sides {
    /// The CPU gets each operator that the NPU cannot run some of the lowering of.
    pub fn of(
        graph: &Subgraph<'_>,
        prepared: &Prepared<'_>,
        original: &Original,
        setup: &Setup<'_>,
    ) -> Result<Self, Error> {
        let model = prepared.pure(true)?.model;
        let block = model.main_id().ok_or_else(Error::no_graph)?;
        let plan =
            rewrite::plan(&model, &rewrite::Options { optimize: false, ..setup.rewriting()? });
        let operators = graph.operators.iter().enumerate();
        let makers: HashMap<usize, usize> =
            operators.filter_map(|(at, it)| Some((*it.outputs.first()?, at))).collect();
        let mut sides = Self {
            is_hosted: graph.operators.iter().map(|it| has_effect(graph, it)).collect(),
            repairs: vec![0; graph.operators.len()],
        };
        for op in model[block].op_ids() {
            let lowered = original.operator_at(&model[block][op].location);
            let result = lowered.and_then(|lowered| lowered.outputs.first());
            let Some(&at) = result.and_then(|&it| makers.get(&(it as usize))) else { continue };
            match plan.at(Site { block, op }) {
                // A constant is refused along with its reader, which may be another operator.
                Step::Refused(_) if !model[block][op].inputs.is_empty() => {
                    sides.is_hosted[at] = true
                }
                Step::Repaired { cost, .. } => sides.repairs[at] += cost.operators,
                _ => {}
            }
        }
        Ok(sides)
    }

    /// Gives the CPU the operator of `piece` with the most repairs, if it has any.
    pub fn give_up_dearest(&mut self, piece: &Piece) -> bool {
        let operators = piece.part().into_iter().flat_map(|part| &part.operators);
        let dearest =
            operators.filter(|&&at| self.repairs[at] > 0).max_by_key(|&&at| self.repairs[at]);
        dearest.map(|&at| self.is_hosted[at] = true).is_some()
    }

    /// In an order of execution.
    pub fn pieces(&mut self, document: &Document<'_>) -> Result<Vec<Piece>, Error> {
        let graph = &document.subgraphs[0];
        let (turns, last_reads) = loop {
            let turns = self.turns(graph);
            let last_reads = last_reads(graph, &turns);
            let stranded = stranded(graph, &turns, &last_reads);
            if stranded.is_empty() {
                break (turns, last_reads);
            }
            stranded.into_iter().for_each(|at| self.is_hosted[at] = true);
        };
        let order = (0..turns.len()).sorted_by_key(|&at| turns[at]).collect_vec();
        let mut pieces = Vec::new();
        for operators in order.chunk_by(|&left, &right| turns[left] == turns[right]) {
            if self.is_hosted[operators[0]] {
                pieces.extend(operators.iter().map(|&at| Piece::Hosted(at)));
            } else {
                let leaves = |tensor: &usize| last_reads[*tensor] > turns[operators[0]];
                pieces.push(Piece::Npu(part(document, operators, leaves)?.into()));
            }
        }
        Ok(pieces)
    }

    fn turns(&self, graph: &Subgraph<'_>) -> Vec<usize> {
        let (mut made, mut turns) = (vec![0; graph.tensors.len()], Vec::new());
        let (mut handles, mut accessed) = (HashMap::default(), HashMap::default());
        for (operator, &is_hosted) in graph.operators.iter().zip(&self.is_hosted) {
            handles.extend(operator.outputs.iter().copied().zip(operator.variable));
            let variable = operator.operands().find_map(|handle| handles.get(&handle).copied());
            let after = variable.and_then(|name| accessed.get(&name).copied());
            let earliest = operator.operands().map(|it| made[it]).chain(after).max().unwrap_or(0);
            let turn = earliest + (earliest + usize::from(!is_hosted)) % 2;
            accessed.extend(variable.map(|name| (name, turn)));
            operator.outputs.iter().for_each(|&result| made[result] = turn);
            turns.push(turn);
        }
        // What makes a tensor larger on the CPU waits until that is needed.
        let end = turns.iter().max().map_or(0, |last| last + last % 2);
        let mut needed = vec![end; graph.tensors.len()];
        let bytes = |tensors: &mut dyn Iterator<Item = usize>| -> u64 {
            tensors.map(|it| &graph.tensors[it]).filter(|it| it.is_passed()).map(Tensor::size).sum()
        };
        for (at, operator) in graph.operators.iter().enumerate().rev() {
            let results = || operator.outputs.iter().copied();
            let grows = bytes(&mut operator.operands()) < bytes(&mut results());
            if self.is_hosted[at] && grows && !has_effect(graph, operator) {
                turns[at] = results().map(|it| needed[it] - needed[it] % 2).min().unwrap_or(end);
            }
            operator.operands().for_each(|it| needed[it] = needed[it].min(turns[at]));
        }
        turns
    }
}

/// By tensor: the last turn in which it is read.
fn last_reads(graph: &Subgraph<'_>, turns: &[usize]) -> Vec<usize> {
    let mut last = vec![0; graph.tensors.len()];
    for (operator, &turn) in graph.operators.iter().zip(turns) {
        operator.operands().for_each(|operand| last[operand] = last[operand].max(turn));
    }
    graph.outputs.iter().for_each(|&output| last[output] = usize::MAX);
    last
}

/// The NPU's operators that would have to pass a tensor that no stream has as a port.
fn stranded(graph: &Subgraph<'_>, turns: &[usize], last_reads: &[usize]) -> Vec<usize> {
    let (mut made, mut stranded) = (vec![0; graph.tensors.len()], Vec::new());
    for (at, (operator, &turn)) in graph.operators.iter().zip(turns).enumerate() {
        let tensors = &graph.tensors;
        let enters =
            |it: usize| made[it] == turn || !tensors[it].is_passed() || can_enter(&tensors[it]);
        let leaves = |&it: &usize| last_reads[it] <= turn || can_leave(&tensors[it]);
        if turn % 2 == 0 || operator.operands().all(enters) && operator.outputs.iter().all(leaves) {
            operator.outputs.iter().for_each(|&result| made[result] = turn);
        } else {
            stranded.push(at);
        }
    }
    stranded
}

/// Lowers `operators` as a model of their own.
fn part(
    document: &Document<'_>,
    operators: &[usize],
    leaves: impl Fn(&usize) -> bool,
) -> Result<NpuPart, Error> {
    let graph = &document.subgraphs[0];
    let own = operators.iter().map(|&at| graph.operators[at].clone()).collect_vec();
    let results = own.iter().flat_map(|operator| operator.outputs.iter().copied());
    let made: HashSet<usize> = results.clone().collect();
    let is_given = |it: &usize| graph.tensors[*it].is_passed() && !made.contains(it);
    let inputs = own.iter().flat_map(Operator::operands).filter(is_given).unique().collect_vec();
    let outputs = results.filter(|it| leaves(it) && graph.tensors[*it].is_passed()).collect_vec();
    let mut model =
        document.around(graph.with(own, [inputs.clone(), outputs.clone()]).0).lower()?;
    for at in outputs.iter().positions(|&it| graph.tensors[it].stored == TensorType::INT64) {
        model = widened(model, at);
    }
    Ok(NpuPart { operators: operators.to_vec(), model, inputs, outputs })
}

/// `model` with a word for the sign after each int32 of the output at `position`.
fn widened(model: Model<'static>, position: usize) -> Model<'static> {
    let mut graph = Editor::of(model);
    let narrow = graph.outputs()[position];
    let low = graph.reshape(narrow, &[graph.dims(narrow).iter().product(), 1]);
    let amount = graph.scalar_like(low, 31);
    let high = graph.arithmetic_right_shift(low, amount, false);
    let wide = graph.concat(&[low, high], 1);
    graph.output(format!("{} (int64)", graph.block()[narrow].name), wide);
    let mut model = graph.finish();
    let main = model.main_id().expect("an editor has a main graph");
    model[main].outputs.swap_remove(position);
    model
}
