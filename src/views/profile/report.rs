//! A profile as data.

use std::fmt;

use serde::Serialize;

use crate::diag::Origin;
use crate::ir::Site;
use crate::isa::MemoryKind;
use crate::sim::time::Cause;

/// The cost of a build, shared out among the model's operators. Cycles are estimates.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Profile {
    /// The NPU that the build is for.
    pub accelerator: String,
    /// Of one run: the sum over `entries`.
    pub cycles: u64,
    /// How long they take, if the board's clock is known.
    pub milliseconds: Option<f64>,
    /// In bytes: the peak, with what is lost between tensors.
    pub sram: u64,
    /// In bytes: the sum over `entries`.
    pub flash: u64,
    /// The most cycles first. An operator that was merged into another or removed has none.
    pub entries: Vec<Entry>,
    /// One run, in order.
    pub timeline: Vec<Moment>,
    /// The builds that there are to choose from, from the smallest to the fastest.
    pub curve: Vec<Point>,
    /// The largest saving of cycles first.
    pub advice: Vec<Advice>,
    /// What the build did beyond rewriting, and what to know about the figures.
    pub notes: Vec<String>,
}

/// What one operator or overhead costs.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Entry {
    /// What the cost is for.
    #[serde(flatten)]
    pub subject: Subject,
    /// Where most of the cycles are spent. `None` if there is nothing to run.
    pub processor: Option<Processor>,
    /// In one run, all turns of a loop together.
    pub cycles: u64,
    /// How long they take, if the board's clock is known.
    pub milliseconds: Option<f64>,
    /// Its multiply-accumulates, without any that the build adds or spares.
    pub macs: u64,
    /// The share of the NPU's multipliers that those keep busy, from 0 to 1.
    pub utilization: Option<f64>,
    /// What holds the NPU up for most of the cycles. `None` on the CPU.
    pub waits_for: Option<Bottleneck>,
    /// The most bytes of SRAM that are alive while it runs, its own or not.
    pub sram: u64,
    /// Its share of the weights, commands and CPU code, in bytes.
    pub flash: u64,
}

/// What an [`Entry`] is about.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "nearly every entry is an operator")]
pub enum Subject {
    /// An operator of the user's model, with all that it was rewritten into.
    Operator(Operator),
    /// What belongs to no operator.
    Overhead {
        /// Which kind it is.
        overhead: Overhead,
    },
}

/// An operator of the user's model.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Operator {
    /// As the model's format spells it: TOSA's `CONV2D`, or TFLite's `FULLY_CONNECTED`.
    pub operator: String,
    /// Its number in a `.tflite` file.
    pub index: Option<usize>,
    /// The name of its first result.
    pub result: String,
    /// That result's type and shape: `i8[1,8,8,16]`.
    #[serde(rename = "type")]
    pub result_type: String,
    /// The source line, if the exporter recorded it.
    pub origin: Option<Origin>,
    /// Of the TOSA operator that does its main work.
    #[serde(skip)]
    pub(super) site: Site,
    /// A piece of `result` that tells it from the others.
    #[serde(skip)]
    pub(super) short_name: String,
    #[serde(skip)]
    pub(super) has_floats: bool,
}

/// A cost that belongs to no operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Overhead {
    /// The driver and the cache maintenance, for each call of the NPU but one.
    NpuCalls,
    /// Moving ports, variables and the values of control flow.
    Copies,
    /// Padding, initial values, the maths library, and a whole stream of Vela's.
    Other,
}

/// What does the work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Processor {
    /// The Ethos-U.
    Npu,
    /// The Cortex-M.
    Cpu,
}

/// What an operation on the NPU waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Bottleneck {
    /// The multipliers or the output unit.
    Arithmetic,
    /// The bandwidth of the flash.
    Flash,
    /// That of the SRAM.
    Sram,
    /// That of the DRAM.
    Dram,
    /// Starting, and memory's first answer: the operation is small.
    Latency,
    /// Fetching commands.
    Commands,
}

/// One build on the curve of SRAM against cycles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Point {
    /// In bytes.
    pub sram: u64,
    /// Of one run.
    pub cycles: u64,
    /// In bytes.
    pub flash: u64,
    /// Whether it is the one that the profile describes.
    pub chosen: bool,
    /// The limit on SRAM that gives it, under the default goal. `None` if the board has too little.
    pub max_sram: Option<u64>,
}

/// A stretch of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Moment {
    /// An index into [`Profile::entries`].
    pub entry: usize,
    /// What is at work.
    pub processor: Processor,
    /// What holds the NPU up. `None` on the CPU.
    pub waits_for: Option<Bottleneck>,
    /// How long it lasts.
    pub cycles: u64,
    /// The bytes of SRAM that are alive.
    pub sram: u64,
}

/// A change that only the user can decide on, with its price.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Advice {
    /// What to change.
    #[serde(flatten)]
    pub remedy: Remedy,
    /// Of a build with the change. For [`Remedy::Quantize`] it is the fewest that there could be.
    pub cycles: u64,
    /// In bytes, of the same build.
    pub sram: u64,
    /// How many fewer cycles that is than now, or 0.
    pub cycles_saved: u64,
    /// The same for the SRAM.
    pub sram_saved: u64,
}

/// A change to a model or to the options.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "remedy", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Remedy {
    /// Keep the weights in SRAM, by the memory mode `Sram_Only`.
    WeightsInSram,
    /// Take another point of the curve.
    MaxSram {
        /// The limit that gives it.
        bytes: u64,
    },
    /// Cut the float steps off the ports.
    IntegerIo,
    /// Let the optimizer change the graph.
    Optimize,
    /// Give the convolutions that have `from` channels `to` instead, which fills the NPU's blocks.
    Channels {
        /// The channels now.
        from: u32,
        /// The multiple of 16 below.
        to: u32,
    },
    /// Exchange a port in the layout that the model transposes it from or to.
    PortLayout {
        /// The port's name.
        port: String,
        /// Whether it is an input.
        is_input: bool,
        /// Its dimensions in the better layout.
        shape: Vec<i32>,
    },
    /// Quantize the operators that compute in floats.
    Quantize {
        /// How many there are.
        operators: usize,
    },
}

impl Profile {
    pub(super) fn milliseconds_of(&self, cycles: u64) -> Option<f64> {
        self.milliseconds.map(|whole| whole * cycles as f64 / self.cycles.max(1) as f64)
    }
}

impl From<Cause> for Bottleneck {
    fn from(cause: Cause) -> Self {
        match cause {
            Cause::Arithmetic => Self::Arithmetic,
            Cause::Memory(MemoryKind::Sram) => Self::Sram,
            Cause::Memory(MemoryKind::Dram) => Self::Dram,
            Cause::Memory(MemoryKind::OnChipFlash | MemoryKind::OffChipFlash) => Self::Flash,
            Cause::Latency => Self::Latency,
            Cause::Commands => Self::Commands,
        }
    }
}

impl fmt::Display for Bottleneck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Arithmetic => "arithmetic",
            Self::Flash => "flash",
            Self::Sram => "SRAM",
            Self::Dram => "DRAM",
            Self::Latency => "latency",
            Self::Commands => "commands",
        })
    }
}

impl fmt::Display for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Npu { "NPU" } else { "CPU" })
    }
}
