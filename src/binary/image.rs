//! Reads `NAME.bin`, as its loader does.
//!
//! The code of the CPU's kernels is in the loader, so an image that has any cannot be played.

use super::{Allowance, Binary, Call, Form, damaged, decode};
use crate::Error;
use crate::format::identify::not_tosa;
use crate::ir::{DType, Quantization};
use crate::program::{NpuCall, Place, Port, Step};

const MAGIC: &[u8] = b"TU55";
const VERSION: u64 = 1;
/// The magic number, the version, the size, the CRC of those three, and the CRC of all the rest.
const ENVELOPE_BYTES: usize = 20;
/// Branches and loops nest no deeper in any model.
const DEEPEST: usize = 64;

const END: u64 = 0;
const NPU: u64 = 1;
const COPY: u64 = 2;
const FILL: u64 = 3;
const JUMP: u64 = 4;
const JUMP_UNLESS: u64 = 5;
const KERNEL: u64 = 6;

pub(super) fn is_image(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC) && bytes.get(5..8) == Some(&[0; 3])
}

struct Reader<'a> {
    bytes: &'a [u8],
    /// The byte that is read next.
    at: u64,
    binary: Binary,
    kernels: usize,
    allowance: Allowance,
}

pub(super) fn read(bytes: &[u8]) -> Result<Binary, Error> {
    let (binary, allowance) = (Binary::new(Form::Image), Allowance::for_file(bytes.len()));
    let mut reader = Reader { bytes, at: 4, binary, kernels: 0, allowance };
    let [version, size, of_start, of_rest] = reader.words()?;
    if version != VERSION {
        let what = format!("this is an image of version {version}");
        return Err(not_tosa(what, "use the tosa-u55 that wrote it"));
    }
    let crc = |bytes| u64::from(crc32fast::hash(bytes));
    let whole = bytes.get(ENVELOPE_BYTES..size as usize).filter(|_| crc(&bytes[..12]) == of_start);
    if whole.map(crc) != Some(of_rest) {
        return Err(damaged("the image is cut short, or its checksum is wrong"));
    }
    let [_npu, _mode, _ports, _code, _alignment, scratch, fast, _cycles] = reader.words()?;
    let [inputs, outputs, ports, run, reset, _, _, _, commands, weights] = reader.words()?;
    let part = |from: u64, to: u64| {
        let part = bytes.get(from as usize..to as usize).map(<[u8]>::to_vec);
        part.ok_or_else(|| damaged("a part of the image lies outside it"))
    };
    let program = &mut reader.binary.program;
    (program.commands, program.weights) = (part(commands, weights)?, part(weights, size)?);
    (program.scratch_size, program.fast_scratch_size) = (scratch, fast);

    reader.at = ports;
    reader.binary.program.inputs = (0..inputs).map(|_| reader.port()).collect::<Result<_, _>>()?;
    reader.binary.program.outputs =
        (0..outputs).map(|_| reader.port()).collect::<Result<_, _>>()?;
    reader.binary.program.run = reader.list(run)?;
    let reset = reader.list(reset)?;
    let Reader { mut binary, kernels, .. } = reader;
    let variable = |step: &Step| match *step {
        Step::Copy { to, size, .. } | Step::Fill { to, size, .. } => Some(Port::bytes(to, size)),
        _ => None,
    };
    let variables = reset.iter().map(variable).collect::<Option<_>>();
    binary.program.variables = variables.ok_or_else(|| damaged("its reset does more than copy"))?;
    binary.program.reset = reset;
    (binary.arena, binary.fast_scratch) = (scratch, fast);
    if kernels > 0 {
        binary.operators.push(("CPU kernel".into(), kernels));
        let reason = "the image cannot be played, as the code of its CPU kernels is in its loader";
        binary.obstacle = Some(reason.into());
    }
    Ok(binary)
}

/// The lowest bit says whether it lies among the weights.
fn place(word: u64) -> Place {
    if word & 1 == 1 { Place::Weights(word >> 1) } else { Place::Scratch(word >> 1) }
}

impl Reader<'_> {
    fn words<const N: usize>(&mut self) -> Result<[u64; N], Error> {
        let bytes = self.bytes.get(self.at as usize..).and_then(|rest| rest.get(..4 * N));
        let words = bytes.ok_or_else(|| damaged("the image ends too soon"))?.as_chunks().0;
        self.at += 4 * N as u64;
        Ok(std::array::from_fn(|at| u32::from_le_bytes(words[at]).into()))
    }

    fn port(&mut self) -> Result<Port, Error> {
        let [name, code, offset, size, scale, zero_point, rank] = self.words()?;
        let shape: Vec<u64> = self.words::<6>()?.into_iter().take(rank as usize).collect();
        let rest = self.bytes.get(name as usize..).unwrap_or_default();
        let name = rest.split(|&byte| byte == 0).next().unwrap_or_default();
        self.allowance.spend(name.len() as u64)?;
        let dtype = match code {
            0x01 | 0x11 => DType::I8,
            0x02 | 0x12 => DType::I16,
            0x04 => DType::I32,
            0x08 => DType::I64,
            0x21 => DType::F8E4M3,
            0x22 => DType::F16,
            0x24 => DType::F32,
            0x31 => DType::F8E5M2,
            0x32 => DType::Bf16,
            _ => return Err(damaged("a port has no known type")),
        };
        let needed = shape.iter().fold(code & 0xf, |size, &dim| size.saturating_mul(dim));
        if needed != size && (size != 0 || needed > u32::MAX.into()) {
            return Err(damaged("a port's size is not that of its shape"));
        }
        let (scale, zero_point) = (f32::from_bits(scale as u32), zero_point as i32);
        let quantization = (scale > 0.0).then_some(Quantization { scale, zero_point });
        let (name, unsigned) = (String::from_utf8_lossy(name).into(), code >> 4 == 1);
        let zero_point = quantization.map(|known| known.zero_point);
        Ok(Port { name, dtype, unsigned, shape, offset, size, quantization, zero_point })
    }

    fn list(&mut self, start: u64) -> Result<Vec<Step>, Error> {
        self.at = start;
        Ok(self.steps(start, None, 0)?.0)
    }

    /// The steps up to the byte `end`, or to the first jump or the end of the list; and the byte
    /// that the jump leads to. A jump names a word, counted from the start of the list.
    fn steps(
        &mut self,
        list: u64,
        end: Option<u64>,
        depth: usize,
    ) -> Result<(Vec<Step>, Option<u64>), Error> {
        let (mut steps, mut starts) = (Vec::new(), Vec::new());
        while Some(self.at) != end {
            let start = self.at;
            let step = match self.words()? {
                [END] if depth == 0 => break,
                [JUMP] if depth > 0 => return Ok((steps, Some(list + 4 * self.words::<1>()?[0]))),
                [NPU] => self.call()?,
                [COPY] => self.words().map(|[to, from, size]| Step::Copy {
                    from: place(from),
                    to,
                    size,
                })?,
                [FILL] => self.words().map(|[to, byte, size]| Step::Fill {
                    to,
                    size,
                    byte: byte as u8,
                })?,
                [KERNEL] => {
                    self.at += 4 * self.words::<2>()?[1];
                    self.kernels += 1;
                    continue;
                }
                [JUMP_UNLESS] if depth < DEEPEST => {
                    let condition = place(self.words::<2>()?[0]);
                    match self.steps(list, None, depth + 1)? {
                        (then, Some(target)) if target > start => {
                            let otherwise = self.steps(list, Some(target), depth + 1)?.0;
                            Step::If { condition, then, otherwise }
                        }
                        (body, target) => {
                            let first = starts.partition_point(|&at| Some(at) < target);
                            starts.truncate(first);
                            starts.extend(target);
                            let test = steps.split_off(first);
                            steps.push(Step::While { test, condition, body });
                            continue;
                        }
                    }
                }
                _ => return Err(damaged("the image has a step that its loader lacks")),
            };
            starts.push(start);
            steps.push(step);
        }
        Ok((steps, None))
    }

    fn call(&mut self) -> Result<Step, Error> {
        let [commands, command_bytes, weights, weight_bytes, scratch, size, fast] = self.words()?;
        self.allowance.spend(command_bytes)?;
        let all = &self.binary.program.commands;
        let payload = all.get(commands as usize..(commands + command_bytes) as usize);
        let stream = decode(payload.ok_or_else(|| damaged("its commands lie outside it"))?)?;
        let (sizes, ports) = ([weight_bytes, size, fast], Default::default());
        self.binary.calls.push(Call { stream, command_bytes, sizes, ports });
        Ok(Step::Npu(NpuCall {
            commands: commands..commands + command_bytes,
            weights: weights..weights + weight_bytes,
            scratch: scratch..scratch + size,
            fast_scratch_size: fast,
        }))
    }
}
