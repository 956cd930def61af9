//! Shares a model out between the NPU and the CPU, and compiles the NPU's parts.

use super::link::{self, Task, Tasks};
use super::part::Part;
use super::partition::placement::place;
use super::partition::stages::{Sides, Stage, stages};
use super::prepare::Pure;
use super::setup::Setup;
use super::{CpuReason, Error};
use crate::edit::{self, Extract};
use crate::ir::{BlockId, HashSet, Model, OpId, OpKind, Site, ValueId, Wiring};
use crate::npu::{self, Ports};
use crate::parallel;
use crate::rewrite::{self, Plan, Step};

/// Control flow of more operators stays with the CPU: a call of the NPU is little beside so many,
/// and each copy of a loop's body takes flash.
const MAX_INLINED: u64 = 1000;

/// With `options.auto` the CPU gets what the NPU cannot or should not run. Otherwise the model is
/// one part, or it is rejected.
pub(super) fn compile(pure: &Pure<'_>, setup: &Setup<'_>) -> Result<Tasks, Error> {
    let model = &pure.model;
    let main = model.main_id().ok_or_else(Error::no_graph)?;
    let Some(placed) = setup.options.auto.then(|| share_out(model, setup)).transpose()?.flatten()
    else {
        let (inputs, outputs) = (model[main].inputs.clone(), model[main].outputs.clone());
        let cutter = Cutter { pure, setup, id: main, wiring: Wiring::of(&model[main]) };
        let part = Part::compile(model, cutter.ports(&inputs, &outputs, |_| true), setup)?.into();
        return Ok([(main, vec![Task::Npu { part, inputs, outputs }])].into());
    };
    let mut tasks = Tasks::new();
    for (id, sides) in placed {
        let cutter = Cutter { pure, setup, id, wiring: Wiring::of(&model[id]) };
        let compile = |stage| match stage {
            Stage::Cpu(ops) => Ok(vec![Task::Cpu(ops)]),
            Stage::Npu(ops) => cutter.compile(&ops),
        };
        let all = parallel::tasks(stages(&model[id], &sides).into_iter(), compile);
        tasks.insert(
            id,
            all.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect(),
        );
    }
    Ok(tasks)
}

/// The sides of the main graph and of those that it calls, unless its control flow is better off
/// inlined into one stream.
fn share_out(model: &Model<'_>, setup: &Setup<'_>) -> Result<Option<Vec<(BlockId, Sides)>>, Error> {
    let rewriting = rewrite::Options { optimize: false, ..setup.rewriting()? };
    let (plan, graphs) = (rewrite::plan(model, &rewriting), called_graphs(model));
    let mut steps =
        graphs.iter().flat_map(|&block| model[block].op_ids().map(move |op| Site { block, op }));
    if steps.any(|site| matches!(plan.at(site), Step::Refused(refusal) if !refusal.suits_cpu())) {
        rewrite::rewrite(model, &rewriting)?;
    }
    let placed = |&id: &BlockId| (id, place(&model[id], id, &plan, setup.board.accelerator));
    let placed: Vec<_> = graphs.iter().map(placed).collect();
    let needs_cpu = placed.iter().any(|(id, sides)| {
        let ops = model[*id].ops.iter().zip(sides);
        ops.into_iter()
            .any(|(op, side)| matches!(op.kind, OpKind::Gather | OpKind::Scatter) && side.is_some())
    });
    let is_inlined = graphs.len() > 1 && !needs_cpu && inlines(model, &plan, graphs[0]);
    Ok((!is_inlined).then_some(placed))
}

/// Whether all of `block` can be one stream, without a loop that unrolls to a very long one.
fn inlines(model: &Model<'_>, plan: &Plan, block: BlockId) -> bool {
    model[block].op_ids().all(|op| match plan.at(Site { block, op }) {
        Step::Refused(_) => false,
        Step::Repaired { cost, .. } if model[block][op].attr.graphs().is_some() => {
            cost.operators <= MAX_INLINED
        }
        _ => true,
    })
}

/// The main graph, and then each that its control flow reaches.
fn called_graphs(model: &Model<'_>) -> Vec<BlockId> {
    let names = model.graphs_by_name();
    let mut graphs = Vec::from_iter(model.main_id());
    let mut seen: HashSet<BlockId> = graphs.iter().copied().collect();
    let mut next = 0;
    while let Some(&id) = graphs.get(next) {
        let called = model[id].ops.iter().filter_map(|op| op.attr.graphs()).flatten();
        graphs.extend(
            called.filter_map(|name| names.get(name).copied()).filter(|&id| seen.insert(id)),
        );
        next += 1;
    }
    graphs
}

/// Cuts parts out of one graph.
struct Cutter<'b> {
    pure: &'b Pure<'b>,
    setup: &'b Setup<'b>,
    id: BlockId,
    wiring: Wiring,
}

impl Cutter<'_> {
    fn compile(&self, ops: &[OpId]) -> Result<Vec<Task>, Error> {
        let (block, wiring) = (&self.pure.model[self.id], &self.wiring);
        let inside: HashSet<OpId> = ops.iter().copied().collect();
        let leaves = |value| wiring.leaves(value, |op| inside.contains(op));
        let Extract { block: piece, originals } = edit::extract(block, ops.iter().copied(), leaves);
        let [inputs, outputs]: [Vec<ValueId>; 2] = [&piece.inputs, &piece.outputs]
            .map(|ports| ports.iter().map(|port| originals[port.index()]).collect());
        let ports = self.ports(&inputs, &outputs, |op| inside.contains(&op));
        match Part::compile(&Model::of_block(piece), ports, self.setup) {
            Ok(part) => Ok(vec![Task::Npu { part: part.into(), inputs, outputs }]),
            // The repairs that the plan allowed one by one can be over budget together.
            Err(Error::Rejected(_)) => {
                Ok(ops.iter().map(|&op| Task::Cpu(vec![(op, CpuReason::Unsupported)])).collect())
            }
            Err(error) => Err(error),
        }
    }

    /// What the rest of the program does with the ports of a part.
    fn ports(
        &self,
        inputs: &[ValueId],
        outputs: &[ValueId],
        is_inside: impl Fn(OpId) -> bool,
    ) -> Ports {
        let Pure { model, variables } = self.pure;
        let (block, wiring) = (&model[self.id], &self.wiring);
        let (reserved, offsets) = link::variable_offsets(variables, self.setup.alignment);
        let mut ports = Ports {
            inputs: vec![npu::Input::default(); inputs.len()],
            outputs: vec![None; outputs.len()],
            reserved,
        };
        // What control flow is given may be needed again.
        if Some(self.id) != model.main_id() {
            return ports;
        }
        let states = &block.inputs[block.inputs.len() - variables.len()..];
        let guarded: HashSet<ValueId> =
            link::guarded_inputs(block, variables).into_iter().map(|at| block.inputs[at]).collect();
        for (port, &value) in ports.inputs.iter_mut().zip(inputs) {
            let variable = states.iter().position(|&state| state == value);
            let is_alias = wiring.producer(value).is_some_and(|op| link::is_alias(block.view(op)));
            port.state = variable.map(|at| offsets[at]);
            let is_needed = wiring.leaves(value, |&op| is_inside(op));
            port.is_spent = !(is_needed || is_alias || guarded.contains(&value))
                && variable.is_none_or(|at| variables[at].next.is_some());
        }
        for (port, &value) in ports.outputs.iter_mut().zip(outputs) {
            let is_next =
                |at: &usize| variables[*at].next.is_some_and(|it| block.outputs[it] == value);
            *port = (0..variables.len()).find(is_next).map(|at| offsets[at]);
        }
        ports
    }
}
