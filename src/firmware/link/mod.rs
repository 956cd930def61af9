//! Joins command streams and CPU operators into one [`Program`] over one block of memory.
//!
//! [`draft`] lists the steps and their buffers, [`place`] has one allocator take those of the NPU
//! and of the CPU alike, [`resolve`] gives the steps their addresses, and [`proof`] checks them.

mod call;
mod draft;
mod place;
mod proof;
mod resolve;
mod task;
#[cfg(test)]
mod tests;

use draft::{BufferId, Drafter, Home};
pub(super) use resolve::Linked;
pub(super) use task::{Task, Tasks, is_alias};

use super::Error;
use super::partition::state::Variable;
use super::setup::Setup;
use crate::cpu;
use crate::ir::{Block, DType, HashSet, Model, Value, ValueId};
use crate::npu::memory::{ALIGNMENT, Piece};
use crate::program::{Port, Program, Step};

/// The buffers that the firmware's caller sees.
struct Ends {
    inputs: Vec<BufferId>,
    outputs: Vec<BufferId>,
    /// For each variable: its value before a run, and after.
    states: Vec<[BufferId; 2]>,
}

/// The bytes at the start of the scratch in which the firmware marks its state as valid, and the
/// offset of each variable after them.
pub(super) fn variable_offsets(variables: &[Variable], alignment: u64) -> (u64, Vec<u64>) {
    let reserved = if variables.is_empty() { 0 } else { alignment };
    let offsets = variables.iter().scan(reserved, |end, variable| {
        let size = cpu::stored_size(&variable.declaration).unwrap_or(0);
        Some(std::mem::replace(end, (*end + size).next_multiple_of(ALIGNMENT)))
    });
    (reserved, offsets.collect())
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

pub(super) fn stored_type(dtype: DType) -> DType {
    if matches!(dtype, DType::Bool | DType::I4) { DType::I8 } else { dtype }
}

/// `model` is pure: `variables` are its last inputs, and their next values its last outputs. Each
/// part takes its fastest schedule within `level` bytes of SRAM.
pub(super) fn link<'m>(
    model: &'m Model<'m>,
    variables: &[Variable],
    tasks: &'m Tasks,
    setup: &Setup<'_>,
    level: u64,
) -> Result<Linked<'m>, Error> {
    let main = model.main_id().ok_or_else(Error::no_graph)?;
    let (block, alignment) = (&model[main], setup.alignment);
    let (own_inputs, own_outputs) = own_ports(block, variables);
    let (reserved, pins) = variable_offsets(variables, alignment);
    let mut drafter = Drafter::new(model, tasks, level);
    let arguments = block.inputs.iter().map(|&id| drafter.buffer_for(&block[id]));
    let arguments: Vec<BufferId> = arguments.collect::<Result<_, _>>()?;
    let (inputs, states) = arguments.split_at(own_inputs.len());
    // In TFLite Micro a tensor has one place, and the application fills every input.
    let is_tflite = setup.options.tflite;
    let guarded = guarded_inputs(block, variables).into_iter().filter(|_| !is_tflite);
    let guarded: Vec<BufferId> = guarded.map(|at| inputs[at]).collect();
    for ((variable, &state), &pin) in variables.iter().zip(states).zip(&pins) {
        drafter.buffers[state].pinned = Some(pin);
        drafter.hold(Home::Buffer(state), usize::from(variable.next.is_none()));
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
        let is_read = |&(from, _): &(Home, BufferId)| from == Home::Buffer(argument);
        let is_needed =
            states.contains(&argument) || outputs.contains(&argument) || moves.iter().any(is_read);
        if is_needed || is_tflite || drafter.buffers[argument].is_used() {
            drafter.touch(Home::Buffer(argument), 0);
        }
    }
    let states =
        moves.into_iter().map(|(from, state)| [state, renew(&mut drafter, from, state, &outputs)]);
    let ends = Ends { inputs: inputs.to_vec(), states: states.collect(), outputs };
    let end = drafter.now + 1;
    for &buffer in ends.outputs.iter().chain(ends.states.iter().map(|state| &state[1])) {
        drafter.touch(Home::Buffer(buffer), end);
    }
    for &input in &guarded {
        let buffer = &mut drafter.buffers[input];
        let at_the_end = Piece { bytes: 0..buffer.size, life: [end; 2] };
        buffer.pieces.extend(buffer.is_used().then_some(at_the_end));
    }

    let offsets = place::place(&mut drafter, reserved, alignment);
    let port = |value: &Value<'_>, buffer: BufferId| Port {
        name: value.name.to_string(),
        dtype: stored_type(value.dtype),
        unsigned: false,
        shape: value.dims.iter().map(|&dim| dim as u64).collect(),
        offset: offsets[buffer],
        size: if drafter.buffers[buffer].is_used() { drafter.buffers[buffer].size } else { 0 },
        quantization: None,
        zero_point: None,
    };
    let ports = |ids: &[ValueId], buffers: &[BufferId]| {
        ids.iter().zip(buffers).map(|(&id, &buffer)| port(&block[id], buffer)).collect()
    };
    let declared = variables.iter().zip(&ends.states);
    let mut program = Program {
        accelerator: setup.board.accelerator,
        alignment,
        inputs: ports(own_inputs, &ends.inputs),
        outputs: ports(own_outputs, &ends.outputs),
        variables: declared.map(|(each, state)| port(&each.declaration, state[0])).collect(),
        ..Program::default()
    };
    let resets = variables.iter().zip(&program.variables);
    program.reset =
        resets.map(|(each, port)| reset(&each.declaration, port, &mut drafter)).collect();
    Ok(resolve::resolve(program, drafter, offsets, ends, is_tflite))
}

/// The buffer that holds a variable's next value, which is `from`, in the memory of `state`. If
/// the old value is dead by then, the new one is computed right there.
fn renew(drafter: &mut Drafter<'_>, from: Home, state: BufferId, outputs: &[BufferId]) -> BufferId {
    let next = match from {
        Home::Buffer(id) if id == state => return state,
        Home::Buffer(id)
            if drafter.buffers[id].pinned.is_none()
                && !(outputs.contains(&id) || drafter.anchors.contains_key(&id))
                && !drafter.buffers[state].clashes(&drafter.buffers[id], 0) =>
        {
            id
        }
        _ => drafter.buffer(drafter.buffers[state].size),
    };
    drafter.buffers[next].pinned = drafter.buffers[state].pinned;
    drafter.copy(from, next);
    next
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
