//! The codes of the commands and registers, as `ethosu65_interface.h` in Arm's core driver has them.
//!
//! A command is one word: a code in bits 0 to 9 and a 16-bit parameter on top. If bit 14 is set, a
//! second word of data follows. A register keeps its value from one operation to the next.

use super::feature_map::Element;

pub const SET_SHORT: usize = 0x100;
pub const SET_LONG: usize = 0x4000;

// Commands of one word that act.
pub const STOP: usize = 0x00;
pub const INTERRUPT: usize = 0x01;
pub const CONVOLVE: usize = 0x02;
pub const DEPTHWISE: usize = 0x03;
pub const POOL: usize = 0x05;
pub const ELEMENTWISE: usize = 0x06;
pub const COPY: usize = 0x10;
pub const COPY_WAIT: usize = 0x11;
pub const KERNEL_WAIT: usize = 0x12;
pub const COUNTER_MASK: usize = 0x13;

// Short registers, which the one-word command 0x100 + n sets. Lists go by height, width, depth.
pub const PAD_BEFORE: [usize; 2] = [0x00, 0x01];
pub const PAD_AFTER: [usize; 2] = [0x03, 0x02];
pub const IFM_DEPTH: usize = 0x04;
pub const UPSCALE: usize = 0x07;
pub const IFM_BUFFER_END: usize = 0x0d;
pub const OFM_SHAPE: [usize; 3] = [0x12, 0x11, 0x13];
pub const BLOCK: [usize; 3] = [0x16, 0x15, 0x17];
pub const KERNEL_REACH: [usize; 2] = [0x21, 0x20];
pub const KERNEL_STRIDE: usize = 0x22;
pub const PARALLEL_MODE: usize = 0x23;
pub const ACCUMULATOR: usize = 0x24;
pub const ACTIVATION: usize = 0x25;
pub const BOUNDS: [usize; 2] = [0x26, 0x27];
pub const WEIGHT_REGION: usize = 0x28;
pub const SCALE_REGION: usize = 0x29;
pub const SUMS_START: usize = 0x2d;
pub const BLOCKDEP: usize = 0x2f;
pub const COPY_REGIONS: usize = 0x30;
pub const COPY_COUNTS: usize = 0x32;
pub const BROADCAST: usize = 0x80;
pub const SCALAR: usize = 0x81;
pub const IFM2_BUFFER_START: usize = 0x8d;

// Long registers, which the two-word command 0x4000 + n sets. Each stream has a base and then a length.
pub const WEIGHT_STREAMS: [usize; 2] = [0x20, 0x90];
pub const SCALE_STREAMS: [usize; 2] = [0x22, 0x92];
pub const OFM_SCALE: usize = 0x24;
pub const A_SCALE: usize = 0x25;
pub const B_SCALE: usize = 0x26;
pub const COPY_ADDRESSES: usize = 0x30;
pub const COPY_LENGTH: usize = 0x32;
pub const COPY_SKIPS: usize = 0x33;

/// Where a feature map's registers are. Its tile sizes, region, bases and strides lie at the same
/// distances from `first` for all three.
pub struct MapRegisters {
    pub first: usize,
    pub precision: usize,
    /// The lowest bit of the element's size in `precision`.
    pub size_bit: u32,
    pub zero_point: usize,
}

pub const IFM: MapRegisters = MapRegisters { first: 0, precision: 5, size_bit: 2, zero_point: 9 };
pub const OFM: MapRegisters =
    MapRegisters { first: 0x10, precision: 0x14, size_bit: 1, zero_point: 0x18 };
pub const IFM2: MapRegisters =
    MapRegisters { first: 0x80, precision: 0x85, size_bit: 2, zero_point: 0x89 };

// From `first`: the short registers, and then the long ones.
pub const TILE_WIDTH: usize = 0xa;
pub const TILE_HEIGHTS: [usize; 2] = [0xb, 0xc];
pub const REGION: usize = 0xf;
pub const STRIDES: [usize; 3] = [5, 4, 6];

/// The types that a result can be clipped to before its table, each with its code.
pub const CLIPS: [(usize, Element); 3] = [
    (2, Element { bytes: 1, signed: false }),
    (3, Element { bytes: 1, signed: true }),
    (5, Element { bytes: 2, signed: true }),
];

/// The bits of a command's parameter that have a meaning. Others are reserved.
pub fn parameter_bits(code: usize) -> usize {
    match code {
        CONVOLVE | DEPTHWISE | COPY => 0,
        POOL => 7,
        ELEMENTWISE => 63,
        COPY_WAIT => 1,
        KERNEL_WAIT => 3,
        SET_SHORT..SET_LONG => match code - SET_SHORT {
            pad if PAD_BEFORE.contains(&pad) => 127,
            pad if PAD_AFTER.contains(&pad) => 255,
            precision if precision == IFM.precision => 0xc34d,
            precision if precision == IFM2.precision => 0x4d,
            precision if precision == OFM.precision => 0xc147,
            region if [IFM, OFM, IFM2].iter().any(|map| map.first + REGION == region) => 7,
            region if [COPY_REGIONS, COPY_REGIONS + 1].contains(&region) => 0x707,
            WEIGHT_REGION | SCALE_REGION => 7,
            KERNEL_STRIDE => 0x27f,
            ACTIVATION => 0x701f,
            BROADCAST => 0xc7,
            UPSCALE | BLOCKDEP => 3,
            ACCUMULATOR | PARALLEL_MODE => 1,
            // Banks are given out in pairs.
            IFM_BUFFER_END | IFM2_BUFFER_START | SUMS_START => 62,
            _ => 0xffff,
        },
        SET_LONG.. => match code - SET_LONG {
            OFM_SCALE | A_SCALE | B_SCALE => 63,
            stride if STRIDES.contains(&(stride & 15)) || stride == COPY_SKIPS => 0xffff,
            // No region is as large as 4 GiB.
            _ => 0,
        },
        _ => 0xffff,
    }
}
