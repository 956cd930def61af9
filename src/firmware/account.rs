//! What a program keeps in each memory of the board.

use std::sync::Arc;

use super::Memory;
use super::link::Linked;
use super::part::Part;
use super::vela::Summary;
use crate::cpu::Library;
use crate::program::Step;

/// Every stream is compiled for the same memories. Without one, all that changes is in SRAM.
pub(super) fn summary(linked: &Linked) -> Summary {
    linked.parts.first().map(|part| part.run.summary.clone()).unwrap_or_default()
}

/// SRAM first and flash last.
pub(super) fn memories(linked: &Linked) -> Vec<Memory> {
    let scratch = ("scratch", linked.program.scratch_size);
    let dram = summary(linked).scratch_is_in_dram.then(|| memory("DRAM", vec![scratch]));
    let all = [Some(in_sram(linked)), dram.filter(|dram| dram.bytes > 0), Some(in_flash(linked))];
    all.into_iter().flatten().collect()
}

pub(super) fn sram(linked: &Linked) -> u64 {
    in_sram(linked).bytes
}

pub(super) fn flash(linked: &Linked) -> u64 {
    in_flash(linked).bytes
}

fn in_sram(linked: &Linked) -> Memory {
    let (program, summary) = (&linked.program, summary(linked));
    let contents = [
        (!summary.scratch_is_in_dram).then_some(("scratch", program.scratch_size)),
        Some(("fast scratch", program.fast_scratch_size)),
        summary.weights_are_in_sram.then_some(("weights", program.weights.len() as u64)),
    ];
    memory("SRAM", contents.into_iter().flatten().collect())
}

fn in_flash(linked: &Linked) -> Memory {
    let (program, mut kernels) = (&linked.program, Vec::new());
    Step::walk(&program.run, &mut |step| {
        if let Step::Cpu(call) = step {
            kernels.push(&call.kernel);
        }
    });
    let contents = vec![
        ("commands", program.commands.len() as u64),
        ("weights", program.weights.len() as u64),
        ("CPU code", Library::new(kernels).code_bytes()),
    ];
    memory("flash", contents)
}

fn memory(name: &'static str, mut contents: Vec<(&'static str, u64)>) -> Memory {
    contents.retain(|&(_, bytes)| bytes > 0);
    Memory { name, bytes: contents.iter().map(|&(_, bytes)| bytes).sum(), contents }
}

/// For each call of the NPU, the SRAM that is not its part's to save.
pub(super) fn sram_around_each_part(linked: &Linked) -> Vec<(Arc<Part>, u64)> {
    let (program, summary) = (&linked.program, summary(linked));
    let mut is_call = Vec::new();
    Step::walk(&program.run, &mut |step| is_call.push(matches!(step, Step::Npu(_))));
    let live =
        linked.live.iter().zip(is_call).filter(|&(_, is_call)| is_call).map(|(&live, _)| live);
    // Memory that is lost between the buffers is likely to be lost again.
    let gaps = program.scratch_size.saturating_sub(linked.live.iter().copied().max().unwrap_or(0));
    let around = |(part, live): (&Arc<Part>, u64)| {
        let scratch =
            if summary.scratch_is_in_dram { 0 } else { live - part.scratch_size() + gaps };
        let weights = program.weights.len() - part.run.archive.weights.len();
        (Arc::clone(part), scratch + if summary.weights_are_in_sram { weights as u64 } else { 0 })
    };
    linked.parts.iter().zip(live).map(around).collect()
}
