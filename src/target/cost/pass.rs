//! How long one pass of the NPU over a tensor takes.

use super::machine::{FLASH_BURST, Machine, SRAM_BYTES_PER_CYCLE, Work};
use crate::ir::{DType, Dims};

/// Between operations, Vela pads the last axis to a multiple of this.
pub(crate) const BRICK: i32 = 16;
/// The NPU works on this many channels of two neighbouring pixels at a time.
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
    /// A constant whose last axis is 1.
    FlashColumn,
    /// A constant of one element.
    FlashScalar,
    Sram,
    SramBricks,
}

pub(super) struct Pass {
    pub unit: Unit,
    pub dims: Dims,
    /// Whether a broadcast or a window keeps Vela from choosing another shape.
    pub is_tied: bool,
    pub reads: Vec<(DType, Place)>,
    pub write: (DType, Place),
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

impl Pass {
    pub(super) fn cycles(&self, machine: &Machine) -> f64 {
        let [repeats, height, width, depth] = self.shape();
        let stored = |place| {
            height * width * if place == Place::SramBricks { round_up(depth, BRICK) } else { depth }
        };
        let (dtype, place) = self.write;
        let (mut sram, mut flash) = (stored(place) * bytes(dtype), 0.0);
        for &(dtype, place) in &self.reads {
            let burst = match dtype {
                DType::I8 if place == Place::Flash && depth % f64::from(LANES) == 0.0 => {
                    width * depth
                }
                _ => round_up(depth, LANES) * bytes(dtype),
            };
            let from_flash = bytes(dtype) * (FLASH_BURST / burst).max(1.0);
            match place {
                // A broadcast operand is read again for every element of the first.
                Place::Flash | Place::FlashColumn => flash += stored(self.reads[0].1) * from_flash,
                Place::FlashScalar if count(&self.dims) == 1.0 => {}
                Place::FlashScalar if self.reads[0].1 == Place::SramBricks => {
                    flash += f64::from(BRICK) * from_flash;
                }
                Place::FlashScalar => flash += from_flash,
                _ => sram += stored(place) * bytes(dtype),
            }
        }
        let work = match self.unit {
            Unit::Elementwise(work, looks_up) => {
                let lookup = if looks_up { machine.rate(Work::Lookup) } else { 0.0 };
                machine.rate(work).max(lookup) * stored(place)
            }
            Unit::Pool => {
                let input = self.reads.first().map_or(dtype, |read| read.0);
                // It copies an int32 as two int16s.
                let halves = if input == DType::I32 { 2.0 } else { 1.0 };
                let lanes = round_up(depth * halves, LANES) * bytes(input) / halves;
                let latency = POOL_LATENCY * halves * halves;
                round_up(height, machine.step[0]) * round_up(width, machine.step[1]) * lanes * 16.0
                    / (machine.step.iter().product::<f64>() * machine.cores)
                    + latency
                    + stored(Place::Sram).min(POOL_BLOCK) / 2.0
            }
        };
        repeats * (START + work.max(sram / SRAM_BYTES_PER_CYCLE).max(flash))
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
    let factor = |of: u64| (2..=of.isqrt().min(1 << 10)).find(|&it| of.is_multiple_of(it));
    let mut depth = 1;
    while depth < BRICK as u64 && depth < elements {
        depth *= factor(elements / depth).unwrap_or(elements / depth);
    }
    let width = factor(elements / depth).unwrap_or(1);
    [elements / depth / width, width, depth]
}
