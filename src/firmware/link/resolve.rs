//! Turns drafted steps into a program's, now that the buffers have places, and adds up their cost.

use std::ops::Range;
use std::sync::Arc;

use super::draft::{Draft, Drafter, Home, Work};
use super::memory::{self, Buffer, Time};
use crate::cpu::{self, Place};
use crate::firmware::CpuOperator;
use crate::firmware::part::Part;
use crate::firmware::vela::Run;
use crate::ir::HashMap;
use crate::program::{CpuCall, NpuCall, Program, Step};

/// A program with its account.
#[derive(Default)]
pub(in crate::firmware) struct Linked {
    pub program: Program,
    /// In the order of [`Step::walk`]: the part of each call of the NPU.
    pub parts: Vec<Arc<Part>>,
    pub cpu_operators: Vec<CpuOperator>,
    /// In the same order, for every step: the bytes alive in it, and how often it counts.
    pub live: Vec<u64>,
    pub repeats: Vec<u64>,
    pub npu_cycles: u64,
    pub cpu_cycles: u64,
    /// Whether a loop was counted once because its inputs decide how often it runs.
    pub has_open_loop: bool,
}

impl Linked {
    pub(in crate::firmware) fn cycles(&self) -> u64 {
        self.npu_cycles.saturating_add(self.cpu_cycles)
    }
}

struct Resolver<'d> {
    buffers: &'d [Buffer],
    offsets: &'d [u64],
    occupancy: Vec<u64>,
    /// The commands and weights of each stream, which is stored once however often it is called.
    stored: HashMap<*const Run, [Range<u64>; 2]>,
    /// What the dearest call of the NPU costs the CPU.
    dearest_call: u64,
    linked: Linked,
}

/// Cycles on the NPU and on the CPU.
#[derive(Clone, Copy, Default)]
struct Cycles(u64, u64);

pub(super) fn resolve(
    mut program: Program,
    drafter: Drafter<'_>,
    offsets: &[u64],
    end: Time,
) -> Linked {
    let Drafter { buffers, weights, steps, has_open_loop, .. } = drafter;
    let placed = buffers.iter().zip(offsets).filter(|(buffer, _)| !buffer.lives.is_empty());
    program.scratch_size = placed.map(|(buffer, offset)| offset + buffer.size).max().unwrap_or(1);
    program.weights = weights;
    let mut resolver = Resolver {
        buffers: &buffers,
        offsets,
        occupancy: memory::occupancy(&buffers, end),
        stored: HashMap::default(),
        dearest_call: 0,
        linked: Linked { program, has_open_loop, ..Linked::default() },
    };
    let (run, Cycles(npu, cpu)) = resolver.steps(steps);
    let Resolver { mut linked, dearest_call, .. } = resolver;
    // Vela's own figure leaves out the call too, so the two can be compared.
    (linked.npu_cycles, linked.cpu_cycles) = (npu, cpu.saturating_sub(dearest_call));
    let program = &mut linked.program;
    program.run = run;
    for size in [&mut program.scratch_size, &mut program.fast_scratch_size] {
        *size = size.next_multiple_of(program.alignment);
    }
    program
        .weights
        .resize(program.weights.len().max(1).next_multiple_of(program.alignment as usize), 0);
    linked
}

impl Resolver<'_> {
    fn place(&self, home: Home) -> Place {
        match home {
            Home::Buffer(id) => Place::Scratch(self.offsets[id]),
            Home::Weights(offset) => Place::Weights(offset),
        }
    }

    fn steps(&mut self, drafts: Vec<Draft>) -> (Vec<Step>, Cycles) {
        let (mut steps, mut total) = (Vec::new(), Cycles::default());
        for Draft { time, repeats, work } in drafts {
            // Its source has taken the place of its target.
            if matches!(work, Work::Copy { to, .. } if self.buffers[to].lives.is_empty()) {
                continue;
            }
            self.linked.live.push(self.occupancy[time as usize]);
            self.linked.repeats.push(repeats);
            let (step, cycles) = self.step(work, repeats);
            total = total.plus(cycles);
            steps.push(step);
        }
        (steps, total)
    }

    fn step(&mut self, work: Work, repeats: u64) -> (Step, Cycles) {
        let repeated =
            |npu: u64, cpu: u64| Cycles(npu.saturating_mul(repeats), cpu.saturating_mul(repeats));
        match work {
            Work::Npu { part, arena } => {
                let [commands, weights] = self.store(&part.run);
                let (start, size) = (self.offsets[arena], self.buffers[arena].size);
                let fast_scratch_size = part.run.archive.fast_scratch_size;
                let program = &mut self.linked.program;
                program.fast_scratch_size = program.fast_scratch_size.max(fast_scratch_size);
                let call = cpu::npu_call_cycles(size);
                self.dearest_call = self.dearest_call.max(call);
                let cycles = repeated(part.run.summary.cycles, call);
                self.linked.parts.push(part);
                (
                    Step::Npu(NpuCall {
                        commands,
                        weights,
                        scratch: start..start + size,
                        fast_scratch_size,
                    }),
                    cycles,
                )
            }
            Work::Cpu { kernel, operands, results, origin, operators } => {
                let cycles = repeated(0, operators.last().map_or(0, |last| last.cycles));
                self.linked.cpu_operators.extend(operators);
                let operands = operands.into_iter().map(|home| self.place(home)).collect();
                let results = results.into_iter().map(|id| self.offsets[id]).collect();
                (Step::Cpu(CpuCall { kernel, operands, results, origin }), cycles)
            }
            Work::Copy { from, to } => {
                let size = self.buffers[to].size;
                (
                    Step::Copy { from: self.place(from), to: self.offsets[to], size },
                    repeated(0, cpu::copy_cycles(size)),
                )
            }
            Work::If { condition, then, otherwise } => {
                let start = self.linked.repeats.len();
                let (then, first) = self.steps(then);
                let middle = self.linked.repeats.len();
                let (otherwise, second) = self.steps(otherwise);
                // Only the dearer branch counts.
                let (cycles, spared) = match first.sum() >= second.sum() {
                    true => (first, middle..self.linked.repeats.len()),
                    false => (second, start..middle),
                };
                self.linked.repeats[spared].fill(0);
                (Step::If { condition: self.place(condition), then, otherwise }, cycles)
            }
            Work::While { test, condition, body } => {
                let ((test, first), (body, second)) = (self.steps(test), self.steps(body));
                (Step::While { test, condition: self.place(condition), body }, first.plus(second))
            }
        }
    }

    fn store(&mut self, run: &Arc<Run>) -> [Range<u64>; 2] {
        let Program { commands, weights, alignment, .. } = &mut self.linked.program;
        let append = |all: &mut Vec<u8>, bytes: &[u8]| {
            all.resize(all.len().next_multiple_of(*alignment as usize), 0);
            all.extend_from_slice(bytes);
            (all.len() - bytes.len()) as u64..all.len() as u64
        };
        let store =
            || [append(commands, &run.archive.payload), append(weights, &run.archive.weights)];
        self.stored.entry(Arc::as_ptr(run)).or_insert_with(store).clone()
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
