//! Tensors in NumPy's `.npy` files, and the `PORT=FILE` arguments that tie them to ports.
//!
//! Files are read as NumPy users save them: in any numeric type whose values fit. A file with one
//! more leading axis than its port holds a sequence of frames.

use std::fmt;
use std::path::{Path, PathBuf};

use half::{bf16, f16};
use tosa_u55::DType;
use tosa_u55::interp::{self, Scalar, Tensor};
use tosa_u55::sim::npy::{self, Array, Kind};

use super::Failure;
use super::io::Input;

/// An input or output of a model or of a command stream.
#[derive(Clone, Debug)]
pub(super) struct Port {
    /// A stream's ports have none.
    pub name: Option<String>,
    pub position: usize,
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub unsigned: bool,
}

impl Port {
    pub(super) fn list(ports: &[interp::Port]) -> Vec<Self> {
        let port = |(position, port): (usize, &interp::Port)| Self {
            name: Some(port.name.clone()),
            position,
            dtype: port.dtype,
            shape: port.shape.clone(),
            unsigned: port.unsigned,
        };
        ports.iter().enumerate().map(port).collect()
    }

    /// The number that an element stands for.
    pub(super) fn value(&self, element: Scalar) -> Scalar {
        match element {
            Scalar::Int(bits @ ..0) if self.unsigned => {
                Scalar::Int(bits + (1 << self.dtype.bits()))
            }
            _ => element,
        }
    }

    fn takes(&self, shape: &[usize]) -> bool {
        let squeezed =
            |shape: &[usize]| shape.iter().filter(|&&n| n != 1).copied().collect::<Vec<_>>();
        match self.name {
            // The reference model saves a rank-0 tensor with the shape [1].
            Some(_) => shape == self.shape || (self.shape.is_empty() && shape == [1]),
            // Vela does not keep a port's rank.
            None => {
                squeezed(shape) == squeezed(&self.shape)
                    || shape == [self.shape.iter().product::<usize>()]
            }
        }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "{name:?}: ")?,
            None => write!(f, "{}: ", self.position)?,
        }
        match self.unsigned {
            true => write!(f, "u{}{:?}", self.dtype.bits(), self.shape),
            false => write!(f, "{}{:?}", self.dtype, self.shape),
        }
    }
}

/// The port whose name, or else number, comes before an `=` in `argument`, and what follows.
///
/// Both a name and a path may hold `=`, so the names decide where to split.
pub(super) fn split<'a>(argument: &'a str, ports: &[Port]) -> Option<(usize, &'a str)> {
    let named = ports.iter().filter_map(|port| {
        Some((port.position, argument.strip_prefix(port.name.as_ref()?)?.strip_prefix('=')?))
    });
    named.min_by_key(|(_, rest)| rest.len()).or_else(|| {
        let (number, rest) = argument.split_once('=')?;
        Some((ports.get(number.parse::<usize>().ok()?)?.position, rest))
    })
}

/// The position of the port that `argument` names, and its file. The only port needs no name.
pub(super) fn bind(
    argument: &str,
    role: &str,
    ports: &[Port],
) -> Result<(usize, PathBuf), Failure> {
    let can_be_read = |path: &str| role == "input" && Path::new(path).exists();
    let is_whole_path = ports.len() == 1 && can_be_read(argument);
    let problem = match (split(argument, ports), argument.split_once('=')) {
        (Some((position, path)), _) if !is_whole_path || can_be_read(path) => {
            return Ok((position, path.into()));
        }
        (_, Some((name, _)))
            if !(is_whole_path || ports.len() == 1 && name.starts_with(['.', '/'])) =>
        {
            format!("no {role} has the name or number {name:?}")
        }
        _ if ports.len() == 1 => return Ok((0, argument.into())),
        _ => format!("--{role} takes PORT=FILE, not {argument:?}"),
    };
    let known: Vec<String> = ports.iter().map(Port::to_string).collect();
    let known = if known.is_empty() { "none".into() } else { known.join(", ") };
    Err(format!("{problem}; there {} {known}", if ports.len() > 1 { "are" } else { "is" }).into())
}

/// The file that `arguments` give to each of the inputs `ports`, if any.
pub(super) fn bind_inputs(
    arguments: &[String],
    ports: &[Port],
) -> Result<Vec<Option<PathBuf>>, Failure> {
    let mut paths = vec![None; ports.len()];
    for argument in arguments {
        let (position, path) = bind(argument, "input", ports)?;
        if paths[position].replace(path).is_some() {
            return Err(format!("the input {} is given twice", ports[position]).into());
        }
    }
    Ok(paths)
}

/// The tensor that `arguments` give to each of the inputs `ports`, if any.
pub(super) fn read_inputs(
    arguments: &[String],
    ports: &[interp::Port],
) -> Result<Vec<Option<Tensor>>, Failure> {
    let ports = Port::list(ports);
    let paths = bind_inputs(arguments, &ports)?.into_iter().zip(&ports);
    paths.map(|(path, port)| path.map(|path| read(&path, port)).transpose()).collect()
}

/// A tensor of the port's shape, or with one more axis for the frames.
pub(super) fn read(path: &Path, port: &Port) -> Result<Tensor, Failure> {
    let file = Input::open(path)?;
    decode(file.source.bytes(), port)
        .map_err(|reason| format!("{} does not suit the input {port}: {reason}", file.label).into())
}

/// A file in the type that Arm's reference model writes, but for bf16 and fp8, which NumPy lacks.
pub(super) fn encode(
    dtype: DType,
    unsigned: bool,
    shape: &[usize],
    elements: impl Iterator<Item = Scalar>,
) -> Vec<u8> {
    let integer = if unsigned { Kind::Unsigned } else { Kind::Signed };
    let (kind, width) = match dtype {
        DType::Bool => (Kind::Bool, 1),
        DType::F16 => (Kind::Float, 2),
        _ if dtype.is_float() => (Kind::Float, 4),
        _ => (integer, dtype.bits().div_ceil(8).next_power_of_two() as usize),
    };
    let bits = |element| match element {
        Scalar::Int(value) => value,
        Scalar::Float(value) if width == 2 => f16::from_f32(value).to_bits().into(),
        Scalar::Float(value) => value.to_bits().into(),
    };
    npy::write(kind, width, shape, elements.map(bits))
}

fn decode(bytes: &[u8], port: &Port) -> Result<Tensor, Failure> {
    let array = Array::parse(bytes)?;
    let shape = match array.shape.split_first() {
        _ if port.takes(&array.shape) => port.shape.clone(),
        Some((&frames @ 1.., frame)) if port.takes(frame) => [&[frames], &port.shape[..]].concat(),
        _ => return Err(format!("its shape is {:?}", array.shape).into()),
    };
    let cells = array.cells()?;
    // Only a `u64` can be negative here without a sign.
    let is_signed = array.kind == Kind::Signed;
    let integer = |cell: i64| if cell < 0 && !is_signed { i64::MAX } else { cell };
    let float: fn(i64) -> f64 = match (array.kind, array.width, port.dtype) {
        (Kind::Bool | Kind::Signed | Kind::Unsigned, ..) if port.dtype.is_float() => {
            let floats = cells.map(|cell| integer(cell) as f64);
            return Ok(Tensor::from_floats(port.dtype, &shape, floats)?);
        }
        (Kind::Bool | Kind::Signed | Kind::Unsigned, ..) => {
            // An unsigned port takes a uint8 image as well as its bits in an int8. A stream does
            // not say for certain which of its ports those are.
            let may_be_unsigned = port.unsigned || (port.name.is_none() && !is_signed);
            let span =
                if may_be_unsigned && port.dtype.bits() <= 32 { 1 << port.dtype.bits() } else { 0 };
            let wrap = |value| if (span / 2..span).contains(&value) { value - span } else { value };
            return Ok(Tensor::from_ints(port.dtype, &shape, cells.map(integer).map(wrap))?);
        }
        (Kind::Float, _, dtype) if !dtype.is_float() => {
            return Err("it holds floats; quantize them and save them as integers".into());
        }
        (Kind::Float, 8, _) => |cell| f64::from_bits(cell as u64),
        (Kind::Float, 4, _) => |cell| f32::from_bits(cell as u32).into(),
        (Kind::Float, 2, _) => |cell| f16::from_bits(cell as u16).into(),
        // These three are how the reference model and `ml_dtypes` save the types that NumPy lacks.
        (Kind::Float, 1, _) | (Kind::Opaque, 1, DType::F8E5M2) => {
            |cell| f16::from_bits((cell as u16) << 8).into()
        }
        (Kind::Opaque, 1, DType::F8E4M3) => |cell| match cell & 0x7f {
            0x7f => f64::NAN,
            rest => f64::from(f16::from_bits(((cell & 0x80) << 8 | rest << 7) as u16)) * 256.0,
        },
        (Kind::Opaque, 2, DType::Bf16) => |cell| bf16::from_bits(cell as u16).into(),
        _ => return Err(npy::Error::NotNumbers.into()),
    };
    Ok(Tensor::from_floats(port.dtype, &shape, cells.map(float))?)
}

#[cfg(test)]
mod tests;
