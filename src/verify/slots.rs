//! Matches the model's ports with the nameless places that Vela lists for them.

use crate::interp::stored_width;
use crate::ir::{Block, DType, HashMap, Value, ValueId, Wiring};
use crate::program::Port;
use crate::sim::Slot;

/// Why the places that Vela lists are not those of a model's ports.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SlotError {
    /// Some are missing, or there are too many.
    #[error("Vela lists {listed} where the model has {expected} {what}")]
    Count {
        /// "inputs", "outputs" or "variables".
        what: &'static str,
        /// In the model.
        expected: usize,
        /// In Vela's output.
        listed: usize,
    },
    /// One has another size or type.
    #[error("Vela gives {name:?} {size} bytes in elements of {element_size}, which do not fit it")]
    Size {
        /// The port.
        name: String,
        /// The bytes of its place.
        size: u64,
        /// The bytes of an element there.
        element_size: u64,
    },
    /// The inputs have other sizes or types.
    #[error("the inputs that Vela lists do not have the sizes of the model's")]
    Inputs,
    /// An input is missing, and several are alike.
    #[error("Vela dropped an input without saying which; remove those that have no effect")]
    DroppedInput,
}

/// Whether it is unsigned, and its quantization, are left to the caller.
pub(super) fn port(value: &Value<'_>, slot: Option<&Slot>) -> Port {
    Port {
        name: value.name.to_string(),
        dtype: stored_type(value.dtype),
        unsigned: false,
        shape: value.dims.iter().map(|&dim| dim as u64).collect(),
        offset: slot.map_or(0, |slot| slot.offset),
        size: slot.map_or(0, |slot| slot.size),
        quantization: None,
        zero_point: None,
    }
}

/// Vela has no int64, so a stream for such a port was made from a model that narrowed it.
fn stored_type(dtype: DType) -> DType {
    match dtype {
        DType::Bool | DType::I4 => DType::I8,
        DType::I64 => DType::I32,
        other => other,
    }
}

/// The inputs, outputs and variables.
pub(crate) fn place(block: &Block<'_>, slots: [&[Slot]; 3]) -> Result<[Vec<Port>; 3], SlotError> {
    let wiring = Wiring::of(block);
    let is_read = |value| wiring.consumers(value).iter().any(|&op| wiring.is_live(op));
    let [inputs, outputs, variables] = slots;
    let variables = place_all(block, &variables_in_use(block, &wiring), variables, "variables")?;
    Ok([
        place_inputs(block, is_read, inputs)?,
        place_outputs(block, outputs, &variables)?,
        variables,
    ])
}

/// Vela lists an output that is also a variable only among the variables.
fn place_outputs(
    block: &Block<'_>,
    slots: &[Slot],
    variables: &[Port],
) -> Result<Vec<Port>, SlotError> {
    let by_name: HashMap<_, _> = variables.iter().map(|port| (port.name.as_str(), port)).collect();
    let as_variable = |id: ValueId| by_name.get(&*block[id].name).copied().cloned();
    let plain: Vec<_> =
        block.outputs.iter().copied().filter(|&id| as_variable(id).is_none()).collect();
    let mut plain = place_all(block, &plain, slots, "outputs")?.into_iter();
    Ok(block.outputs.iter().filter_map(|&id| as_variable(id).or_else(|| plain.next())).collect())
}

fn variables_in_use(block: &Block<'_>, wiring: &Wiring) -> Vec<ValueId> {
    let live = block.op_ids().filter(|&op| wiring.is_live(op)).map(|op| &block[op]);
    let touched = live.flat_map(|op| op.inputs.iter().chain(&op.outputs)).copied();
    let mut variables: Vec<_> = touched.filter(|&value| block[value].is_variable()).collect();
    variables.sort();
    variables.dedup();
    variables
}

fn fits(value: &Value<'_>, slot: &Slot) -> bool {
    let width = stored_width(stored_type(value.dtype)) as u64;
    let size = value.element_count().and_then(|count| count.checked_mul(width));
    (size, width) == (Some(slot.size), slot.element_size)
}

fn place_all(
    block: &Block<'_>,
    ids: &[ValueId],
    slots: &[Slot],
    what: &'static str,
) -> Result<Vec<Port>, SlotError> {
    let pairs = || ids.iter().map(|&id| &block[id]).zip(slots);
    if ids.len() != slots.len() {
        return Err(SlotError::Count { what, expected: ids.len(), listed: slots.len() });
    }
    if let Some((value, slot)) = pairs().find(|(value, slot)| !fits(value, slot)) {
        let (name, &Slot { size, element_size, .. }) = (value.name.to_string(), slot);
        return Err(SlotError::Size { name, size, element_size });
    }
    Ok(pairs().map(|(value, slot)| port(value, Some(slot))).collect())
}

/// Vela keeps the order, but leaves out every input that nothing reads once it has optimized.
fn place_inputs(
    block: &Block<'_>,
    is_read: impl Fn(ValueId) -> bool,
    slots: &[Slot],
) -> Result<Vec<Port>, SlotError> {
    let read = || block.inputs.iter().enumerate().filter(|&(_, &id)| is_read(id));
    // If the earliest and the latest way to match agree, there is no other.
    let earliest = assign(block, read(), slots.iter());
    let mut latest = assign(block, read().rev(), slots.iter().rev());
    latest.reverse();
    if earliest.len() != slots.len() {
        return Err(SlotError::Inputs);
    }
    if earliest != latest {
        return Err(SlotError::DroppedInput);
    }
    let mut ports: Vec<_> = block.inputs.iter().map(|&id| port(&block[id], None)).collect();
    for (position, slot) in earliest.into_iter().zip(slots) {
        ports[position] = port(&block[block.inputs[position]], Some(slot));
    }
    Ok(ports)
}

/// For each slot, the position of the next input that fits it, as far as there is one.
fn assign<'a>(
    block: &Block<'_>,
    mut inputs: impl Iterator<Item = (usize, &'a ValueId)>,
    slots: impl Iterator<Item = &'a Slot>,
) -> Vec<usize> {
    slots.map_while(|slot| Some(inputs.find(|&(_, &id)| fits(&block[id], slot))?.0)).collect()
}
