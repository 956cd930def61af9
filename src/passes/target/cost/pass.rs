//! How long one pass of the NPU over a tensor takes.

use smallvec::{SmallVec, smallvec};

use super::machine::{FLASH_BURST, Machine, SRAM_BURST, SRAM_BYTES_PER_CYCLE, Work};
use crate::ir::{DType, Dims};
use crate::target::transposition::Transposition;

/// Between operations, Vela pads the last axis to a multiple of this and stores it in *bricks*.
pub(crate) const BRICK: i32 = 16;
/// The NPU works on this many channels at a time.
pub(crate) const LANES: i32 = 8;
/// The pooling unit fills and drains its pipeline with a block of up to this many elements.
const POOL_BLOCK: f64 = 1024.0;
const POOL_LATENCY: f64 = 72.0;
/// Vela does not count it, but each operation has commands to fetch and to store.
const START: f64 = 4.0;

#[derive(Clone, Copy)]
pub(super) enum Unit {
    /// With whether a table is looked up on the way out.
    Elementwise(Work, bool),
    /// It also does every copy, and every RESCALE or activation that joins no other operator.
    Pool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Flash,
    /// A constant of one element.
    FlashScalar,
    Sram,
    SramBricks,
}

/// The type of a tensor, and where it lies.
pub(super) type End = (DType, Place);

pub(super) struct Pass {
    pub unit: Unit,
    pub dims: Dims,
    /// Whether a broadcast or a window keeps Vela from choosing another shape.
    pub is_tied: bool,
    pub reads: SmallVec<[End; 2]>,
    pub write: End,
}

/// Whether Vela, if it is free to, gives an operation of this shape a longer last axis.
pub(super) fn is_shallow(dims: &[i32]) -> bool {
    dims.last().is_none_or(|&depth| depth < LANES) && count(dims) > f64::from(BRICK)
}

pub(super) fn count(dims: &[i32]) -> f64 {
    dims.iter().map(|&dim| f64::from(dim)).product()
}

pub(super) fn bytes(dtype: DType) -> f64 {
    f64::from(dtype.bits()) / 8.0
}

pub(super) fn round_up(size: f64, unit: impl Into<f64> + Copy) -> f64 {
    (size / unit.into()).ceil() * unit.into()
}

/// The cycles of the swaps that Vela makes of `transposition`. SRAM alone limits them.
pub(crate) fn of_transposition(transposition: &Transposition) -> f64 {
    let size = bytes(transposition.dtype);
    let cycles = transposition.swaps().into_iter().map(|swap| {
        let [height, width, depth] = swap.view.map(|side| side as f64);
        let block = [2.0, round_up(depth, LANES).min(32.0)];
        let [read, write] = [false, true].map(|writes| burst(size, depth, block, writes));
        let waste = (SRAM_BURST / read).max(1.0) + (SRAM_BURST / write).max(1.0);
        let traffic = height * width * depth * size * waste / SRAM_BYTES_PER_CYCLE;
        traffic + 2.0 * START * swap.npu_operations() as f64
    });
    cycles.sum()
}

/// The bytes that move at once to or from a tensor that is not in bricks, for a block of this
/// width and depth.
pub(super) fn burst(size: f64, depth: f64, [across, deep]: [f64; 2], writes: bool) -> f64 {
    if depth * size == deep && (!writes || deep <= 16.0) {
        size * across * deep
    } else if writes {
        size * deep.min(16.0)
    } else {
        size * deep
    }
}

impl Pass {
    pub(super) fn copy(dims: &[i32], from: End, to: End) -> Self {
        let dims = Dims::from_slice(dims);
        Self { unit: Unit::Pool, dims, is_tied: false, reads: smallvec![from], write: to }
    }

    pub(super) fn cycles(&self, machine: &Machine) -> f64 {
        let [repeats, height, width, depth] = self.shape();
        let padded =
            |place| if place == Place::SramBricks { round_up(depth, BRICK) } else { depth };
        let block = self.block(machine, [height, width, depth]);
        let (first, first_place) = self.reads[0];
        let traffic = |(dtype, place): End, elements: f64, writes: bool| {
            let full = if matches!(place, Place::Sram | Place::SramBricks) {
                SRAM_BURST
            } else {
                FLASH_BURST
            };
            let burst = match place {
                Place::SramBricks => full,
                _ => burst(bytes(dtype), depth, block, writes),
            };
            elements * bytes(dtype) * (full / burst).max(1.0)
        };
        let written = height * width * padded(self.write.1);
        let (mut sram, mut flash) = (traffic(self.write, written, true), 0.0);
        // A broadcast operand is read again for every element of the first.
        let read = height * width * padded(first_place);
        for &end in &self.reads {
            match end {
                (DType::I8, Place::FlashScalar) => {}
                (_, Place::FlashScalar) if count(&self.dims) == 1.0 => {}
                (_, Place::FlashScalar) if first_place == Place::SramBricks => {
                    flash += traffic(end, BRICK.into(), false);
                }
                (_, Place::FlashScalar) => flash += traffic(end, 1.0, false),
                (_, Place::Flash) => flash += traffic(end, read, false),
                _ => sram += traffic(end, read, false),
            }
        }
        let work = match self.unit {
            Unit::Elementwise(work, true) => {
                machine.rate(work).max(machine.rate(Work::Lookup)) * written
            }
            Unit::Elementwise(work, false) => machine.rate(work) * written,
            Unit::Pool => {
                // It copies an int32 as two int16s.
                let halves = if first == DType::I32 { 2.0 } else { 1.0 };
                let sizes = [height, width, depth * halves];
                let steps = (0..3).map(|axis| (sizes[axis] / machine.step[axis]).ceil());
                let each = 4.0 * machine.pooling(bytes(first) / halves) / machine.cores;
                let scaling = machine.rate(Work::Plain) * sizes.iter().product::<f64>();
                let drain = (height * width * depth).min(POOL_BLOCK) / 2.0;
                (steps.product::<f64>() * each).max(scaling)
                    + POOL_LATENCY * halves * halves
                    + drain
            }
        };
        repeats * (START + work.max(sram / SRAM_BYTES_PER_CYCLE).max(flash))
    }

    /// The width and depth of the block: the shallowest of the largest that fit.
    fn block(&self, machine: &Machine, [height, width, depth]: [f64; 3]) -> [f64; 2] {
        let has_one_buffer = self
            .reads
            .iter()
            .any(|&(dtype, place)| place == Place::FlashScalar && dtype != DType::I32);
        let buffers = if has_one_buffer { 1.0 } else { 2.0 };
        let banks = (machine.banks / buffers / machine.granule).floor() * machine.granule;
        let room = banks * 512.0 / bytes(self.reads[0].0);
        let (tallest, widest) = (height.min(32.0), round_up(width.min(64.0), machine.step[1]));
        let deepest = round_up(depth, LANES).min(128.0);
        let mut best = (0.0, [machine.step[1], deepest]);
        for bricks in 1..=(deepest / 16.0).ceil() as u32 {
            let deep = (f64::from(bricks) * 16.0).min(deepest);
            let most = (tallest * widest * deep).min(room);
            for down in (1..=tallest as u32).rev().map(f64::from) {
                let across = (room / down / deep / machine.step[1]).floor() * machine.step[1];
                if best.0 >= most {
                    break;
                } else if down * across.min(widest) * deep > best.0 {
                    best = (down * across.min(widest) * deep, [across.min(widest), deep]);
                }
            }
        }
        best.1
    }

    /// How often the operation is repeated, and its height, width and depth.
    fn shape(&self) -> [f64; 4] {
        let from_end = |axis| self.dims.iter().rev().nth(axis).map_or(1.0, |&dim| f64::from(dim));
        let (height, width, depth) = (from_end(2), from_end(1), from_end(0));
        let elements = count(&self.dims);
        if self.is_tied {
            [elements / (height * width * depth), height, width, depth]
        } else if is_shallow(&self.dims) {
            let [height, width, depth] = deepened(elements as u64).map(|size| size as f64);
            [1.0, height, width, depth]
        } else {
            [1.0, elements / (width * depth), width, depth]
        }
    }
}

/// The shape that Vela chooses: the smallest prime factors fill a brick, and the next is the width.
fn deepened(elements: u64) -> [u64; 3] {
    let factor = |of: u64| (2..=of.isqrt().min(1 << 10)).find(|&prime| of.is_multiple_of(prime));
    let mut depth = 1;
    while depth < BRICK as u64 && depth < elements {
        depth *= factor(elements / depth).unwrap_or(elements / depth);
    }
    let width = factor(elements / depth).unwrap_or(1);
    [elements / depth / width, width, depth]
}
