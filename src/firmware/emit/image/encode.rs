//! `NAME.bin`.

use std::io::{self, Write};

use super::identity::{Identity, VERSION};
use crate::cpu::Kernel;
use crate::firmware::Compiled;
use crate::firmware::emit::element::{Element, zero_point};
use crate::firmware::emit::names::Names;
use crate::firmware::emit::{state, steps};
use crate::ir::HashMap;
use crate::program::{Place, Port, Step};

/// The magic number, the version, the size, the CRC of those three, and the CRC of all the rest.
const ENVELOPE_BYTES: usize = 20;
const HEADER_BYTES: usize = 4 * 31;

const END: u32 = 0;
const NPU: u32 = 1;
const COPY: u32 = 2;
const FILL: u32 = 3;
const JUMP: u32 = 4;
const JUMP_UNLESS: u32 = 5;
const KERNEL: u32 = 6;

/// An image that is being put together.
struct Image(Vec<u8>);

impl Image {
    /// Appends `bytes`, and returns their offset.
    fn add(&mut self, bytes: &[u8], alignment: u64) -> u32 {
        let offset = self.0.len().next_multiple_of(alignment as usize);
        self.0.resize(offset, 0);
        self.0.extend(bytes);
        offset as u32
    }

    fn add_words(&mut self, words: &[u32]) -> u32 {
        self.add(&little_endian(words), 4)
    }

    fn port_words(&mut self, port: &Port) -> Vec<u32> {
        let name = self.add(&[port.name.as_bytes(), &[0]].concat(), 1);
        let mut words = vec![name, Element::of(port).code, port.offset as u32, port.size as u32];
        words.push(port.quantization.unwrap_or_default().scale.to_bits());
        words.extend([zero_point(port).unwrap_or(0) as u32, port.shape.len() as u32]);
        words.extend((0..6).map(|axis| port.shape.get(axis).map_or(0, |&size| size as u32)));
        words
    }
}

fn little_endian(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

pub fn image(out: &mut dyn Write, model: &Compiled, names: &Names) -> io::Result<()> {
    let (program, identity) = (&model.program, Identity::of(model)?);
    let (mut image, alignment) = (Image(vec![0; HEADER_BYTES]), program.alignment);
    let ports = program.inputs.iter().chain(&program.outputs);
    let ports: Vec<_> = ports.flat_map(|port| image.port_words(port)).collect();
    let kernels = steps::kernels(program).into_iter().zip(0..).collect();
    let test = model.self_test.as_ref();
    let tested = test.and_then(|test| test.steps.as_ref());
    // The mark follows the weights, so that a loader which knows of none can still copy it.
    let mark = state::mark(model, names);
    let from = Place::Weights(program.weights.len() as u64);
    let write_mark = mark.iter().map(|_| Step::Copy { from, to: 0, size: state::MARK_BYTES });
    let reset: Vec<_> = write_mark.chain(program.reset.iter().cloned()).collect();
    let run_list = |steps| list(&state::marked(program, steps), &kernels);
    let run = image.add_words(&run_list(&program.run));
    let mut header = little_endian(&[
        identity.npu,
        identity.memory_mode,
        identity.ports,
        identity.code,
        alignment as u32,
        steps::scratch_size(program) as u32,
        steps::whole_lines(program.fast_scratch_size) as u32,
        model.cycles.try_into().unwrap_or(u32::MAX),
        program.inputs.len() as u32,
        program.outputs.len() as u32,
        image.add_words(&ports),
        run,
        image.add_words(&list(&reset, &kernels)),
        test.map_or(0, |test| image.add_words(&test.plan)),
        tested.map_or(run, |steps| image.add_words(&run_list(steps))),
        test.and_then(|test| test.probes.as_ref()).map_or(0, |bytes| image.add(bytes, alignment)),
        image.add(&program.commands, alignment),
        image.add(&program.weights, alignment),
    ]);
    image.add(&mark.unwrap_or_default(), 1);
    header.extend(model.model_hash);

    let Image(mut bytes) = image;
    bytes[ENVELOPE_BYTES..HEADER_BYTES].copy_from_slice(&header);
    let start = little_endian(&[u32::from_le_bytes(*b"TU55"), VERSION, bytes.len() as u32]);
    let checksums = [&start, &bytes[ENVELOPE_BYTES..]].map(crc32fast::hash);
    bytes[..ENVELOPE_BYTES].copy_from_slice(&[start, little_endian(&checksums)].concat());
    out.write_all(&bytes)
}

fn list(steps: &[Step], kernels: &HashMap<&Kernel, u32>) -> Vec<u32> {
    let mut words = Vec::new();
    encode(&mut words, steps, kernels);
    words.push(END);
    words
}

/// A jump names the word at which to go on, counted from the start of the list.
fn encode(words: &mut Vec<u32>, steps: &[Step], kernels: &HashMap<&Kernel, u32>) {
    let place = |place| match place {
        Place::Scratch(offset) => (offset << 1) as u32,
        Place::Weights(offset) => (offset << 1 | 1) as u32,
    };
    let jump_ahead = |words: &mut Vec<u32>, start: &[u32]| {
        words.extend(start.iter().chain(&[0]));
        words.len() - 1
    };
    let land = |words: &mut Vec<u32>, jump: usize| words[jump] = words.len() as u32;
    for step in steps {
        match *step {
            Step::Npu(ref call) => {
                words.push(NPU);
                words.extend(steps::call_words(call).map(|word| word as u32));
            }
            Step::Cpu(ref call) => {
                words.extend([KERNEL, kernels[&call.kernel], steps::places(call).count() as u32]);
                words.extend(steps::places(call).map(place));
            }
            Step::Copy { from, to, size } => {
                words.extend([COPY, to as u32, place(from), size as u32])
            }
            Step::Fill { to, size, byte } => {
                words.extend([FILL, to as u32, byte.into(), size as u32])
            }
            Step::If { condition, ref then, ref otherwise } => {
                let to_otherwise = jump_ahead(words, &[JUMP_UNLESS, place(condition)]);
                encode(words, then, kernels);
                let to_end = jump_ahead(words, &[JUMP]);
                land(words, to_otherwise);
                encode(words, otherwise, kernels);
                land(words, to_end);
            }
            Step::While { ref test, condition, ref body } => {
                let start = words.len() as u32;
                encode(words, test, kernels);
                let to_end = jump_ahead(words, &[JUMP_UNLESS, place(condition)]);
                encode(words, body, kernels);
                words.extend([JUMP, start]);
                land(words, to_end);
            }
        }
    }
}
