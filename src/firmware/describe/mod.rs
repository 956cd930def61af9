//! What the user knows of the ports and a TOSA file does not: names, scales, and which are state.

mod descriptions;
mod lookup;
mod state;
#[cfg(test)]
mod tests;

pub use descriptions::{Descriptions, PortDescription, StatePair};

use self::lookup::Ports;
use super::Error;
use crate::ir::{DType, ImportedPort, Model, Quantization, ValueId};
use crate::program::Program;

/// The model with its ports renamed, their scales in [`Model::import`], and each state pair made
/// a variable; and warnings. The shapes have to be static.
pub(super) fn apply<'a>(
    mut model: Model<'a>,
    descriptions: &Descriptions,
) -> Result<(Model<'a>, Vec<String>), Error> {
    if descriptions.ports.is_empty() && descriptions.state.is_empty() {
        return Ok((model, Vec::new()));
    }
    let mut ports = Ports::of(&model)?;
    for description in &descriptions.ports {
        if let Some(name) = &description.name {
            let port = ports.find(&description.port)?.value;
            rename(&mut model, port, name)?;
            ports.add_name(name, port);
        }
    }
    for description in &descriptions.ports {
        set_quantization(&mut model, &ports, description)?;
    }
    ports.read_meanings(&model);
    let warnings = state::carry(&mut model, &ports, &descriptions.state)?;
    Ok((model, warnings))
}

/// Tells the ports of `program` what `model`, which it was made from, says of their integers.
pub(super) fn annotate(program: &mut Program, model: &Model<'_>) {
    let inputs = program.inputs.iter_mut().zip(model.input_meanings());
    for (port, meaning) in inputs.chain(program.outputs.iter_mut().zip(model.output_meanings())) {
        port.unsigned |= meaning.unsigned;
        port.zero_point = meaning.zero_point;
        if let Some((scale, zero_point)) = meaning.scale.zip(meaning.zero_point) {
            port.quantization = Some(Quantization { scale, zero_point });
        }
    }
    for port in &mut program.variables {
        if let Some(imported) = model.import.ports.iter().find(|known| known.name == port.name) {
            (port.unsigned, port.quantization) = (imported.unsigned, imported.quantization);
        }
    }
    for port in program.inputs.iter_mut().chain(&mut program.outputs).chain(&mut program.variables)
    {
        port.zero_point = port.quantization.map(|known| known.zero_point).or(port.zero_point);
    }
}

fn rename(model: &mut Model<'_>, port: ValueId, name: &str) -> Result<(), Error> {
    let main = lookup::main(model)?;
    let block = &mut model[main];
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    if !name.starts_with(|c: char| c.is_ascii_alphabetic()) || !name.chars().all(is_word) {
        return Err(Error::Usage(format!(
            "the port name {name:?} must be a letter followed by letters, digits and `_`"
        )));
    }
    let mut others = block.inputs.iter().chain(&block.outputs).filter(|&&other| other != port);
    if others.any(|&other| block[other].name.eq_ignore_ascii_case(name)) {
        return Err(Error::Usage(format!("another port is called {name:?}")));
    }
    let old = std::mem::replace(&mut block[port].name, name.to_owned().into());
    if let Some(inner) = block.value_ids().find(|&id| id != port && block[id].name == name) {
        block[inner].name = old.clone();
    }
    for imported in model.import.ports.iter_mut().filter(|imported| imported.name == old) {
        name.clone_into(&mut imported.name);
    }
    Ok(())
}

fn set_quantization(
    model: &mut Model<'_>,
    ports: &Ports,
    description: &PortDescription,
) -> Result<(), Error> {
    let port = ports.find(&description.port)?;
    let (value, meaning) = (&model[lookup::main(model)?][port.value], &port.meaning);
    let refuse =
        |cause: String| Err(Error::Usage(format!("the port {:?} {cause}", description.port)));
    let scale = match (description.scale, description.zero_point) {
        (None, None) => return Ok(()),
        (None, Some(_)) => return refuse("is given a zero point but no scale".into()),
        (Some(scale), _) if scale.is_normal() && scale > 0.0 => scale,
        (Some(scale), _) => {
            return refuse(format!("cannot have the scale {scale}: it must be above 0"));
        }
    };
    let range = match (value.dtype, meaning.unsigned) {
        (DType::I8, true) => 0..=u8::MAX.into(),
        (DType::I8, false) => i8::MIN.into()..=i8::MAX.into(),
        (DType::I16, true) => 0..=u16::MAX.into(),
        (DType::I16, false) => i16::MIN.into()..=i16::MAX.into(),
        (DType::I32, _) => i32::MIN..=i32::MAX,
        (dtype, _) => return refuse(format!("is {dtype}, which has no scale")),
    };
    let used = &meaning.used_zero_points;
    let symmetric = (value.dtype != DType::I8 && !meaning.unsigned).then_some(0);
    let Some(zero_point) = description.zero_point.or(meaning.zero_point).or(symmetric) else {
        return refuse("needs a zero point too, since the graph does not settle it".into());
    };
    if !range.contains(&zero_point) {
        return refuse(format!("cannot hold the zero point {zero_point}"));
    }
    if !used.is_empty() && !used.contains(&zero_point) && meaning.zero_point != Some(zero_point) {
        let used = itertools::join(used, " or ");
        return refuse(format!("has the zero point {used} in the graph, not {zero_point}"));
    }
    let (name, quantization) = (value.name.to_string(), Some(Quantization { scale, zero_point }));
    model.import.ports.retain(|imported| imported.name != name);
    model.import.ports.push(ImportedPort { name, unsigned: meaning.unsigned, quantization });
    Ok(())
}
