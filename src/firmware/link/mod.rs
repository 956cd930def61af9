//! Joins compiled streams and CPU operators into one [`Program`] over one block of memory.
//!
//! [`draft`] lists the steps with a copy at every hand-over. Here the copies are dropped whose
//! source can live where the stream wants it, and [`memory`] gives the buffers their places.

mod draft;
mod memory;
mod resolve;
mod task;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use draft::{Drafter, Home};
use memory::{Buffer, BufferId};
pub(super) use resolve::Linked;
pub(super) use task::{Task, Tasks};

use super::Error;
use super::partition::state::Variable;
use crate::cpu;
use crate::ir::{Block, DType, HashSet, Model, Value, ValueId};
use crate::program::{Port, Program, Step};
use crate::target::Accelerator;

/// Copying results out of their arenas is worth it if it saves one part in so many of the memory.
const WORTHWHILE_SAVING: u64 = 16;

/// The memory that a program is for.
#[derive(Clone, Copy)]
pub(super) struct Board {
    pub accelerator: Accelerator,
    pub alignment: u64,
}

/// `model` is pure: `variables` are its last inputs, and their next values its last outputs.
pub(super) fn link(
    model: &Model<'_>,
    variables: &[Variable],
    tasks: &Tasks,
    board: Board,
) -> Result<Linked, Error> {
    let direct = link_once(model, variables, tasks, board, false)?;
    if direct.parts.len() < 2 {
        return Ok(direct);
    }
    let evicting = link_once(model, variables, tasks, board, true)?;
    let size = direct.program.scratch_size;
    Ok(if evicting.program.scratch_size + size / WORTHWHILE_SAVING < size {
        evicting
    } else {
        direct
    })
}

/// The positions of the inputs that must overlap no output. A caller copies an output back to an
/// input of its type and shape, and with several inputs that must not destroy another output.
pub(super) fn guarded_inputs(block: &Block<'_>, variables: &[Variable]) -> Vec<usize> {
    let (inputs, outputs) = own_ports(block, variables);
    let form = |&id: &ValueId| (stored_type(block[id].dtype), &block[id].dims[..]);
    let forms: HashSet<_> = outputs.iter().map(form).collect();
    (0..inputs.len()).filter(|&at| inputs.len() > 1 && forms.contains(&form(&inputs[at]))).collect()
}

/// The ports that the model had before its variables joined them.
fn own_ports<'b>(block: &'b Block<'_>, variables: &[Variable]) -> (&'b [ValueId], &'b [ValueId]) {
    let written = variables.iter().filter(|variable| variable.next.is_some()).count();
    (
        &block.inputs[..block.inputs.len() - variables.len()],
        &block.outputs[..block.outputs.len() - written],
    )
}

fn stored_type(dtype: DType) -> DType {
    if matches!(dtype, DType::Bool | DType::I4) { DType::I8 } else { dtype }
}

fn link_once(
    model: &Model<'_>,
    variables: &[Variable],
    tasks: &Tasks,
    board: Board,
    evicts: bool,
) -> Result<Linked, Error> {
    let main = model.main_id().ok_or_else(|| Error::Unfit("the model has no graph".into()))?;
    let block = &model[main];
    let (own_inputs, own_outputs) = own_ports(block, variables);
    let mut drafter = Drafter::new(model, tasks, evicts);
    let arguments = block.inputs.iter().map(|&id| drafter.buffer_for(&block[id]));
    let arguments: Vec<BufferId> = arguments.collect::<Result<_, _>>()?;
    let (inputs, states) = arguments.split_at(own_inputs.len());
    let guarded: Vec<BufferId> =
        guarded_inputs(block, variables).into_iter().map(|at| inputs[at]).collect();
    for (_, &state) in variables.iter().zip(states).filter(|(each, _)| each.next.is_none()) {
        drafter.hold(Home::Buffer(state), 1);
    }

    let homes: Vec<Home> = arguments.iter().map(|&id| Home::Buffer(id)).collect();
    let results = drafter.graph(main, &homes)?;
    let mut outputs = Vec::new();
    for (&id, &home) in own_outputs.iter().zip(&results) {
        outputs.push(match home {
            Home::Buffer(buffer) if !states.contains(&buffer) && !guarded.contains(&buffer) => {
                buffer
            }
            _ => {
                let own = drafter.buffer_for(&block[id])?;
                drafter.copy(home, own);
                own
            }
        });
    }
    let next = |(variable, &state): (&Variable, _)| {
        (variable.next.map_or(Home::Buffer(state), |at| results[at]), state)
    };
    let mut moves: Vec<_> = variables.iter().zip(states).map(next).collect();
    drafter.untangle(&mut moves);
    for &argument in &arguments {
        if states.contains(&argument)
            || outputs.contains(&argument)
            || !drafter.buffers[argument].lives.is_empty()
        {
            drafter.touch(Home::Buffer(argument), 0);
        }
    }
    // Between its last read and its next value, a variable's memory is free.
    for (from, state) in moves.into_iter().filter(|&(from, state)| from != Home::Buffer(state)) {
        let time = drafter.now + 1;
        drafter.buffers[state].lives.push(time..=time);
        drafter.copy(from, state);
    }
    let end = drafter.now + 1;
    outputs.iter().chain(states).for_each(|&buffer| drafter.touch(Home::Buffer(buffer), end));
    for &input in &guarded {
        let lives = &mut drafter.buffers[input].lives;
        lives.extend((!lives.is_empty()).then_some(end..=end));
    }
    anchor_spent(&mut drafter);

    // The firmware marks its state as valid in the first line.
    let first = if variables.is_empty() { 0 } else { board.alignment };
    let offsets = memory::allocate(&drafter.buffers, board.alignment);
    let offsets: Vec<u64> = offsets.into_iter().map(|offset| first + offset).collect();
    let port = |value: &Value<'_>, buffer: BufferId| Port {
        name: value.name.to_string(),
        dtype: stored_type(value.dtype),
        unsigned: false,
        shape: value.dims.iter().map(|&dim| dim as u64).collect(),
        offset: offsets[buffer],
        size: if drafter.buffers[buffer].lives.is_empty() {
            0
        } else {
            drafter.buffers[buffer].size
        },
        quantization: None,
        zero_point: None,
    };
    let ports = |ids: &[ValueId], buffers: &[BufferId]| {
        ids.iter().zip(buffers).map(|(&id, &buffer)| port(&block[id], buffer)).collect()
    };
    let mut program = Program {
        accelerator: board.accelerator,
        alignment: board.alignment,
        inputs: ports(own_inputs, inputs),
        outputs: ports(own_outputs, &outputs),
        variables: variables
            .iter()
            .zip(states)
            .map(|(each, &state)| port(&each.declaration, state))
            .collect(),
        ..Program::default()
    };
    let resets = variables.iter().zip(&program.variables);
    program.reset =
        resets.map(|(each, port)| reset(&each.declaration, port, &mut drafter)).collect();
    Ok(resolve::resolve(program, drafter, &offsets, end))
}

fn reset(declaration: &Value<'_>, port: &Port, drafter: &mut Drafter<'_>) -> Step {
    let (to, size) = (port.offset, port.size);
    let initial =
        if declaration.data.is_empty() { [0][..].into() } else { cpu::stored(declaration) };
    match initial.iter().all(|&byte| byte == initial[0]) {
        true => Step::Fill { to, size, byte: initial[0] },
        false => Step::Copy { from: cpu::Place::Weights(drafter.add_constant(&initial)), to, size },
    }
}

/// Lets each buffer that is last read by a copy into an arena live there in the first place,
/// unless a result of that stream would then overwrite it.
fn anchor_spent(drafter: &mut Drafter<'_>) {
    let buffers = &mut drafter.buffers;
    let mut by_arena: BTreeMap<BufferId, Vec<BufferId>> = BTreeMap::new();
    for (id, buffer) in buffers.iter().enumerate() {
        if let Some((arena, _)) = buffer.anchor {
            by_arena.entry(arena).or_default().push(id);
        }
    }
    for &(source, slot) in &drafter.spent {
        let (Some((arena, offset)), None) = (buffers[slot].anchor, buffers[source].anchor) else {
            continue;
        };
        let mut merged = Buffer { anchor: buffers[slot].anchor, ..buffers[source].clone() };
        merged.lives[0] =
            *merged.lives[0].start()..=*merged.lives[0].end().max(buffers[slot].lives[0].end());
        let is_in_the_way = |&other: &BufferId| {
            let start = buffers[other].anchor.map_or(0, |(_, start)| start);
            let overlaps = start < offset + merged.size && offset < start + buffers[other].size;
            other != slot && overlaps && merged.is_alive_with(&buffers[other])
        };
        let members = by_arena.entry(arena).or_default();
        if merged.size == buffers[slot].size && !members.iter().chain([&arena]).any(is_in_the_way) {
            members.push(source);
            buffers[source] = merged;
            buffers[slot].lives.clear();
        }
    }
}
