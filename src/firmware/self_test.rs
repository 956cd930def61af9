//! Plans a test that firmware runs on its board.
//!
//! The firmware draws inputs from a xorshift generator, runs the model a few times, and takes the
//! CRC-32 of the outputs. So flash holds only a seed, a range for each input, and the CRC that the
//! same runs give here. `emit/c/self_test.c.in` has the layout of that plan.
//!
//! The last bits of `logf` and its like differ between maths libraries, and a CRC forgives nothing.
//! So in these runs, a copy of its operand stands in for such a kernel.

use std::fmt::Display;

use super::Error;
use crate::cpu::element_size;
use crate::interp::Tensor;
use crate::ir::{DType, Model};
use crate::program::{CpuCall, Place, Port, Program, Step};
use crate::verify::{self, Runner};

/// Inputs drawn at random can divide by zero, say, and then another seed is tried.
const SEEDS: u32 = 8;

/// Repeated, this byte is an ordinary positive number in every float type.
const SMALL_FLOAT: u8 = 0x3c;

const NPU_OP_STOP: u32 = 0xffff_0000;
const DRIVER_NOP: u32 = 5;
const DRIVER_ONE_COMMAND: u32 = 1 << 16 | 2;

#[derive(Clone)]
pub(crate) struct SelfTest {
    pub plan: Vec<u32>,
    /// What it runs, unless that is the program's own run.
    pub steps: Option<Vec<Step>>,
    /// Two payloads that only stop the NPU: 36 bytes that name the NPU, which the driver refuses
    /// for another, and at offset 48 another 20 that do not. `None` if the NPU has no work.
    pub probes: Option<Vec<u8>>,
}

/// The values from which an input's elements are drawn. A count of 0 stands for 2^32.
#[derive(Clone, Copy)]
struct Range {
    least: u32,
    count: u32,
}

impl SelfTest {
    /// `model` is what `program` was made from, and shows on which inputs that is defined.
    pub(super) fn plan(
        program: &Program,
        model: &Model<'_>,
        options: &verify::Options,
    ) -> Result<Self, Error> {
        let refusal =
            |cause: &dyn Display| Error::Unfit(format!("there can be no self-test: {cause}"));
        let sample = verify::sample_inputs(model, options)
            .ok_or_else(|| refusal(&"no input was found on which the model is defined"))?;
        let range = |(port, tensor): (_, Tensor)| (port, Range::of(port, &tensor));
        let inputs: Vec<_> = program.inputs.iter().zip(sample).map(range).collect();
        let mut replaced = false;
        let tested = Program { run: exact_steps(&program.run, &mut replaced), ..program.clone() };
        let mut runner = Runner::new(&tested).map_err(|fault| refusal(&fault))?;
        let runs = if program.variables.is_empty() { 2 } else { 4 };
        for seed in (1..=SEEDS).map(|number| number.wrapping_mul(0x9e37_79b9)) {
            let mut random = seed;
            let mut draw = |&(port, range): &(&Port, Range)| range.draw(port, &mut random);
            let frames: Vec<Vec<_>> =
                (0..runs).map(|_| inputs.iter().map(&mut draw).collect()).collect();
            runner.reset();
            let outputs: Result<Vec<_>, _> = frames.iter().map(|frame| runner.run(frame)).collect();
            let Ok(outputs) = outputs else { continue };
            if outputs.iter().flat_map(|run| program.outputs.iter().zip(run)).any(has_nan) {
                continue;
            }

            let mut plan = vec![runs, seed, crc32fast::hash(&outputs.concat().concat())];
            plan.extend([inputs.len() as u32, program.outputs.len() as u32]);
            for (port, Range { least, count }) in inputs {
                let size = element_size(port.dtype);
                plan.extend([
                    port.offset as u32,
                    (port.size / size) as u32,
                    size as u32,
                    least,
                    count,
                ]);
            }
            plan.extend(
                program.outputs.iter().flat_map(|port| [port.offset as u32, port.size as u32]),
            );
            return Ok(Self {
                plan,
                steps: replaced.then_some(tested.run),
                probes: probes(&program.commands),
            });
        }
        Err(refusal(&"the model fails, or gives a NaN, on generated inputs"))
    }
}

fn exact_steps(steps: &[Step], replaced: &mut bool) -> Vec<Step> {
    let mut exact = Vec::new();
    for step in steps {
        match *step {
            Step::Cpu(ref call) if !call.kernel.is_exact() => {
                *replaced = true;
                exact.extend(stand_in(call));
            }
            Step::If { condition, ref then, ref otherwise } => {
                let [then, otherwise] = [then, otherwise].map(|steps| exact_steps(steps, replaced));
                exact.push(Step::If { condition, then, otherwise });
            }
            Step::While { ref test, condition, ref body } => {
                let [test, body] = [test, body].map(|steps| exact_steps(steps, replaced));
                exact.push(Step::While { test, condition, body });
            }
            _ => exact.push(step.clone()),
        }
    }
    exact
}

/// Gives each result an operand's bytes, so that the work before and after is still tested.
fn stand_in(call: &CpuCall) -> impl Iterator<Item = Step> {
    let sizes = call.kernel.sizes().skip(call.operands.len());
    call.results.iter().zip(sizes).filter_map(|(&to, size)| {
        let mut operands = call.operands.iter().zip(call.kernel.sizes());
        match operands.find(|&(_, bytes)| bytes >= size) {
            _ if call.operands.contains(&Place::Scratch(to)) => None,
            Some((&from, _)) => Some(Step::Copy { from, to, size }),
            None => Some(Step::Fill { to, size, byte: SMALL_FLOAT }),
        }
    })
}

/// Processors differ in the sign that they give a NaN.
fn has_nan((port, bytes): (&Port, &Vec<u8>)) -> bool {
    let (magnitude, greatest) = match port.dtype {
        DType::F32 => (0x7fff_ffff, 0x7f80_0000),
        DType::F16 => (0x7fff, 0x7c00),
        DType::Bf16 => (0x7fff, 0x7f80),
        DType::F8E4M3 => (0x7f, 0x7e),
        DType::F8E5M2 => (0x7f, 0x7c),
        _ => return false,
    };
    let mut elements = bytes.chunks_exact(element_size(port.dtype) as usize);
    elements.any(|element| integer(element) & magnitude > greatest)
}

impl Range {
    /// For integers, as wide as the sample. For floats, the bits of those from 1/8 to 2.
    fn of(port: &Port, sample: &Tensor) -> Self {
        let (least, count) = match port.dtype {
            DType::F32 => (0x3e00_0000, 0x0200_0000),
            DType::F16 => (0x3000, 0x1000),
            DType::Bf16 => (0x3e00, 0x200),
            DType::F8E4M3 => (0x20, 0x20),
            DType::F8E5M2 => (0x30, 0x10),
            dtype => {
                let bytes = sample.to_le_bytes(dtype);
                let values = bytes.chunks_exact(element_size(dtype) as usize).map(integer);
                let (least, most) = (values.clone().min().unwrap_or(0), values.max().unwrap_or(0));
                (least as u32, most.abs_diff(least).wrapping_add(1))
            }
        };
        Self { least, count }
    }

    fn draw(self, port: &Port, random: &mut u32) -> Vec<u8> {
        let size = element_size(port.dtype);
        let elements = (0..port.size / size).flat_map(|_| {
            *random ^= *random << 13;
            *random ^= *random >> 17;
            *random ^= *random << 5;
            let value = self.least.wrapping_add(random.checked_rem(self.count).unwrap_or(*random));
            i64::from(value as i32).to_le_bytes().into_iter().take(size as usize)
        });
        elements.collect()
    }
}

/// A signed little-endian integer, saturated to 32 bits.
fn integer(bytes: &[u8]) -> i32 {
    let mut wide = [0; 8];
    wide[8 - bytes.len()..].copy_from_slice(bytes);
    let value = i64::from_le_bytes(wide) >> (64 - 8 * bytes.len());
    value.clamp(i32::MIN.into(), i32::MAX.into()) as i32
}

/// Vela's payload starts with a magic word and three that name the NPU. The driver wants the
/// commands themselves at a multiple of 16 bytes.
fn probes(commands: &[u8]) -> Option<Vec<u8>> {
    let (start, nop) = (commands.get(..16)?, DRIVER_NOP);
    let words =
        |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
    let named =
        [start, &words(&[nop, nop, nop, DRIVER_ONE_COMMAND, NPU_OP_STOP, 0, 0, 0])].concat();
    Some([&named, &start[..4], &words(&[nop, nop, DRIVER_ONE_COMMAND, NPU_OP_STOP])].concat())
}
