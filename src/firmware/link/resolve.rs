//! Turns drafted steps into a program's, now that the buffers have places, and adds up their cost.

use std::ops::Range;

use itertools::Itertools;

use super::Ends;
use super::draft::{BufferId, Call, Draft, Drafter, Home, Work};
use crate::cpu::{self, Place};
use crate::firmware::part::{Code, Part};
use crate::firmware::{Account, CpuOperator};
use crate::ir::{HashMap, Model, Site, ValueId};
use crate::isa::Space;
use crate::npu::memory::{self, Buffer, Time};
use crate::npu::{Commands, Schedule, Usage};
use crate::program::{CpuCall, NpuCall, Program, Step};
use crate::sim::time::Cause;

/// A program with its account, and with the draft that it was made from.
pub(in crate::firmware) struct Linked<'m> {
    pub program: Program,
    /// Both in the order of [`Step::walk`].
    pub calls: Vec<Called<'m>>,
    pub accounts: Vec<Account>,
    pub cpu_operators: Vec<CpuOperator>,
    pub npu_cycles: u64,
    pub cpu_cycles: u64,
    /// Whether a loop was counted once because its inputs decide how often it runs.
    pub has_open_loop: bool,
    pub(super) drafter: Drafter<'m>,
    pub(super) offsets: Vec<u64>,
    pub(super) ends: Ends,
}

pub(in crate::firmware) struct Called<'m> {
    pub part: &'m Part,
    pub schedule: Option<&'m Schedule>,
    pub step: NpuCall,
    /// The user's operator that makes each buffer of its own.
    makers: Vec<(BufferId, Option<Site>)>,
}

/// Cycles on the NPU and on the CPU.
#[derive(Clone, Copy, Default)]
struct Cycles(u64, u64);

struct Resolver<'r, 'm> {
    linked: &'r mut Linked<'m>,
    occupancy: Vec<u64>,
    /// The weights of each part, which are stored once however often it is called.
    stored: HashMap<*const Part, Range<u64>>,
    /// What the dearest call of the NPU costs the CPU.
    dearest_call: u64,
    /// Whether every call is given the scratch from its start.
    is_one_region: bool,
}

pub(super) fn resolve(
    mut program: Program,
    mut drafter: Drafter<'_>,
    offsets: Vec<u64>,
    ends: Ends,
    is_one_region: bool,
) -> Linked<'_> {
    program.scratch_size = memory::extent(&drafter.buffers, &offsets).max(1);
    program.weights = std::mem::take(&mut drafter.weights);
    let (steps, occupancy) =
        (std::mem::take(&mut drafter.steps), memory::occupancy(&drafter.buffers, drafter.now + 1));
    let (calls, accounts, cpu_operators, npu_cycles, cpu_cycles) = Default::default();
    let has_open_loop = drafter.has_open_loop;
    let mut linked = Linked {
        program,
        calls,
        accounts,
        cpu_operators,
        npu_cycles,
        cpu_cycles,
        has_open_loop,
        drafter,
        offsets,
        ends,
    };
    let (stored, dearest_call) = Default::default();
    let mut resolver =
        Resolver { linked: &mut linked, occupancy, stored, dearest_call, is_one_region };
    let (run, Cycles(npu, cpu)) = resolver.steps(&steps);
    // Vela's own figure leaves out the call too, so the two can be compared.
    (linked.cpu_cycles, linked.npu_cycles) = (cpu.saturating_sub(resolver.dearest_call), npu);
    let program = &mut linked.program;
    (program.run, linked.drafter.steps) = (run, steps);
    for size in [&mut program.scratch_size, &mut program.fast_scratch_size] {
        *size = size.next_multiple_of(program.alignment);
    }
    program
        .weights
        .resize(program.weights.len().max(1).next_multiple_of(program.alignment as usize), 0);
    linked
}

impl Linked<'_> {
    pub(in crate::firmware) fn cycles(&self) -> u64 {
        self.npu_cycles.saturating_add(self.cpu_cycles)
    }

    /// Where in the scratch a value of the main graph lies.
    pub(in crate::firmware) fn offset_of(&self, value: ValueId) -> Option<u64> {
        let Home::Buffer(id) = *self.drafter.homes.get(&value)? else { return None };
        Some(self.offsets[id])
    }

    /// What is alive when the scratch is fullest, largest first. `source` has the origins.
    pub(in crate::firmware) fn alive_at_peak(&self, source: &Model<'_>) -> Vec<(String, u64)> {
        let Drafter { buffers, names, now, .. } = &self.drafter;
        let peak = memory::occupancy(buffers, now + 1).iter().position_max().unwrap_or(0) as Time;
        let ops = source.blocks().flat_map(|(_, block)| block.op_ids().map(|op| block.view(op)));
        let results: HashMap<Site, &str> =
            ops.filter_map(|op| Some((op.origin?, &*op.output_values().next()?.name))).collect();
        let makers: HashMap<_, _> =
            self.calls.iter().flat_map(|call| call.makers.clone()).collect();
        let alive = |(id, buffer): (BufferId, &Buffer)| {
            let pieces =
                buffer.pieces.iter().filter(|it| (it.life[0]..=it.life[1]).contains(&peak));
            let made = || results.get(makers.get(&id)?.as_ref()?).copied();
            let name = names.get(&id).map(String::as_str).or_else(made);
            let name = name.map_or("the NPU's buffers".into(), |name| format!("%{name}"));
            (name, pieces.map(|piece| piece.bytes.end - piece.bytes.start).sum::<u64>())
        };
        let sums = buffers.iter().enumerate().map(alive).into_grouping_map().sum();
        sums.into_iter()
            .filter(|it| it.1 > 0)
            .sorted_by_key(|(name, bytes)| (!bytes, name.clone()))
            .collect()
    }
}

impl<'m> Resolver<'_, 'm> {
    fn place(&self, home: Home) -> Place {
        match home {
            Home::Buffer(id) => Place::Scratch(self.linked.offsets[id]),
            Home::Weights(offset) => Place::Weights(offset),
        }
    }

    fn steps(&mut self, drafts: &[Draft<'m>]) -> (Vec<Step>, Cycles) {
        let (mut steps, mut total) = (Vec::new(), Cycles::default());
        for draft in drafts {
            match draft.work {
                // Its source has taken the place of its target.
                Work::Copy { from, to } if self.place(from) == self.place(Home::Buffer(to)) => {
                    continue;
                }
                Work::Hosted { .. } => continue,
                _ => {}
            }
            let (repeats, live) = (draft.repeats, self.occupancy[draft.time as usize]);
            self.linked.accounts.push(Account { repeats, live, operations: Vec::new() });
            let (step, cycles) = self.step(draft);
            total = total.plus(cycles);
            steps.push(step);
        }
        (steps, total)
    }

    fn step(&mut self, &Draft { time, repeats, ref work }: &Draft<'m>) -> (Step, Cycles) {
        let repeated =
            |npu: u64, cpu: u64| Cycles(npu.saturating_mul(repeats), cpu.saturating_mul(repeats));
        match work {
            Work::Npu(call) => {
                let (step, cycles) = self.call(call, time);
                let overhead = cpu::npu_call_cycles(step.scratch.end - step.scratch.start);
                self.dearest_call = self.dearest_call.max(overhead);
                (Step::Npu(step), repeated(cycles, overhead))
            }
            Work::Cpu { kernel, operands, results, origin, operators } => {
                let cycles = repeated(0, operators.last().map_or(0, |last| last.cycles));
                self.linked.cpu_operators.extend_from_slice(operators);
                let operands = operands.iter().map(|&home| self.place(home)).collect();
                let results = results.iter().map(|&id| self.linked.offsets[id]).collect();
                (
                    Step::Cpu(CpuCall {
                        kernel: kernel.clone(),
                        operands,
                        results,
                        origin: *origin,
                    }),
                    cycles,
                )
            }
            Work::Hosted { .. } => unreachable!("it is no step"),
            &Work::Copy { from, to } => {
                let (size, to) = (self.linked.drafter.buffers[to].size, self.linked.offsets[to]);
                (
                    Step::Copy { from: self.place(from), to, size },
                    repeated(0, cpu::copy_cycles(size)),
                )
            }
            Work::If { condition, then, otherwise } => {
                let start = self.linked.accounts.len();
                let (then, first) = self.steps(then);
                let middle = self.linked.accounts.len();
                let (otherwise, second) = self.steps(otherwise);
                // Only the dearer branch counts.
                let (cycles, spared) = match first.sum() >= second.sum() {
                    true => (first, middle..self.linked.accounts.len()),
                    false => (second, start..middle),
                };
                self.linked.accounts[spared].iter_mut().for_each(|account| account.repeats = 0);
                (Step::If { condition: self.place(*condition), then, otherwise }, cycles)
            }
            Work::While { test, condition, body } => {
                let ((test, first), (body, second)) = (self.steps(test), self.steps(body));
                (Step::While { test, condition: self.place(*condition), body }, first.plus(second))
            }
        }
    }

    /// The step, and its cycles on the NPU.
    fn call(&mut self, call: &Call<'m>, time: Time) -> (NpuCall, u64) {
        let Linked { program, drafter, offsets, accounts, calls, .. } = &mut *self.linked;
        let line = program.alignment;
        let used = || call.buffers.iter().flatten();
        let lowest = used().map(|&id| offsets[id]).min().filter(|_| !self.is_one_region);
        let start = lowest.unwrap_or(0) / line * line;
        let end = used().map(|&id| offsets[id] + drafter.buffers[id].size).max().unwrap_or(1);
        let (mut makers, mut fast) = (Vec::new(), Vec::new());
        let (commands, fast_scratch_size) = match (call.schedule, &call.part.code) {
            (Some(schedule), _) => {
                let address = |(id, own): (&Option<BufferId>, &u64)| {
                    id.map_or(*own, |id| offsets[id] - start)
                };
                let addresses =
                    call.buffers.iter().zip(schedule.offsets()).map(address).collect_vec();
                makers.extend(
                    schedule.makers().filter_map(|(at, site)| Some((call.buffers[at]?, site))),
                );
                fast = memory::occupancy(&schedule.only(Space::FastScratch), schedule.end());
                (schedule.emit(&addresses), schedule.fast_scratch_size())
            }
            (None, Code::Vela { archive, cycles, .. }) => {
                let (origin, cause) = (None, Cause::Arithmetic);
                let whole =
                    Usage { origin, cycles: *cycles as f64, cause, multiplications: 0, flash: 0 };
                (
                    Commands {
                        payload: archive.payload.clone(),
                        cycles: *cycles,
                        usage: vec![whole],
                    },
                    archive.fast_scratch_size,
                )
            }
            (None, Code::Own(_)) => unreachable!("a part of ours has a schedule"),
        };
        let append = |all: &mut Vec<u8>, bytes: &[u8]| {
            all.resize(all.len().next_multiple_of(line as usize), 0);
            all.extend_from_slice(bytes);
            (all.len() - bytes.len()) as u64..all.len() as u64
        };
        let weights = self.stored.entry(call.part).or_insert_with(|| match &call.part.code {
            Code::Vela { archive, .. } => append(&mut program.weights, &archive.weights),
            Code::Own(_) => append(
                &mut program.weights,
                &call.schedule.map(Schedule::weights).unwrap_or_default(),
            ),
        });
        program.fast_scratch_size = program.fast_scratch_size.max(fast_scratch_size);
        let step = NpuCall {
            commands: append(&mut program.commands, &commands.payload),
            weights: weights.clone(),
            scratch: start..end,
            fast_scratch_size,
        };
        let live = |job: usize| match call.schedule {
            Some(_) => [self.occupancy[time as usize + job + 1], fast[job + 1]],
            None => [self.occupancy[time as usize], fast_scratch_size],
        };
        let operations =
            commands.usage.into_iter().enumerate().map(|(job, usage)| (usage, live(job)));
        accounts.last_mut().expect("the step has its account").operations = operations.collect();
        calls.push(Called { part: call.part, schedule: call.schedule, step: step.clone(), makers });
        (step, commands.cycles)
    }
}

impl Cycles {
    fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0), self.1.saturating_add(other.1))
    }

    fn sum(self) -> u64 {
        self.0.saturating_add(self.1)
    }
}
