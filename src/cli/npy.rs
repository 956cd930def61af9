//! Tensors in NumPy's `.npy` files, and the `PORT=FILE` arguments that tie them to ports.
//!
//! Files are read as NumPy users save them: in any numeric type whose values fit. A file with one
//! more leading axis than its port holds a sequence of frames, and so does a batch.

use std::fmt;
use std::path::{Path, PathBuf};

use half::{bf16, f16};
use tosa_u55::interp::{self, Scalar, Tensor};
use tosa_u55::sim::npy::{self, Array, Kind};
use tosa_u55::{DType, Meaning};

use super::Failure;

/// An input or output of a model or of a command stream.
#[derive(Clone, Debug)]
pub(super) struct Port {
    /// A stream's ports have none.
    pub name: Option<String>,
    pub position: usize,
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub unsigned: bool,
    /// The scale and the zero point.
    pub quantization: Option<(f32, i32)>,
}

/// How a file holds its frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Layout {
    One,
    /// Along an axis before the port's.
    Frames,
    /// Along the port's first axis, whose extent is 1.
    Batch,
}

#[derive(Debug)]
pub(super) struct Decoded {
    /// In the port's shape, after an axis for the frames unless there is just [`Layout::One`].
    pub tensor: Tensor,
    pub layout: Layout,
    /// How many floats were outside what the port holds.
    pub clipped: usize,
}

impl Port {
    pub(super) fn list(ports: impl IntoIterator<Item = (interp::Port, Meaning)>) -> Vec<Self> {
        let port = |(position, (port, meaning)): (usize, (interp::Port, Meaning))| Self {
            name: Some(port.name),
            position,
            dtype: port.dtype,
            shape: port.shape,
            unsigned: meaning.unsigned,
            quantization: meaning.scale.zip(meaning.zero_point),
        };
        ports.into_iter().enumerate().map(port).collect()
    }

    /// The least and the greatest integer, for a port with a scale.
    fn bounds(&self) -> [i64; 2] {
        let span = 1 << self.dtype.bits().min(48);
        if self.unsigned { [0, span - 1] } else { [-span / 2, span / 2 - 1] }
    }

    /// The real numbers that those stand for.
    pub(super) fn real_range(&self) -> Option<[f32; 2]> {
        let (scale, zero_point) = self.quantization?;
        Some(self.bounds().map(|bound| (bound - i64::from(zero_point)) as f32 * scale))
    }

    /// How many frames an array of `shape` holds, and how.
    fn frames_in(&self, shape: &[usize]) -> Option<(usize, Layout)> {
        let unbatched = self.shape.strip_prefix(&[1]);
        match shape.split_first() {
            _ if self.takes(shape) || unbatched == Some(shape) => Some((1, Layout::One)),
            Some((&count @ 1.., frame)) if unbatched == Some(frame) => Some((count, Layout::Batch)),
            Some((&count @ 1.., frame)) if self.takes(frame) => Some((count, Layout::Frames)),
            _ => None,
        }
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

/// A file in the type that Arm's reference model writes, but for bf16 and fp8, which NumPy lacks.
pub(super) fn encode(
    dtype: DType,
    unsigned: bool,
    shape: &[usize],
    elements: impl Iterator<Item = Scalar>,
) -> Vec<u8> {
    let (kind, width) = stored(dtype, unsigned);
    let bits = |element| match element {
        Scalar::Int(value) => value,
        Scalar::Float(value) if width == 2 => f16::from_f32(value).to_bits().into(),
        Scalar::Float(value) => value.to_bits().into(),
    };
    npy::write(kind, width, shape, elements.map(bits))
}

fn stored(dtype: DType, unsigned: bool) -> (Kind, usize) {
    let integer = if unsigned { Kind::Unsigned } else { Kind::Signed };
    match dtype {
        DType::Bool => (Kind::Bool, 1),
        DType::F16 => (Kind::Float, 2),
        _ if dtype.is_float() => (Kind::Float, 4),
        _ => (integer, dtype.bits().div_ceil(8).next_power_of_two() as usize),
    }
}

/// The bytes of one frame or more, as the port holds them on a board.
pub(super) fn decode_raw(bytes: &[u8], port: &Port) -> Result<Decoded, Failure> {
    let (kind, width) = match port.dtype {
        DType::Bf16 | DType::F8E4M3 | DType::F8E5M2 => {
            (Kind::Opaque, port.dtype.bits() as usize / 8)
        }
        _ => stored(port.dtype, false),
    };
    let (length, size) = (bytes.len(), width * port.shape.iter().product::<usize>());
    let count = length.checked_div(size).filter(|&count| count > 0 && count * size == length);
    let shape = match count {
        None => Err(format!("it has {length} bytes, where one input takes {size}"))?,
        Some(1) => port.shape.clone(),
        Some(count) if port.quantization.is_some() && count * width == size_of::<f32>() => Err(
            format!("its {length} bytes could be {count} inputs or one in floats; save it as .npy"),
        )?,
        Some(count) => [&[count], &port.shape[..]].concat(),
    };
    decode(&[&npy::write(kind, width, &shape, [])[..], bytes].concat(), port)
}

pub(super) fn decode(bytes: &[u8], port: &Port) -> Result<Decoded, Failure> {
    let array = Array::parse(bytes)?;
    let (count, layout) =
        port.frames_in(&array.shape).ok_or_else(|| format!("its shape is {:?}", array.shape))?;
    let frames = (layout != Layout::One).then_some(count);
    let shape: Vec<usize> = frames.iter().chain(&port.shape).copied().collect();
    let whole = |tensor| Decoded { tensor, layout, clipped: 0 };
    // An unsigned port takes a uint8 image as well as its bits in an int8. A stream does not say
    // for certain which of its ports those are.
    let may_be_unsigned = port.unsigned || (port.name.is_none() && array.kind != Kind::Signed);
    let span = if may_be_unsigned && port.dtype.bits() <= 32 { 1 << port.dtype.bits() } else { 0 };
    let wrap = |value: i64| if (span / 2..span).contains(&value) { value - span } else { value };
    let cells = array.cells()?;
    // Only a `u64` can be negative here without a sign.
    let is_signed = array.kind == Kind::Signed;
    let integer = |cell: i64| if cell < 0 && !is_signed { i64::MAX } else { cell };
    let float: fn(i64) -> f64 = match (array.kind, array.width, port.dtype) {
        (Kind::Bool | Kind::Signed | Kind::Unsigned, ..) if port.dtype.is_float() => {
            let floats = cells.map(|cell| integer(cell) as f64);
            return Ok(whole(Tensor::from_floats(port.dtype, &shape, floats)?));
        }
        (Kind::Bool | Kind::Signed | Kind::Unsigned, ..) => {
            return Ok(whole(Tensor::from_ints(port.dtype, &shape, cells.map(integer).map(wrap))?));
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
    if port.dtype.is_float() {
        return Ok(whole(Tensor::from_floats(port.dtype, &shape, cells.map(float))?));
    }
    let (integers, clipped) = quantized(cells.map(float), port)?;
    let tensor = Tensor::from_ints(port.dtype, &shape, integers.into_iter().map(wrap))?;
    Ok(Decoded { tensor, layout, clipped })
}

/// As TFLite's QUANTIZE gives them, and how many it had to clip.
fn quantized(reals: impl Iterator<Item = f64>, port: &Port) -> Result<(Vec<i64>, usize), Failure> {
    let no_scale =
        "it holds floats, and the port has no scale; quantize them and save them as integers";
    let ((scale, zero_point), [least, greatest]) =
        (port.quantization.ok_or(no_scale)?, port.bounds());
    let (mut integers, mut clipped) = (Vec::new(), 0);
    for real in reals {
        if real.is_nan() {
            return Err("it holds a NaN, which no integer stands for".into());
        }
        let integer = ((real as f32 / scale).round() as i64).saturating_add(zero_point.into());
        // A symmetric range, such as -1 to 1, ends one step past the greatest integer.
        clipped += usize::from(!(least..=greatest + 1).contains(&integer));
        integers.push(integer.clamp(least, greatest));
    }
    Ok((integers, clipped))
}

#[cfg(test)]
mod tests;
