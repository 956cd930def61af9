//! Walks the tasks of a model, and notes the steps and the buffers that they need.
//!
//! A tensor's *home* is a buffer or a place among the weights. A reshaped tensor shares the home of
//! its operand. A buffer counts the reads that are still *pending*, and once there are none an
//! operator may compute in place in it. Control flow holds its operands until it has ended.

use super::task::{Task, Tasks, is_alias, read_by};
use crate::cpu::{self, Kernel};
use crate::firmware::part::Part;
use crate::firmware::partition::constants::trip_count;
use crate::firmware::{CpuOperator, CpuReason, Error};
use crate::ir::{Block, BlockId, HashMap, Model, OpId, OpKind, OpView, Site, Value, ValueId};
use crate::npu::Schedule;
use crate::npu::memory::{Buffer, Time};

pub(super) type BufferId = usize;

/// A call of the NPU, with the buffers that it is given.
pub(in crate::firmware) struct Call<'m> {
    pub part: &'m Part,
    /// `None` for a stream of Vela's.
    pub schedule: Option<&'m Schedule>,
    /// For each of the schedule's buffers that is in the scratch: the program's. Or just the arena.
    pub(super) buffers: Vec<Option<BufferId>>,
    /// `None` for an input that it does not read.
    pub(super) inputs: Vec<Option<BufferId>>,
    pub(super) outputs: Vec<BufferId>,
}

/// Control flow copies a graph into each of its callers, which can multiply without bound.
const MAX_STEPS: Time = 4_000_000;
/// No Cortex-M addresses more.
const MAX_BYTES: u64 = 1 << 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Home {
    Buffer(BufferId),
    Weights(u64),
}

/// A [`Step`](crate::program::Step) before its buffers have places.
pub(super) struct Draft<'m> {
    pub time: Time,
    /// How often it counts in the estimate.
    pub repeats: u64,
    pub work: Work<'m>,
}

pub(super) enum Work<'m> {
    Npu(Call<'m>),
    Cpu {
        kernel: Kernel,
        operands: Vec<Home>,
        results: Vec<BufferId>,
        origin: Option<Site>,
        /// The last has the kernel's cycles.
        operators: Vec<CpuOperator>,
    },
    Hosted {
        operands: Vec<Home>,
        results: Vec<BufferId>,
    },
    Copy {
        from: Home,
        to: BufferId,
    },
    If {
        condition: Home,
        then: Vec<Draft<'m>>,
        otherwise: Vec<Draft<'m>>,
    },
    While {
        test: Vec<Draft<'m>>,
        condition: Home,
        body: Vec<Draft<'m>>,
    },
}

/// A kernel's result that may start where its larger operand does, which it is the last to read.
#[derive(Clone, Copy)]
pub(super) struct Narrowing {
    pub operand: BufferId,
    pub result: BufferId,
    pub time: Time,
}

pub(super) struct Drafter<'m> {
    model: &'m Model<'m>,
    tasks: &'m Tasks,
    graphs: HashMap<&'m str, BlockId>,
    /// The SRAM within which each part takes its fastest schedule.
    pub level: u64,
    pub buffers: Vec<Buffer>,
    pending: Vec<usize>,
    /// For a message: the value that each holds.
    pub names: HashMap<BufferId, String>,
    /// Each that lies in an arena of Vela's, with the arena and its offset there.
    pub anchors: HashMap<BufferId, (BufferId, u64)>,
    /// The constants that the CPU reads.
    pub weights: Vec<u8>,
    constants: HashMap<(BlockId, ValueId), u64>,
    /// Each buffer that was last read by a copy into an arena's input, with that input.
    pub spent: Vec<(BufferId, BufferId)>,
    pub narrowings: Vec<Narrowing>,
    pub steps: Vec<Draft<'m>>,
    /// Of the values of the graph that was finished last, which in the end is the main one.
    pub homes: HashMap<ValueId, Home>,
    pub now: Time,
    repeats: u64,
    pub has_open_loop: bool,
}

/// One visit of a graph.
struct Frame<'m> {
    id: BlockId,
    block: &'m Block<'m>,
    homes: HashMap<ValueId, Home>,
    /// How often each value is read.
    reads: HashMap<ValueId, usize>,
}

impl<'m> Drafter<'m> {
    pub(super) fn new(model: &'m Model<'m>, tasks: &'m Tasks, level: u64) -> Self {
        Self {
            graphs: model.graphs_by_name(),
            model,
            tasks,
            level,
            names: HashMap::default(),
            anchors: HashMap::default(),
            buffers: Vec::new(),
            pending: Vec::new(),
            weights: Vec::new(),
            constants: HashMap::default(),
            spent: Vec::new(),
            narrowings: Vec::new(),
            steps: Vec::new(),
            homes: HashMap::default(),
            now: 0,
            repeats: 1,
            has_open_loop: false,
        }
    }

    pub(super) fn buffer(&mut self, size: u64) -> BufferId {
        self.buffers.push(Buffer::new(size));
        self.pending.push(0);
        self.buffers.len() - 1
    }

    pub(super) fn buffer_for(&mut self, value: &Value<'_>) -> Result<BufferId, Error> {
        let size = cpu::stored_size(value).filter(|&size| size < MAX_BYTES);
        let too_large = || Error::Unfit(format!("{:?} does not fit in 4 GiB", value.name));
        let id = self.buffer(size.ok_or_else(too_large)?);
        self.names.insert(id, value.name.to_string());
        Ok(id)
    }

    fn fits(&self, id: BufferId, value: &Value<'_>) -> bool {
        Some(self.buffers[id].size) == cpu::stored_size(value)
    }

    /// Keeps `home` alive until `time`, from its first use on.
    pub(super) fn touch(&mut self, home: Home, time: Time) {
        if let Home::Buffer(id) = home {
            self.buffers[id].touch(time);
        }
    }

    pub(super) fn hold(&mut self, home: Home, reads: usize) {
        if let Home::Buffer(id) = home {
            self.pending[id] += reads;
        }
    }

    /// Returns the buffer if nothing is left to read it.
    pub(super) fn release(&mut self, home: Home) -> Option<BufferId> {
        let Home::Buffer(id) = home else { return None };
        self.pending[id] -= 1;
        (self.pending[id] == 0).then_some(id)
    }

    pub(super) fn add_constant(&mut self, bytes: &[u8]) -> u64 {
        self.weights.resize(self.weights.len().next_multiple_of(8), 0);
        self.weights.extend_from_slice(bytes);
        (self.weights.len() - bytes.len()) as u64
    }

    pub(super) fn step(&mut self, work: Work<'m>, touched: impl IntoIterator<Item = Home>) {
        self.now += 1;
        touched.into_iter().for_each(|home| self.touch(home, self.now));
        self.steps.push(Draft { time: self.now, repeats: self.repeats, work });
    }

    pub(super) fn copy(&mut self, from: Home, to: BufferId) {
        if from != Home::Buffer(to) {
            self.step(Work::Copy { from, to }, [from, Home::Buffer(to)]);
        }
    }

    /// A copy of the first `size` bytes of `home` in a new buffer.
    pub(super) fn duplicate(&mut self, home: Home, size: u64) -> Home {
        let copy = self.buffer(size);
        self.copy(home, copy);
        Home::Buffer(copy)
    }

    /// Sets aside each source that another of the `moves` would overwrite.
    pub(super) fn untangle(&mut self, moves: &mut [(Home, BufferId)]) {
        let overwritten: Vec<Home> = moves.iter().map(|&(_, to)| Home::Buffer(to)).collect();
        for (from, to) in moves.iter_mut().filter(|(from, to)| *from != Home::Buffer(*to)) {
            if overwritten.contains(from) {
                *from = self.duplicate(*from, self.buffers[*to].size);
            }
        }
    }

    /// Drafts the graph `id` on `arguments`. Its results stay held.
    pub(super) fn graph(&mut self, id: BlockId, arguments: &[Home]) -> Result<Vec<Home>, Error> {
        let (block, tasks) = (&self.model[id], &self.tasks[&id]);
        let mut frame = Frame { id, block, homes: HashMap::default(), reads: HashMap::default() };
        let operands = tasks.iter().map(|task| task.operands(block));
        for value in operands.flatten().chain(block.outputs.clone()) {
            *frame.reads.entry(value).or_default() += 1;
        }
        block.inputs.iter().zip(arguments).for_each(|(&id, &home)| self.bind(&mut frame, id, home));
        for task in tasks {
            if self.now > MAX_STEPS {
                return Err(Error::Unfit(format!(
                    "the firmware would have over {MAX_STEPS} steps"
                )));
            }
            match task {
                Task::Npu { part, inputs, outputs } => {
                    let homes: Vec<Home> = inputs.iter().map(|&id| self.home(&frame, id)).collect();
                    let results = self.call(part, &homes);
                    for (&value, buffer) in outputs.iter().zip(results) {
                        self.names.entry(buffer).or_insert_with(|| block[value].name.to_string());
                        self.bind(&mut frame, value, Home::Buffer(buffer));
                    }
                }
                Task::Cpu(chain) => self.compute(&mut frame, chain)?,
                Task::Hosted { inputs, outputs } => self.host(&mut frame, inputs, outputs)?,
            }
        }
        let results = block.outputs.iter().map(|&id| self.home(&frame, id)).collect();
        self.homes = frame.homes;
        Ok(results)
    }

    fn host(
        &mut self,
        frame: &mut Frame<'m>,
        inputs: &[ValueId],
        outputs: &[ValueId],
    ) -> Result<(), Error> {
        let operands: Vec<Home> = inputs.iter().map(|&id| self.home(frame, id)).collect();
        let (mut results, mut touched) = (Vec::new(), operands.clone());
        for &value in outputs {
            let buffer = self.buffer_for(&frame.block[value])?;
            self.bind(frame, value, Home::Buffer(buffer));
            results.push(buffer);
            touched.push(Home::Buffer(buffer));
        }
        operands.iter().for_each(|&home| _ = self.release(home));
        self.step(Work::Hosted { operands, results }, touched);
        Ok(())
    }

    fn bind(&mut self, frame: &mut Frame<'m>, value: ValueId, home: Home) {
        self.hold(home, frame.reads.get(&value).copied().unwrap_or(0));
        frame.homes.insert(value, home);
    }

    fn home(&mut self, frame: &Frame<'m>, value: ValueId) -> Home {
        if let Some(&home) = frame.homes.get(&value) {
            return home;
        }
        let known = self.constants.get(&(frame.id, value)).copied();
        let offset = known.unwrap_or_else(|| self.add_constant(&cpu::stored(&frame.block[value])));
        self.constants.insert((frame.id, value), offset);
        Home::Weights(offset)
    }

    fn compute(&mut self, frame: &mut Frame<'m>, chain: &[(OpId, CpuReason)]) -> Result<(), Error> {
        let ops: Vec<_> = chain.iter().map(|&(op, _)| frame.block.view(op)).collect();
        let op = ops[ops.len() - 1];
        if let Some(names) = op.attr.graphs() {
            return self.control(frame, op, names.map(|name| self.graphs[name]));
        }
        if is_alias(op) {
            let home = self.home(frame, op.inputs[0]);
            self.bind(frame, op.outputs[0], home);
            self.release(home);
            return Ok(());
        }
        let kernel = Kernel::of_chain(&ops).map_err(|cause| {
            let result = op.output_values().next().map_or("", |result| &result.name);
            Error::Unfit(format!("neither the NPU nor the CPU can compute {result:?}: {cause}"))
        })?;
        let operands: Vec<Home> =
            read_by(&kernel, &ops).into_iter().map(|value| self.home(frame, value)).collect();
        let spent: Vec<_> = operands.iter().map(|&home| self.release(home)).collect();
        let free = kernel.in_place().and_then(|at| spent[at]).filter(|&id| {
            let is_sole = operands.iter().filter(|&&home| home == Home::Buffer(id)).count() == 1;
            is_sole && !self.anchors.contains_key(&id)
        });
        let reused = free.filter(|&id| self.fits(id, op.output()));
        let mut results = Vec::from_iter(reused);
        for result in op.output_values().skip(results.len()) {
            results.push(self.buffer_for(result)?);
        }
        if let Some(operand) = free.filter(|_| reused.is_none()) {
            self.narrowings.push(Narrowing { operand, result: results[0], time: self.now + 1 });
        }
        let homes: Vec<Home> = results.iter().map(|&id| Home::Buffer(id)).collect();
        op.outputs.iter().zip(&homes).for_each(|(&value, &home)| self.bind(frame, value, home));
        let cycles = kernel.cycles(reused.is_some());
        let operators = ops.iter().zip(chain).map(|(link, &(_, reason))| CpuOperator {
            operator: link.kind.spec_name(),
            result: link.output().name.to_string(),
            reason,
            cycles: if link.outputs == op.outputs { cycles } else { 0 },
        });
        let operators = operators.collect();
        let touched = [&operands[..], &homes].concat();
        self.step(Work::Cpu { kernel, operands, results, origin: op.origin, operators }, touched);
        Ok(())
    }

    /// The steps that `draft` adds, apart from those before.
    fn nested(
        &mut self,
        repeats: u64,
        draft: impl FnOnce(&mut Self) -> Result<(), Error>,
    ) -> Result<Vec<Draft<'m>>, Error> {
        let (outer, before) = (std::mem::take(&mut self.steps), self.repeats);
        self.repeats = before.saturating_mul(repeats);
        draft(self)?;
        self.repeats = before;
        Ok(std::mem::replace(&mut self.steps, outer))
    }

    /// Drafts the graph `id`, and copies its results to `targets`.
    fn call_into(
        &mut self,
        id: BlockId,
        arguments: &[Home],
        targets: &[BufferId],
    ) -> Result<(), Error> {
        let results = self.graph(id, arguments)?;
        let mut moves: Vec<_> = results.iter().copied().zip(targets.iter().copied()).collect();
        self.untangle(&mut moves);
        moves.into_iter().for_each(|(from, to)| self.copy(from, to));
        results.into_iter().for_each(|home| _ = self.release(home));
        Ok(())
    }

    fn control(
        &mut self,
        frame: &mut Frame<'m>,
        op: OpView<'m>,
        graphs: [BlockId; 2],
    ) -> Result<(), Error> {
        let operands: Vec<Home> = op.inputs.iter().map(|&id| self.home(frame, id)).collect();
        let (mut results, mut held) = (Vec::new(), operands.clone());
        for (at, result) in op.output_values().enumerate() {
            // A loop carries a value where it lies, if nothing else needs that.
            results.push(match operands.get(at).filter(|_| op.kind == OpKind::WhileLoop) {
                Some(&home @ Home::Buffer(id))
                    if self.pending[id] == 1
                        && self.fits(id, result)
                        && self.buffers[id].pinned.is_none()
                        && !self.anchors.contains_key(&id) =>
                {
                    held.retain(|&other| other != home);
                    self.release(home);
                    id
                }
                _ => self.buffer_for(result)?,
            });
        }
        let homes: Vec<Home> = results.iter().map(|&id| Home::Buffer(id)).collect();
        let (time, work);
        if op.kind == OpKind::CondIf {
            self.now += 1;
            time = self.now;
            self.touch(operands[0], time);
            let [then, otherwise] = graphs
                .map(|id| self.nested(1, |this| this.call_into(id, &operands[1..], &results)));
            work = Work::If { condition: operands[0], then: then?, otherwise: otherwise? };
        } else {
            operands.iter().zip(&results).for_each(|(&from, &to)| self.copy(from, to));
            let trips = trip_count(self.model, op, graphs);
            self.has_open_loop |= trips.is_none();
            let (trips, flag) = (trips.unwrap_or(1), self.buffer(1));
            self.now += 1;
            time = self.now;
            homes.iter().for_each(|&home| self.hold(home, 1));
            let test = self.nested(trips + 1, |this| this.call_into(graphs[0], &homes, &[flag]))?;
            homes.iter().for_each(|&home| _ = self.release(home));
            let body = self.nested(trips, |this| this.call_into(graphs[1], &homes, &results))?;
            work = Work::While { test, condition: Home::Buffer(flag), body };
        }
        self.now += 1;
        homes.iter().for_each(|&home| self.touch(home, self.now));
        // What a loop carries or a branch is given is needed again, so it stays out of any arena.
        self.spent.retain(|(buffer, _)| !results.contains(buffer));
        self.steps.push(Draft { time, repeats: self.repeats, work });
        held.into_iter().for_each(|home| _ = self.release(home));
        op.outputs.iter().zip(homes).for_each(|(&value, home)| self.bind(frame, value, home));
        Ok(())
    }
}
