//! An NPU together with the memories round it.

use std::fmt;

use super::accelerator::{Accelerator, Family};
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
    /// The system and the memory mode that Vela assumes for `accelerator`.
    pub fn standard(accelerator: Accelerator) -> Self {
        let bus = Chip::of(accelerator).bus_bytes as f64;
        let memory = |kind, scale: f64, burst_bytes, read_latency, write_latency| Memory {
            kind,
            bytes_per_cycle: bus * scale,
            burst_bytes,
            read_latency,
            write_latency,
        };
        let sram = memory(MemoryKind::Sram, 1.0, 32, 32, 32);
        let flash = memory(MemoryKind::OffChipFlash, 0.125, 128, 64, 0);
        let dram = memory(MemoryKind::Dram, 0.75, 128, 500, 250);
        let (clock, memories, system, mode, arena_cache_size) = match accelerator.family() {
            Family::U55 => {
                (500e6, [flash, sram, sram], "Ethos_U55_High_End_Embedded", "Shared_Sram", None)
            }
            Family::U65 => (
                1e9,
                [dram, dram, sram],
                "Ethos_U65_Client_Server",
                "Dedicated_Sram_384KB",
                Some(384 << 10),
            ),
        };
        Self {
            accelerator,
            clock: Some(clock),
            memories,
            system: system.into(),
            mode: mode.into(),
            arena_cache_size,
        }
    }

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
