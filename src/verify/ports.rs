//! Which inputs and outputs correspond, and which given tensors suit them.

use super::Obstacle;
use crate::interp::{Port, Tensor, stored_width};
use crate::ir::DType;
use crate::program;

/// The narrower of two types that may stand against each other.
pub(super) fn common_type(a: DType, b: DType) -> Option<DType> {
    use DType::*;
    match (a, b) {
        (narrow @ (Bool | I4), I8) | (I8, narrow @ (Bool | I4)) => Some(narrow),
        (I64, I32) | (I32, I64) => Some(I32),
        _ => (a == b).then_some(a),
    }
}

/// The ports of two models, each with the narrower of its types.
///
/// Vela cannot take a name that holds a NUL or that is `taken` by an input, so a rewrite may have
/// given such a port another.
pub(super) fn of_models(
    role: &str,
    before: &[Port],
    after: &[Port],
    taken: &[Port],
) -> Result<Vec<Port>, Obstacle> {
    if before.len() != after.len() {
        let (before, after) = (list(before), list(after));
        return Err(Obstacle::Ports(format!(
            "the {role}s are {before} in BEFORE but {after} in AFTER"
        )));
    }
    let needs_a_name =
        |port: &Port| port.name.contains('\0') || taken.iter().any(|other| other.name == port.name);
    let common = |(a, b): (&Port, &Port)| match common_type(a.dtype, b.dtype) {
        Some(dtype) if a.shape == b.shape && (a.name == b.name || needs_a_name(a)) => {
            Ok(Port { dtype, ..a.clone() })
        }
        _ if a.dtype.is_float() && b.dtype.is_integer() => {
            Err(Obstacle::FloatPort { before: Box::new(a.clone()), after: Box::new(b.clone()) })
        }
        _ => Err(Obstacle::Ports(format!("BEFORE has the {role} {a} where AFTER has {b}"))),
    };
    before.iter().zip(after).map(common).collect()
}

/// The same for a model and its firmware, whose ports go by position. An input may have no place.
pub(super) fn of_firmware(
    role: &str,
    model: &[Port],
    firmware: &[program::Port],
) -> Result<Vec<Port>, Obstacle> {
    if model.len() != firmware.len() {
        let (expected, found) = (model.len(), firmware.len());
        return Err(Obstacle::Ports(format!(
            "the model has {expected} {role}s and the firmware {found}"
        )));
    }
    let common = |(port, placed): (&Port, &program::Port)| {
        let size = (port.shape.iter().product::<usize>() * stored_width(placed.dtype)) as u64;
        match common_type(port.dtype, placed.dtype) {
            Some(dtype) if placed.size == size || (placed.size, role) == (0, "input") => {
                Ok(Port { dtype, ..port.clone() })
            }
            _ => Err(Obstacle::Ports(format!(
                "the model has the {role} {port} where the firmware has {} bytes of {}",
                placed.size, placed.dtype
            ))),
        }
    };
    model.iter().zip(firmware).map(common).collect()
}

/// For each port, the frames that are given for it: none, one, or those along a leading axis.
pub(super) fn given(
    ports: &[Port],
    named: &[(String, Tensor)],
) -> Result<Vec<Vec<Tensor>>, Obstacle> {
    let mut given = vec![Vec::new(); ports.len()];
    for (name, tensor) in named {
        let Some(position) = ports.iter().position(|port| port.name == *name) else {
            let ports = list(ports);
            return Err(Obstacle::Input(format!("no input is named {name:?}, only {ports}")));
        };
        let port = &ports[position];
        let converts = common_type(port.dtype, tensor.dtype()).is_some();
        let converted = converts.then(|| tensor.converted(port.dtype).ok()).flatten();
        let tensor = converted.as_ref().unwrap_or(tensor);
        given[position] = match tensor.shape() {
            [(1..), frame @ ..] if frame == port.shape => tensor.frames(),
            _ => vec![tensor.clone()],
        };
        port.admit(&given[position][0]).map_err(|error| Obstacle::Input(error.to_string()))?;
    }
    Ok(given)
}

fn list(ports: &[Port]) -> String {
    format!("({})", ports.iter().map(Port::to_string).collect::<Vec<_>>().join(", "))
}
