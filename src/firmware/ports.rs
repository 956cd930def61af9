//! Matches the model's ports with the nameless places that Vela lists for them.

use super::raw::Slot;
use crate::ir::{Block, DType, HashMap, Value, ValueId, Wiring};
use crate::program::Port;

impl Port {
    fn new(value: &Value<'_>, slot: Option<&Slot>) -> Self {
        Self {
            name: value.name.to_string(),
            dtype: value.dtype,
            shape: value.dims.iter().map(|&dim| dim as u64).collect(),
            offset: slot.map_or(0, |slot| slot.offset),
            size: slot.map_or(0, |slot| slot.size),
            unsigned: false,
            quantization: None,
            zero_point: None,
        }
    }
}

/// The inputs, outputs and variables.
pub(super) fn place(block: &Block<'_>, slots: [&[Slot]; 3]) -> Result<[Vec<Port>; 3], String> {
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
) -> Result<Vec<Port>, String> {
    let by_name: HashMap<_, _> = variables.iter().map(|port| (port.name.as_str(), port)).collect();
    let as_variable = |id: ValueId| by_name.get(&*block[id].name).map(|&port| port.clone());
    let plain: Vec<_> =
        block.outputs.iter().copied().filter(|&id| as_variable(id).is_none()).collect();
    let mut plain = place_all(block, &plain, slots, "outputs")?.into_iter();
    Ok(block.outputs.iter().filter_map(|&id| as_variable(id).or_else(|| plain.next())).collect())
}

/// The first port that C has no type for.
pub(super) fn odd_one<'b>(block: &'b Block<'_>) -> Option<&'b Value<'b>> {
    let mut ports = block.inputs.iter().chain(&block.outputs).map(|&id| &block[id]);
    ports.find(|port| !matches!(port.dtype, DType::I8 | DType::I16 | DType::I32))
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
    value.byte_len() == Some(slot.size) && value.dtype.byte_len(1) == Some(slot.element_size)
}

fn place_all(
    block: &Block<'_>,
    ids: &[ValueId],
    slots: &[Slot],
    what: &str,
) -> Result<Vec<Port>, String> {
    let pairs = || ids.iter().map(|&id| &block[id]).zip(slots);
    if ids.len() != slots.len() {
        return Err(format!("it kept {} of the model's {} {what}", slots.len(), ids.len()));
    }
    if let Some((value, slot)) = pairs().find(|(value, slot)| !fits(value, slot)) {
        return Err(format!("it gave {} bytes to {:?}, which do not fit", slot.size, value.name));
    }
    Ok(pairs().map(|(value, slot)| Port::new(value, Some(slot))).collect())
}

/// Vela keeps the order, but leaves out every input that nothing reads once it has optimized.
fn place_inputs(
    block: &Block<'_>,
    is_read: impl Fn(ValueId) -> bool,
    slots: &[Slot],
) -> Result<Vec<Port>, String> {
    let read = || block.inputs.iter().enumerate().filter(|&(_, &id)| is_read(id));
    // If the earliest and the latest way to match agree, there is no other.
    let earliest = assign(block, read(), slots.iter());
    let mut latest = assign(block, read().rev(), slots.iter().rev());
    latest.reverse();
    if earliest.len() != slots.len() {
        return Err("its inputs do not have the sizes of the model's".into());
    }
    if earliest != latest {
        return Err(
            "it dropped an input without saying which; remove those that have no effect".into()
        );
    }
    let mut ports: Vec<_> = block.inputs.iter().map(|&id| Port::new(&block[id], None)).collect();
    for (position, slot) in earliest.into_iter().zip(slots) {
        ports[position] = Port::new(&block[block.inputs[position]], Some(slot));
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
