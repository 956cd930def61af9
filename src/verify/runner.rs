//! Plays a [`Program`]: its command streams on the simulator, and its kernels as the CPU would.
//!
//! Before each run all memory but the variables becomes junk again, so a step that reads what
//! nothing wrote is a fault even where a leftover would have given the right answer.

use std::ops::Range;

use crate::interp::{Interpreter, Tensor};
use crate::ir::{HashMap, Site};
use crate::program::{CpuCall, Hosted, NpuCall, Place, Program, Step};
use crate::sim::{self, Memory, Stream};
use crate::{cpu, interp};

/// What starting an operation or a step costs, in the interpreter's unit of work.
const OVERHEAD: u64 = 256;

/// What firmware does that a board would suffer from.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PlayFault {
    /// A payload cannot be read.
    #[error("{0}")]
    Payload(sim::DecodeError),
    /// A stream breaks one of the hardware's rules, whatever its input.
    #[error("{0}")]
    Rule(sim::Violation),
    /// The NPU goes wrong, or does what has no known result.
    #[error("{0}")]
    Npu(sim::Fault),
    /// An operator on the CPU stops.
    #[error("an operator on the CPU stops, as {0}")]
    Cpu(KernelFault),
    /// The runtime that loads the file would stop, or does something that is not known here.
    #[error("{0}")]
    Host(String),
    /// An output is left as junk, in whole or in part.
    #[error("nothing writes all of the output {0:?}")]
    UnwrittenOutput(String),
    /// The CPU reads junk.
    #[error("the CPU reads bytes {0:?} of the scratch, and nothing has written them all")]
    Unwritten(Range<u64>),
    /// A step names bytes that its memory lacks, or copies bytes onto themselves.
    #[error("bytes {0:?} are outside their memory, or overlap their copy")]
    Misplaced(Range<u64>),
    /// The loops went round more often than this.
    #[error("it is still looping after {0} iterations")]
    LoopBound(u64),
}

/// Why a kernel stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{failure}")]
pub struct KernelFault {
    failure: cpu::Failure,
    pub(super) origin: Option<Site>,
}

/// A result, just after it was computed.
#[derive(Clone, Copy)]
pub(super) enum Written<'w> {
    /// All stripes of one layer have the same `layer`.
    Npu {
        layer: u64,
        values: &'w [i32],
        element_size: usize,
    },
    Cpu {
        origin: Option<Site>,
        bytes: &'w [u8],
    },
}

pub(super) type Watch<'w> = dyn FnMut(Written<'_>) + 'w;

/// A program, with the memory that it runs in.
pub(crate) struct Runner<'p> {
    program: &'p Program,
    /// By where their payloads start, each with the work of playing it.
    streams: HashMap<u64, (Stream, u64)>,
    /// A broken rule, which is the fault of every run. There are no `streams` then.
    violation: Option<sim::Violation>,
    /// One for each hosted operator.
    interpreters: Vec<Interpreter<'p>>,
    scratch: Memory,
    fast_scratch: Memory,
    needs_reset: bool,
    /// How many times loop bodies may execute in one run, all loops together.
    pub max_iterations: u64,
    iterations: u64,
    work_done: u64,
}

impl<'p> Runner<'p> {
    /// The first run starts from a reset.
    pub(crate) fn new(program: &'p Program) -> Result<Self, PlayFault> {
        let interpreter = |hosted: &'p Hosted| {
            Interpreter::new(&hosted.model, &interp::Options::default())
                .map_err(|error| stops(hosted, error))
        };
        let mut streams = HashMap::default();
        let (decoded, violation) = match checked_streams(program) {
            Err(PlayFault::Rule(violation)) => (Vec::new(), Some(violation)),
            other => (other?, None),
        };
        for (start, stream) in decoded {
            // The interpreter counts four multiplications as one, and so does this.
            let of_one = |operation: &sim::Operation| {
                OVERHEAD
                    + operation.work() / 4
                    + operation.ofm().map_or(0, |ofm| ofm.count() as u64)
            };
            let work = stream.operations().iter().map(of_one).fold(0, u64::saturating_add);
            streams.insert(start, (stream, work));
        }
        for port in program.inputs.iter().chain(&program.outputs).chain(&program.variables) {
            within(program.scratch_size, port.offset, port.size)?;
        }
        Ok(Self {
            program,
            streams,
            violation,
            interpreters: program.hosted.iter().map(interpreter).collect::<Result<_, _>>()?,
            scratch: Memory::junk(program.scratch_size),
            fast_scratch: Memory::junk(program.fast_scratch_size),
            needs_reset: true,
            max_iterations: interp::Options::default().max_iterations,
            iterations: 0,
            work_done: 0,
        })
    }

    /// Makes the next run start from the variables' first values.
    pub(crate) fn reset(&mut self) {
        self.needs_reset = true;
    }

    /// One inference. The inputs and outputs are the bytes of the ports, in order.
    pub(crate) fn run(&mut self, inputs: &[Vec<u8>]) -> Result<Vec<Vec<u8>>, PlayFault> {
        self.run_watched(inputs, &mut |_| {})
    }

    pub(super) fn run_watched(
        &mut self,
        inputs: &[Vec<u8>],
        watch: &mut Watch<'_>,
    ) -> Result<Vec<Vec<u8>>, PlayFault> {
        if let Some(violation) = &self.violation {
            return Err(PlayFault::Rule(violation.clone()));
        }
        let program = self.program;
        if std::mem::take(&mut self.needs_reset) {
            self.scratch.forget(0..program.scratch_size);
            self.interpreters.iter_mut().for_each(Interpreter::reset);
            self.play(&program.reset, &mut |_| {})?;
        }
        self.forget_all_but_variables();
        for (port, bytes) in program.inputs.iter().zip(inputs).filter(|(port, _)| port.size > 0) {
            within(port.offset + port.size, port.offset, bytes.len() as u64)?;
            self.scratch.write(port.offset, bytes);
        }
        self.iterations = 0;
        let mut done = 0;
        for (number, hosted) in program.hosted.iter().enumerate() {
            self.play(&program.run[done..hosted.position], watch)?;
            self.call_host(number)?;
            done = hosted.position;
        }
        self.play(&program.run[done..], watch)?;
        let output = |port: &crate::program::Port| {
            let bytes = self.scratch.read(port.offset..port.offset + port.size);
            bytes.map(<[u8]>::to_vec).ok_or_else(|| PlayFault::UnwrittenOutput(port.name.clone()))
        };
        program.outputs.iter().map(output).collect()
    }

    /// The work of a run that takes each branch and loop once.
    pub(super) fn work_per_run(&self) -> u64 {
        let mut work = self.program.scratch_size / 16;
        Step::walk(&self.program.run, &mut |step| work = work.saturating_add(self.work_of(step)));
        self.interpreters.iter().map(|it| it.plan().main().work).fold(work, u64::saturating_add)
    }

    pub(super) fn work_done(&self) -> u64 {
        self.interpreters
            .iter()
            .map(Interpreter::work_done)
            .fold(self.work_done, u64::saturating_add)
    }

    fn work_of(&self, step: &Step) -> u64 {
        OVERHEAD.saturating_add(match step {
            Step::Npu(call) => self.streams.get(&call.commands.start).map_or(0, |it| it.1),
            Step::Cpu(call) => call.kernel.work(),
            Step::Copy { size, .. } | Step::Fill { size, .. } => size / 16,
            Step::If { .. } | Step::While { .. } => 0,
        })
    }

    fn forget_all_but_variables(&mut self) {
        let variables = self.program.variables.iter();
        let mut kept: Vec<_> =
            variables.map(|port| (port.offset, port.offset + port.size)).collect();
        kept.push((self.program.scratch_size, self.program.scratch_size));
        kept.sort_unstable();
        let mut from = 0;
        for (start, end) in kept {
            self.scratch.forget(from..start.max(from));
            from = from.max(end);
        }
        self.work_done = self.work_done.saturating_add(self.program.scratch_size / 16);
    }

    fn play(&mut self, steps: &[Step], watch: &mut Watch<'_>) -> Result<(), PlayFault> {
        let scratch_size = self.program.scratch_size;
        for step in steps {
            self.work_done = self.work_done.saturating_add(self.work_of(step));
            match step {
                Step::Npu(call) => self.call_npu(call, watch)?,
                Step::Cpu(call) => self.call_cpu(call, watch)?,
                &Step::Copy { from: Place::Weights(from), to, size } => {
                    let bytes = slice(&self.program.weights, from..from.saturating_add(size))?;
                    self.scratch.overwrite(within(scratch_size, to, size)?).copy_from_slice(bytes);
                }
                &Step::Copy { from: Place::Scratch(from), to, size } => {
                    let target = within(scratch_size, to, size)?;
                    if from.abs_diff(to) < size {
                        return Err(PlayFault::Misplaced(target));
                    }
                    self.scratch.copy_within(within(scratch_size, from, size)?, to);
                }
                &Step::Fill { to, size, byte } => {
                    self.scratch.overwrite(within(scratch_size, to, size)?).fill(byte);
                }
                Step::If { condition, then, otherwise } => {
                    self.play(if self.holds(*condition)? { then } else { otherwise }, watch)?;
                }
                Step::While { test, condition, body } => loop {
                    self.play(test, watch)?;
                    if !self.holds(*condition)? {
                        break;
                    }
                    if self.iterations == self.max_iterations {
                        return Err(PlayFault::LoopBound(self.max_iterations));
                    }
                    self.iterations += 1;
                    self.play(body, watch)?;
                },
            }
        }
        Ok(())
    }

    fn call_npu(&mut self, call: &NpuCall, watch: &mut Watch<'_>) -> Result<(), PlayFault> {
        let stream = &self.streams[&call.commands.start].0;
        let weights = slice(&self.program.weights, call.weights.clone())?;
        slice(self.scratch.bytes(), call.scratch.clone())?;
        let fast = within(self.program.fast_scratch_size, 0, call.fast_scratch_size)?;
        self.fast_scratch.forget(fast.clone());
        let (scratch, fast) =
            (self.scratch.region(call.scratch.clone()), self.fast_scratch.region(fast));
        let played = stream.play_watched(weights, scratch, fast, &mut |written| {
            watch(Written::Npu {
                layer: stream.operations()[written.operation].layer(),
                values: written.values,
                element_size: written.ofm.element.bytes as usize,
            });
        });
        played.map_err(PlayFault::Npu)
    }

    fn call_cpu(&mut self, call: &CpuCall, watch: &mut Watch<'_>) -> Result<(), PlayFault> {
        let CpuCall { kernel, operands, results, origin } = call;
        let mut sizes = kernel.sizes();
        for (&place, size) in operands.iter().zip(sizes.by_ref()) {
            self.read(place, size)?;
        }
        let (scratch, weights) = (self.scratch.bytes_mut(), &self.program.weights);
        let done = kernel.run_or_stand_in(scratch, weights, operands, results);
        done.map_err(|failure| PlayFault::Cpu(KernelFault { failure, origin: *origin }))?;
        for (&offset, size) in results.iter().zip(sizes) {
            let bytes = self.scratch.overwrite(within(self.program.scratch_size, offset, size)?);
            watch(Written::Cpu { origin: *origin, bytes });
        }
        Ok(())
    }

    fn call_host(&mut self, number: usize) -> Result<(), PlayFault> {
        let (hosted, mut operands) = (&self.program.hosted[number], Vec::new());
        for (port, like) in hosted.operands.iter().zip(self.interpreters[number].inputs()) {
            let bytes = self.read(Place::Scratch(port.offset), port.size)?;
            let operand = Tensor::from_le_bytes(port.dtype, &port.dims(), bytes);
            let beyond = |_| stops(hosted, format!("{:?} is out of range", port.name));
            operands.push(operand.converted(like.dtype).map_err(beyond)?);
        }
        let results = self.interpreters[number].run(&operands).map_err(|it| stops(hosted, it))?;
        for (port, result) in hosted.results.iter().zip(results) {
            let bytes = result.to_le_bytes(port.dtype);
            within(self.program.scratch_size, port.offset, bytes.len() as u64)?;
            self.scratch.write(port.offset, &bytes);
        }
        Ok(())
    }

    fn holds(&self, condition: Place) -> Result<bool, PlayFault> {
        Ok(self.read(condition, 1)?[0] != 0)
    }

    fn read(&self, place: Place, size: u64) -> Result<&[u8], PlayFault> {
        match place {
            Place::Weights(offset) => {
                slice(&self.program.weights, offset..offset.saturating_add(size))
            }
            Place::Scratch(offset) => {
                let range = within(self.program.scratch_size, offset, size)?;
                self.scratch.read(range.clone()).ok_or(PlayFault::Unwritten(range))
            }
        }
    }
}

/// Each stream of `program` with the start of its payload, unless one breaks a rule of the hardware.
pub(crate) fn checked_streams(program: &Program) -> Result<Vec<(u64, Stream)>, PlayFault> {
    let mut calls = Vec::new();
    Step::walk(&program.run, &mut |step| {
        calls.extend(if let Step::Npu(call) = step { Some(call) } else { None });
    });
    let checked = |call: &NpuCall| {
        let payload = slice(&program.commands, call.commands.clone())?;
        let stream = Stream::decode(payload).map_err(PlayFault::Payload)?;
        let size = |range: &Range<u64>| range.end.saturating_sub(range.start);
        let sizes = [size(&call.weights), size(&call.scratch), call.fast_scratch_size];
        match stream.check(sizes).into_iter().next() {
            Some(violation) => Err(PlayFault::Rule(violation)),
            None => Ok((call.commands.start, stream)),
        }
    };
    calls.into_iter().map(checked).collect()
}

fn stops(hosted: &Hosted, cause: impl std::fmt::Display) -> PlayFault {
    PlayFault::Host(format!("{} stops on the CPU: {cause}", hosted.name))
}

/// `size` bytes from `offset`, if a memory of `limit` bytes has them.
fn within(limit: u64, offset: u64, size: u64) -> Result<Range<u64>, PlayFault> {
    let range = offset..offset.saturating_add(size);
    if range.end <= limit { Ok(range) } else { Err(PlayFault::Misplaced(range)) }
}

fn slice(bytes: &[u8], range: Range<u64>) -> Result<&[u8], PlayFault> {
    bytes.get(range.start as usize..range.end as usize).ok_or(PlayFault::Misplaced(range))
}
