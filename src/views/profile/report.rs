//! A profile as data.

use std::fmt;

use serde::Serialize;

use crate::diag::Origin;
use crate::ir::Site;

/// The cost of a build, shared out among the model's operators. Cycles are estimates.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Profile {
    /// The NPU that the build is for.
    pub accelerator: String,
    /// Of one run: the sum over `entries`.
    pub cycles: u64,
    /// In bytes: the peak, with what is lost between tensors.
    pub sram: u64,
    /// In bytes: the sum over `entries`.
    pub flash: u64,
    /// The most cycles first. An operator that was merged into another or removed has none.
    pub entries: Vec<Entry>,
    /// One run, in order.
    pub timeline: Vec<Moment>,
    /// The largest saving first.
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
    /// The most bytes of SRAM that are alive while it runs, its own or not.
    pub sram: u64,
    /// Its share of the weights, commands and CPU code, in bytes.
    pub flash: u64,
}

/// What an [`Entry`] is about.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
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
    /// As the specification spells it: `CONV2D`.
    pub operator: String,
    /// The name of its first result.
    pub result: String,
    /// That result's type and shape: `i8[1,8,8,16]`.
    #[serde(rename = "type")]
    pub result_type: String,
    /// The source line, if the exporter recorded it.
    pub origin: Option<Origin>,
    #[serde(skip)]
    pub(super) site: Site,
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
    /// Padding, initial values, the maths library, and what Vela adds of its own.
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

/// A stretch of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Moment {
    /// An index into [`Profile::entries`].
    pub entry: usize,
    /// What is at work.
    pub processor: Processor,
    /// How long it lasts.
    pub cycles: u64,
    /// The bytes of SRAM that are alive.
    pub sram: u64,
}

/// A change that only the model's author can make, since it alters the ports or the results.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Advice {
    /// What to change.
    #[serde(flatten)]
    pub remedy: Remedy,
    /// By a build with the change. For [`Remedy::Quantize`] it is the most that could be saved.
    pub cycles_saved: u64,
    /// In bytes, by the same build.
    pub sram_saved: u64,
}

/// A change to a model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "remedy", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Remedy {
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

impl fmt::Display for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Npu { "NPU" } else { "CPU" })
    }
}
