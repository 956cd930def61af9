//! Makes a program of Vela's raw output, to compare it with a model that it may have come from.

use super::{Obstacle, slots};
use crate::interp::{self, Interpreter, Tensor};
use crate::ir::Model;
use crate::program::{NpuCall, Place, Program, Step};
use crate::sim::Archive;

/// One call of the NPU. Vela leaves it to the application to give variables their first values.
pub(super) fn program(
    model: &Model<'_>,
    archive: &Archive,
    limits: &interp::Options,
) -> Result<Program, Obstacle> {
    let block = Interpreter::new(model, limits).map_err(Obstacle::Model)?.plan().main().block;
    let needed = 2 * (archive.scratch_size + archive.fast_scratch_size);
    if needed > limits.max_memory {
        return Err(Obstacle::Model(interp::Error::Memory { needed, limit: limits.max_memory }));
    }
    let [inputs, outputs, variables] =
        slots::place(block, [&archive.inputs, &archive.outputs, &archive.variables])?;
    let (mut weights, mut reset) = (archive.weights.clone(), Vec::new());
    for port in &variables {
        let (to, size) = (port.offset, port.size);
        let initial =
            block.values.iter().find(|value| value.name == port.name && !value.data.is_empty());
        reset.push(initial.map_or(Step::Fill { to, size, byte: 0 }, |value| {
            let from = Place::Weights(weights.len() as u64);
            weights.extend(Tensor::stored_in(value).to_le_bytes(port.dtype));
            Step::Copy { from, to, size }
        }));
    }
    let call = NpuCall {
        commands: 0..archive.payload.len() as u64,
        weights: 0..archive.weights.len() as u64,
        scratch: 0..archive.scratch_size,
        fast_scratch_size: archive.fast_scratch_size,
    };
    Ok(Program {
        run: vec![Step::Npu(call)],
        reset,
        commands: archive.payload.clone(),
        weights,
        scratch_size: archive.scratch_size,
        fast_scratch_size: archive.fast_scratch_size,
        inputs,
        outputs,
        variables,
        ..Program::default()
    })
}
