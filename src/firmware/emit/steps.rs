//! What the printers need to know of a program's steps.

use itertools::Itertools;

use crate::cpu::{Kernel, Library};
use crate::program::{CpuCall, NpuCall, Place, Program, Step};

/// The stack that the generated functions take besides a kernel's and the driver's.
const OWN_STACK_BYTES: u64 = 288;

/// The driver maintains each region in the cache, so each has to end where a line does.
const CACHE_LINE: u64 = 32;

pub(super) fn npu_calls(program: &Program) -> Vec<&NpuCall> {
    let mut calls = Vec::new();
    Step::walk(&program.run, &mut |step| {
        if let Step::Npu(call) = step {
            calls.push(call);
        }
    });
    calls
}

/// The distinct kernels, in the order in which they first appear.
pub(super) fn kernels(program: &Program) -> Vec<&Kernel> {
    let mut kernels = Vec::new();
    Step::walk(&program.run, &mut |step| {
        if let Step::Cpu(call) = step {
            kernels.push(&call.kernel);
        }
    });
    kernels.into_iter().unique().collect()
}

pub(super) fn library(program: &Program) -> Library {
    Library::new(kernels(program))
}

pub(super) fn stack_bytes(program: &Program) -> u64 {
    OWN_STACK_BYTES + kernels(program).into_iter().map(Kernel::stack_bytes).max().unwrap_or(0)
}

/// Whether a run is one call of the driver with all of each region, which firmware can make itself.
pub(super) fn is_one_call(program: &Program) -> bool {
    matches!(&program.run[..], [Step::Npu(call)]
        if call.commands.start == 0 && call.weights.start == 0 && call.scratch.start == 0)
}

/// The commands without padding after the last, which the driver would take for a command.
pub(super) fn commands(program: &Program) -> &[u8] {
    let end = npu_calls(program).into_iter().map(|call| call.commands.end).max();
    end.map_or(&[0], |end| &program.commands[..end as usize])
}

pub(super) fn whole_lines(size: u64) -> u64 {
    size.next_multiple_of(CACHE_LINE)
}

pub(super) fn scratch_size(program: &Program) -> u64 {
    whole_lines(program.scratch_size.max(1))
}

/// What the generated code needs for a call: the offset and size of the payload, of the weights and of
/// the scratch, and then the size of the fast scratch.
pub(super) fn call_words(call: &NpuCall) -> [u64; 7] {
    let NpuCall { commands, weights, scratch, fast_scratch_size } = call;
    [
        commands.start,
        commands.end - commands.start,
        weights.start,
        whole_lines(weights.end - weights.start),
        scratch.start,
        whole_lines(scratch.end - scratch.start),
        whole_lines(*fast_scratch_size),
    ]
}

/// A kernel's arguments.
pub(super) fn places(call: &CpuCall) -> impl Iterator<Item = Place> {
    call.operands.iter().copied().chain(call.results.iter().map(|&offset| Place::Scratch(offset)))
}
