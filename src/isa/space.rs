//! The memories that a stream can address.

use std::fmt;

/// One of the NPU's address spaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Space {
    /// Region 0, which is only read.
    Weights,
    /// Region 1, which holds the ports.
    Scratch,
    /// Region 2.
    FastScratch,
    /// A region from 3 to 7, for which the driver is given no memory.
    Unmapped(u8),
    /// The NPU's own memory. A stream uses it only for lookup tables.
    Shram,
}

impl Space {
    /// The number by which a register names it. For SHRAM that is the mask of both cores.
    pub(crate) fn region(self) -> u8 {
        match self {
            Self::Weights => 0,
            Self::Scratch => 1,
            Self::FastScratch => 2,
            Self::Unmapped(number) => number,
            Self::Shram => 3,
        }
    }

    pub(crate) fn of_region(number: u8) -> Self {
        match number {
            0 => Self::Weights,
            1 => Self::Scratch,
            2 => Self::FastScratch,
            _ => Self::Unmapped(number),
        }
    }
}

impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Weights => f.write_str("the weights"),
            Self::Scratch => f.write_str("the scratch"),
            Self::FastScratch => f.write_str("the fast scratch"),
            Self::Unmapped(number) => write!(f, "region {number}"),
            Self::Shram => f.write_str("SHRAM"),
        }
    }
}
