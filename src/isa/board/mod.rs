//! An NPU together with the memories round it.

mod config;
mod error;
mod named;
mod resolve;
#[cfg(test)]
mod tests;

use std::fmt;

pub use error::BoardError;
pub use named::NamedBoard;
pub use resolve::BoardOptions;

use super::accelerator::Accelerator;
use super::chip::Chip;
use super::space::Space;

/// What a memory is made of. A board has at most one of each kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MemoryKind {
    /// On-chip RAM.
    Sram,
    /// External RAM.
    Dram,
    /// On-chip flash or MRAM.
    OnChipFlash,
    /// External flash.
    OffChipFlash,
}

impl MemoryKind {
    pub(crate) const ALL: [Self; 4] =
        [Self::Sram, Self::Dram, Self::OnChipFlash, Self::OffChipFlash];
}

/// One memory as the NPU sees it. Times are in the NPU's cycles.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Memory {
    /// What it is made of.
    pub kind: MemoryKind,
    /// Its bandwidth, for reading and writing together.
    pub bytes_per_cycle: f64,
    /// A shorter run of bytes takes as long as this many.
    pub burst_bytes: u32,
    /// From a request to its first byte.
    pub read_latency: u32,
    /// From the last byte to its acknowledgement.
    pub write_latency: u32,
}

/// An NPU, its clock, and the memory behind each region.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Board {
    /// Its name among [`NamedBoard::ALL`], if it was chosen by that.
    pub name: Option<&'static str>,
    /// The NPU.
    pub accelerator: Accelerator,
    /// The NPU's clock in hertz, if it is known.
    pub clock: Option<f64>,
    /// Behind the weights, the scratch and the fast scratch. The commands lie with the weights.
    pub memories: [Memory; 3],
    /// The name of the system configuration, such as `Ethos_U55_High_End_Embedded`.
    pub system: String,
    /// The name of the memory mode, such as `Shared_Sram`.
    pub mode: String,
    /// The bytes of SRAM to aim for: of the fast scratch if that is dedicated, else of the scratch.
    pub arena_cache_size: Option<u64>,
}

impl Board {
    pub(crate) fn chip(&self) -> &'static Chip {
        Chip::of(self.accelerator)
    }

    /// The memory behind `space`. Regions past the third lie with the scratch.
    pub fn memory(&self, space: Space) -> &Memory {
        match space {
            Space::Weights => &self.memories[0],
            Space::FastScratch => &self.memories[2],
            _ => &self.memories[1],
        }
    }

    /// Whether the fast scratch is an SRAM of the NPU's own, apart from the scratch.
    pub fn has_dedicated_sram(&self) -> bool {
        self.memories[1].kind != self.memories[2].kind
    }

    /// Whether the weights and commands have to be put in SRAM, as under `Sram_Only`.
    pub fn has_weights_in_sram(&self) -> bool {
        self.memories[0].kind == MemoryKind::Sram
    }

    /// How long so many cycles take, if the clock is known.
    pub fn milliseconds(&self, cycles: u64) -> Option<f64> {
        self.clock.map(|hertz| cycles as f64 * 1e3 / hertz)
    }
}

impl fmt::Display for MemoryKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Sram => "SRAM",
            Self::Dram => "DRAM",
            Self::OnChipFlash => "on-chip flash",
            Self::OffChipFlash => "off-chip flash",
        })
    }
}
