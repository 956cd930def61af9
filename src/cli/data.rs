//! The user's own inputs: a `.npy` file, raw bytes, or a folder of either.

#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use itertools::Itertools;
use tosa_u55::DType;
use tosa_u55::interp::{self, Scalar, Tensor};
use tosa_u55::verify::Outcome;

use super::Failure;
use super::io::{self, Input};
use super::npy::{self, Layout, Port};

/// Any other file has a format of its own, whose header must not be taken for data.
const RAW_EXTENSIONS: [&str; 6] = ["", "bin", "raw", "dat", "pcm", "rgb"];
/// What Windows leaves in folders. Other systems start such names with a dot.
const LITTER: [&str; 2] = ["thumbs.db", "desktop.ini"];
/// Real data strays a little outside the range that a model was calibrated on.
const USUAL_CLIPPING: f64 = 0.01;

/// What was given for one input.
pub(super) struct Data {
    /// At least one, each of the port's type and shape.
    pub frames: Vec<Tensor>,
    pub layout: Layout,
    /// Each file, with the number of its first frame.
    files: Vec<(usize, PathBuf)>,
}

/// What was given for each input, if anything.
pub(super) struct Given(pub Vec<Option<Data>>);

impl Given {
    /// `arguments` are those of `--input`.
    pub(super) fn read(arguments: &[String], ports: &[Port]) -> Result<Self, Failure> {
        let paths = npy::bind_inputs(arguments, ports)?.into_iter().zip(ports);
        let all = paths.map(|(path, port)| path.map(|path| Data::read(&path, port)).transpose());
        let all: Vec<Option<Data>> = all.try_collect()?;
        let counts = ports.iter().zip(&all).filter_map(|(port, data)| {
            Some((port, data.as_ref().filter(|data| data.layout != Layout::One)?.frames.len()))
        });
        match counts.tuple_windows().find(|((_, first), (_, next))| first != next) {
            Some(((_, expected), (port, count))) => Err(wrong_count(port, count, expected)),
            None => Ok(Self(all)),
        }
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().flatten().flat_map(|data| data.files.iter().map(|(_, path)| &**path))
    }

    /// The file that a frame is in, if it came from a folder.
    pub(super) fn file_of(&self, frame: usize) -> Option<String> {
        let files = &self.0.iter().flatten().find(|data| data.files.len() > 1)?.files;
        Some(io::label(&files[files.partition_point(|&(first, _)| first <= frame) - 1].1))
    }

    /// The line that says in which file `outcome` went wrong, or nothing.
    pub(super) fn blame(&self, outcome: &Outcome) -> String {
        let Outcome::Mismatch(mismatch) = outcome else { return String::new() };
        let line = |frame| Some(format!("frame {frame} is in {}\n", self.file_of(frame)?));
        mismatch.frame.and_then(line).unwrap_or_default()
    }

    /// One tensor for each input that is given, with a leading axis if it has several frames.
    pub(super) fn tensors(&self, ports: &[Port]) -> Result<Vec<Option<Tensor>>, interp::Error> {
        let whole = |data: &Data, port: &Port| match &data.frames[..] {
            [only] => Ok(only.clone()),
            all => {
                let shape = [&[all.len()], &port.shape[..]].concat();
                tensor_of(port.dtype, &shape, all.iter().flat_map(Tensor::elements))
            }
        };
        let pairs = self.0.iter().zip(ports);
        pairs.map(|(data, port)| data.as_ref().map(|data| whole(data, port)).transpose()).collect()
    }
}

pub(super) fn wrong_count(port: &Port, count: usize, expected: usize) -> Failure {
    format!("the input {port} has {count} frames, not {expected}").into()
}

impl Data {
    fn read(path: &Path, port: &Port) -> Result<Self, Failure> {
        let is_folder = path.is_dir();
        let mut data = Self { frames: Vec::new(), layout: Layout::Frames, files: Vec::new() };
        let (size, mut clipped) = (port.shape.iter().product(), 0);
        for path in if is_folder { files_in(path)? } else { vec![path.into()] } {
            let file = Input::open(&path)?;
            let decoded = decode(&path, file.source.bytes(), port).map_err(|reason| {
                format!("{} does not suit the input {port}: {reason}", file.label)
            })?;
            data.files.push((data.frames.len(), path));
            let count = if decoded.layout == Layout::One { 1 } else { decoded.tensor.shape()[0] };
            let mut elements = decoded.tensor.elements();
            for _ in 0..count {
                data.frames.push(tensor_of(port.dtype, &port.shape, elements.by_ref().take(size))?);
            }
            data.layout = if is_folder { Layout::Frames } else { decoded.layout };
            clipped += decoded.clipped;
        }
        let share = clipped as f64 / (size * data.frames.len()) as f64;
        if let Some([least, greatest]) = port.real_range().filter(|_| share > USUAL_CLIPPING) {
            io::eprint(&format!(
                "warning: {}: {:.0}% of the floats were clipped, as the input {port} holds \
                 {least:.3} to {greatest:.3}\n",
                io::label(path),
                100.0 * share
            ))?;
        }
        Ok(data)
    }
}

fn decode(path: &Path, bytes: &[u8], port: &Port) -> Result<npy::Decoded, Failure> {
    if bytes.starts_with(b"\x93NUMPY") {
        return npy::decode(bytes, port);
    }
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    match RAW_EXTENSIONS.iter().any(|raw| extension == *raw) {
        true => npy::decode_raw(bytes, port),
        false => Err("it is not a .npy file, nor raw bytes in a .bin or .raw file".into()),
    }
}

/// In the order of their names, in which `2` comes before `10`.
fn files_in(folder: &Path) -> Result<Vec<PathBuf>, Failure> {
    let label = io::label(folder);
    let names = std::fs::read_dir(folder).and_then(|entries| {
        entries.map_ok(|entry| entry.file_name()).collect::<Result<Vec<_>, _>>()
    });
    let mut names = names.map_err(|error| format!("cannot read {label}: {error}"))?;
    names.retain(|name| {
        let name = name.to_string_lossy().to_lowercase();
        !name.starts_with('.') && !LITTER.contains(&&*name)
    });
    if names.is_empty() {
        return Err(format!("the folder {label} has no files").into());
    }
    names.sort_by_cached_key(|name| {
        let runs =
            name.as_encoded_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        let padded = |run: &[u8]| {
            let zeros = if run[0].is_ascii_digit() { 20usize.saturating_sub(run.len()) } else { 0 };
            [&b"0".repeat(zeros)[..], run].concat()
        };
        (runs.flat_map(padded).collect_vec(), name.clone())
    });
    Ok(names.into_iter().map(|name| folder.join(name)).collect())
}

pub(super) fn tensor_of(
    dtype: DType,
    shape: &[usize],
    elements: impl Iterator<Item = Scalar>,
) -> Result<Tensor, interp::Error> {
    let number = |element| match element {
        Scalar::Int(value) => (value, 0.0),
        Scalar::Float(value) => (0, f64::from(value)),
    };
    match dtype.is_float() {
        true => Tensor::from_floats(dtype, shape, elements.map(|element| number(element).1)),
        false => Tensor::from_ints(dtype, shape, elements.map(|element| number(element).0)),
    }
}
