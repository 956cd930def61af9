//! What a program keeps in each memory of the board.

use super::Memory;
use crate::cpu::Library;
use crate::isa::Board;
use crate::program::{Program, Step};

/// SRAM first and flash last.
pub(super) fn memories(program: &Program, board: &Board) -> Vec<Memory> {
    let mut kernels = Vec::new();
    Step::walk(&program.run, &mut |step| {
        if let Step::Cpu(call) = step {
            kernels.push(&call.kernel);
        }
    });
    // Without the NPU, all that changes is in SRAM and all else in flash.
    let has_npu = !program.commands.is_empty();
    let is_apart = has_npu && board.has_dedicated_sram();
    let (scratch, weights) =
        (("scratch", program.scratch_size), ("weights", program.weights.len() as u64));
    let in_sram = [
        (!is_apart).then_some(scratch),
        Some(("fast scratch", program.fast_scratch_size)),
        (has_npu && board.has_weights_in_sram()).then_some(weights),
    ];
    let commands = ("commands", program.commands.len() as u64);
    let in_flash = vec![commands, weights, ("CPU code", Library::new(kernels).code_bytes())];
    let sram = memory("SRAM", in_sram.into_iter().flatten().collect());
    let dram = is_apart.then(|| memory("DRAM", vec![scratch]));
    [Some(sram), dram, Some(memory("flash", in_flash))].into_iter().flatten().collect()
}

fn memory(name: &'static str, mut contents: Vec<(&'static str, u64)>) -> Memory {
    contents.retain(|&(_, bytes)| bytes > 0);
    Memory { name, bytes: contents.iter().map(|&(_, bytes)| bytes).sum(), contents }
}
