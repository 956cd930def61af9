//! The frames that go into a run, and where its outputs go.

use std::fmt::Write;
use std::path::PathBuf;

use tosa_u55::interp::{Scalar, Tensor};

use super::Args;
use crate::cli::data::{Given, tensor_of, wrong_count};
use crate::cli::npy::{self, Layout, Port};
use crate::cli::{Failure, io};

/// How many elements of an output are printed.
const SHOWN: usize = 32;

/// The outputs of each frame.
type Frames = Vec<Vec<Tensor>>;

/// One inference, which reports the share of its work that is done.
type Infer<'i, E> = &'i mut dyn FnMut(&[Tensor], &mut dyn FnMut(f64)) -> Result<Vec<Tensor>, E>;

/// What the arguments ask of a model or a stream.
pub(super) struct Job {
    /// For each input, one tensor for every frame or one for all.
    inputs: Vec<Vec<Tensor>>,
    given: Given,
    /// `None` for a single run, whose outputs get no axis for the frames.
    frames: Option<usize>,
    /// Each output that is fed back, with its input.
    state: Vec<(usize, usize)>,
    outputs: Vec<Port>,
    destinations: Vec<(usize, PathBuf)>,
    files: io::Writing,
}

impl Job {
    pub(super) fn new(args: &Args, inputs: Vec<Port>, outputs: Vec<Port>) -> Result<Self, Failure> {
        let destinations = args.output.iter().map(|text| npy::bind(text, "output", &outputs));
        let destinations = destinations.collect::<Result<Vec<_>, _>>()?;
        let given = Given::read(&args.input, &inputs)?;
        let files = io::Writing::plan(
            given.files().chain([&*args.file]),
            destinations.iter().map(|(_, path)| path.as_path()),
        )?;
        let state = args.state.iter().map(|pair| state_pair(pair, &inputs, &outputs));
        let state = state.collect::<Result<Vec<_>, _>>()?;

        let mut frames = args.frames.map(|count| count as usize);
        let mut sequences = Vec::new();
        for (port, data) in inputs.iter().zip(&given.0) {
            let is_state = state.iter().any(|&(_, input)| input == port.position);
            sequences.push(match data {
                Some(data) if data.layout == Layout::One => data.frames.clone(),
                Some(data) => {
                    let count = data.frames.len();
                    let expected = if is_state { 1 } else { *frames.get_or_insert(count) };
                    if count != expected {
                        return Err(wrong_count(port, count, expected));
                    }
                    data.frames.clone()
                }
                None if is_state => {
                    let zero =
                        if port.dtype.is_float() { Scalar::Float(0.0) } else { Scalar::Int(0) };
                    let count = port.shape.iter().product();
                    vec![tensor_of(port.dtype, &port.shape, std::iter::repeat_n(zero, count))?]
                }
                None => Err(format!("the input {port} is missing; give it as --input PORT=FILE"))?,
            });
        }
        Ok(Self { inputs: sequences, given, frames, state, outputs, destinations, files })
    }

    /// An error comes with the words that name its frame.
    pub(super) fn play<E>(&self, infer: Infer<'_, E>) -> Result<Frames, (String, E)> {
        let (count, mut progress) = (self.frames.unwrap_or(1), super::progress("running"));
        let mut results = Frames::new();
        for frame in 0..count {
            let current = |sequence: &Vec<Tensor>| sequence[frame % sequence.len()].clone();
            let mut inputs: Vec<Tensor> = self.inputs.iter().map(current).collect();
            if let Some(previous) = results.last() {
                self.state.iter().for_each(|&(from, to)| inputs[to] = previous[from].clone());
            }
            let outputs =
                infer(&inputs, &mut |done| progress((frame as f64 + done) / count as f64));
            results.push(outputs.map_err(|error| (self.name_of(frame), error))?);
        }
        Ok(results)
    }

    fn name_of(&self, frame: usize) -> String {
        let file = self.given.file_of(frame).map(|file| format!(" ({file})")).unwrap_or_default();
        self.frames.map_or(String::new(), |_| format!("frame {frame}{file}: "))
    }

    /// Only TFLite has unsigned types. TOSA's files, as the reference model's, hold the bits as signed.
    pub(super) fn deliver(mut self, frames: &Frames, is_tflite: bool) -> Result<(), Failure> {
        let is_batch = self.given.0.iter().flatten().any(|data| data.layout == Layout::Batch);
        for (position, path) in &self.destinations {
            let port = &self.outputs[*position];
            let frame = port.shape.strip_prefix(&[1]).filter(|_| is_batch).unwrap_or(&port.shape);
            let shape: Vec<usize> = self.frames.iter().chain(frame).copied().collect();
            let elements = frames.iter().flat_map(|outputs| outputs[*position].elements());
            self.files.add(
                path,
                &npy::encode(port.dtype, port.unsigned && is_tflite, &shape, elements),
            )?;
        }
        if self.destinations.is_empty() {
            let mut text = String::new();
            for (frame, outputs) in frames.iter().enumerate() {
                for (port, tensor) in self.outputs.iter().zip(outputs) {
                    text += &(self.name_of(frame) + &show(port, tensor));
                }
            }
            io::print(&text)?;
        }
        self.files.finish()
    }
}

fn state_pair(pair: &str, inputs: &[Port], outputs: &[Port]) -> Result<(usize, usize), Failure> {
    let positions = npy::split(pair, outputs)
        .and_then(|(output, rest)| Some((output, npy::split(&format!("{rest}="), inputs)?.0)));
    let (output, input) = positions
        .ok_or_else(|| format!("--state {pair:?} does not name an output and an input"))?;
    let (from, to) = (&outputs[output], &inputs[input]);
    if (from.dtype, &from.shape) != (to.dtype, &to.shape) {
        return Err(format!("the output {from} does not fit the input {to}").into());
    }
    Ok((output, input))
}

fn show(port: &Port, tensor: &Tensor) -> String {
    let mut line = format!("{port} =");
    for element in tensor.elements().take(SHOWN) {
        let _ = write!(line, " {}", port.value(element));
    }
    if let more @ 1.. = tensor.elements().len().saturating_sub(SHOWN) {
        let _ = write!(line, " and {more} more; --output saves them all");
    }
    line + "\n"
}
