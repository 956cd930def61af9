//! Makes a model's plan, or refuses the model before anything large is allocated.

use smallvec::SmallVec;

use super::float::Format;
use super::plan::{Action, Counter, Graph, Plan, Step};
use super::tensor::is_wide;
use super::{Error, Options, kernels};
use crate::ir::{Block, BlockId, DType, HashMap, Model, OpKind, OpView, Value, ValueId, Wiring};

/// Elementary operations in one pass over a model: some hours' worth.
const MAX_WORK: u64 = 1 << 42;
/// What starting an operator costs, in the same unit.
const OVERHEAD: u64 = 64;
/// Control flow is the only recursion here, and TOSA's 8K level allows six deep.
const MAX_NESTING: usize = 64;

impl<'m> Plan<'m> {
    pub(super) fn of(model: &'m Model<'m>, options: &Options) -> Result<Self, Error> {
        let main = model.main_id().ok_or_else(|| unsupported("the model has no graph"))?;
        let mut planner = Planner {
            model,
            has_stand_in: options.stand_in.is_some(),
            names: model.graphs_by_name(),
            planned: HashMap::default(),
            variable_names: HashMap::default(),
            plan: Self { graphs: Vec::new(), variables: Vec::new() },
        };
        planner.graph(main, 0)?;
        let plan = planner.plan;
        let held = plan.variables.iter().map(|it| memory(it).saturating_mul(2));
        let needed = held.fold(plan.main().peak_memory, u64::saturating_add);
        if needed > options.max_memory {
            return Err(Error::Memory { needed, limit: options.max_memory });
        }
        if plan.main().work > MAX_WORK {
            return Err(Error::TooLarge(format!(
                "one inference takes about {:.1e} steps, and the limit is {MAX_WORK:.1e}",
                plan.main().work
            )));
        }
        Ok(plan)
    }
}

struct Planner<'m> {
    model: &'m Model<'m>,
    has_stand_in: bool,
    names: HashMap<&'m str, BlockId>,
    planned: HashMap<BlockId, usize>,
    variable_names: HashMap<&'m str, usize>,
    plan: Plan<'m>,
}

impl<'m> Planner<'m> {
    fn graph(&mut self, id: BlockId, depth: usize) -> Result<usize, Error> {
        let known = self.planned.get(&id).copied();
        if depth + known.map_or(0, |it| self.plan.graphs[it].nesting) > MAX_NESTING {
            return Err(Error::TooLarge(format!("control flow nests over {MAX_NESTING} deep")));
        }
        if let Some(index) = known {
            return Ok(index);
        }
        let block = &self.model[id];
        let wiring = Wiring::of(block);
        block.inputs.iter().chain(&block.outputs).try_for_each(|&it| admit(&block[it]))?;
        let (mut steps, mut work, mut nesting) = (Vec::new(), 0u64, 0);
        for &id in wiring.order().iter().filter(|&&op| wiring.is_live(op)) {
            let op = block.view(id);
            op.input_values().chain(op.output_values()).try_for_each(admit)?;
            let Some(action) = self.action(op, depth)? else { continue };
            work = work.saturating_add(OVERHEAD).saturating_add(kernels::work(op));
            for callee in action.callees().map(|it| &self.plan.graphs[it]) {
                work = work.saturating_add(callee.work);
                nesting = nesting.max(callee.nesting + 1);
            }
            steps.push(Step { op: id, action, frees: SmallVec::new(), work_so_far: work });
        }
        schedule_frees(block, &mut steps);
        let peak_memory = self.peak_memory(block, &steps);
        let variables =
            block.values.iter().map(|it| self.variable(it)).collect::<Result<_, _>>()?;
        let index = self.plan.graphs.len();
        self.plan.graphs.push(Graph {
            id,
            block,
            wiring,
            steps,
            variables,
            work,
            peak_memory,
            nesting,
        });
        self.planned.insert(id, index);
        Ok(index)
    }

    fn action(&mut self, op: OpView<'m>, depth: usize) -> Result<Option<Action>, Error> {
        if let Some([first, second]) = op.op.attr.graphs() {
            let (first, second) = (self.callee(first, depth)?, self.callee(second, depth)?);
            if op.kind == OpKind::CondIf {
                return Ok(Some(Action::Branch { then: first, otherwise: second }));
            }
            let counter = Counter::find(&self.plan.graphs[first], &self.plan.graphs[second]);
            return Ok(Some(Action::Loop { condition: first, body: second, counter }));
        }
        match op.kind {
            OpKind::Const | OpKind::ConstShape => Ok(None),
            OpKind::Variable if op.inputs.is_empty() => Ok(None),
            OpKind::Variable if op.outputs.len() == 1 => Ok(Some(Action::Initialize)),
            OpKind::Custom if self.has_stand_in => Ok(Some(Action::Compute(kernels::stand_in))),
            _ => kernels::choose(op).map(|it| Some(Action::Compute(it))).ok_or_else(|| refusal(op)),
        }
    }

    fn callee(&mut self, name: &str, depth: usize) -> Result<usize, Error> {
        let id = self.names.get(name).copied();
        self.graph(id.ok_or_else(|| unsupported(format!("no graph is named {name:?}")))?, depth + 1)
    }

    /// Graphs share a variable by declaring it under the same name.
    fn variable(&mut self, value: &'m Value<'m>) -> Result<Option<usize>, Error> {
        let Some(extras) = value.extras.as_deref().filter(|it| it.variable) else {
            return Ok(None);
        };
        admit(value)?;
        let name =
            if extras.variable_name.is_empty() { &value.name } else { &extras.variable_name };
        let variables = &mut self.plan.variables;
        let index = *self.variable_names.entry(name).or_insert(variables.len());
        match variables.get_mut(index) {
            None => variables.push(value),
            Some(first) if (first.dtype, &first.dims) != (value.dtype, &value.dims) => {
                return Err(unsupported(format!("the variable {name:?} has two different types")));
            }
            Some(first) if first.data.is_empty() => *first = value,
            Some(_) => {}
        }
        Ok(Some(index))
    }

    /// In `u128`, where no sum of `u64` sizes can overflow.
    fn peak_memory(&self, block: &Block<'_>, steps: &[Step]) -> u64 {
        let mut alive = vec![false; block.values.len()];
        let mut birth = |id: &ValueId| match std::mem::replace(&mut alive[id.index()], true) {
            true => 0,
            false => u128::from(memory(&block[*id])),
        };
        let inputs: u128 = block.inputs.iter().map(&mut birth).sum();
        let (mut now, mut peak) = (inputs, inputs);
        for step in steps {
            let op = &block[step.op];
            now += op.inputs.iter().chain(&op.outputs).map(&mut birth).sum::<u128>();
            let called = step.action.callees().map(|it| self.plan.graphs[it].peak_memory).max();
            peak = peak.max(now + u128::from(called.unwrap_or(0)));
            now -= step.frees.iter().map(|&it| u128::from(memory(&block[it]))).sum::<u128>();
        }
        now += block.outputs.iter().map(birth).sum::<u128>();
        peak.max(now).try_into().unwrap_or(u64::MAX)
    }
}

fn schedule_frees(block: &Block<'_>, steps: &mut [Step]) {
    let mut needed_later = vec![false; block.values.len()];
    for output in &block.outputs {
        needed_later[output.index()] = true;
    }
    for step in steps.iter_mut().rev() {
        let op = &block[step.op];
        let last_use = |id: &&ValueId| !std::mem::replace(&mut needed_later[id.index()], true);
        step.frees = op.inputs.iter().chain(&op.outputs).filter(last_use).copied().collect();
    }
}

fn memory(value: &Value<'_>) -> u64 {
    let width = if is_wide(value.dtype) { 8 } else { 4 };
    value.element_count().unwrap_or(u64::MAX).saturating_mul(width)
}

/// Refuses a value that a [`Tensor`] cannot hold.
fn admit(value: &Value<'_>) -> Result<(), Error> {
    let problem = if value.is_dynamic() || value.is_unranked() {
        "a dynamic shape; fix it with --batch or --input-shape".into()
    } else if value.element_count() == Some(0) && value.dtype != DType::Shape {
        "no elements".into()
    } else if value.dtype.bounds().is_none() && Format::of(value.dtype).is_none() {
        format!("the type {}, which TOSA 1.0 lacks", value.dtype)
    } else {
        return Ok(());
    };
    Err(unsupported(format!("{:?} has {problem}", value.name)))
}

fn refusal(op: OpView<'_>) -> Error {
    let (kind, name) = (op.kind.spec_name(), op.output_values().next().map_or("", |it| &it.name));
    unsupported(format!("{kind} computes {name:?}, and TOSA 1.0 does not say how"))
}

fn unsupported(message: impl Into<String>) -> Error {
    Error::Unsupported(message.into())
}
