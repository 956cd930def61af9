//! What a build gives.

use std::fmt;
use std::path::PathBuf;

use itertools::Itertools;
use serde::Serialize;

use super::self_test::SelfTest;
use crate::diag::Report;
use crate::integer_io::QuantizedPort;
use crate::ir::{HashMap, Model};
use crate::npu::Usage;
use crate::program::{Port, Program};
use crate::rewrite::{Change, Optimization, RetypedPort};
use crate::target::Accelerator;

/// A model as firmware: all that [`Compiled::write`] needs, and what the user should know of it.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Compiled {
    pub(crate) program: Program,
    pub(crate) self_test: Option<SelfTest>,
    /// The file, if [`Options::tflite`](super::Options::tflite) asked for one.
    pub tflite: Option<TfliteFile>,
    /// The estimate for one run: the sum of `npu_cycles` and `cpu_cycles`.
    pub cycles: u64,
    /// By our timeline of the NPU and the board's memories.
    pub npu_cycles: u64,
    /// Our estimate for the CPU's operators, copies and every call of the NPU but one.
    pub cpu_cycles: u64,
    /// How long `cycles` take, if the board's clock is known.
    pub milliseconds: Option<f64>,
    /// The builds that there were to choose from, from the smallest to the fastest.
    pub curve: Vec<Tradeoff>,
    /// All that lies in SRAM under the memory mode, in bytes.
    pub sram: u64,
    /// Each memory in use. SRAM comes first and flash last, and both are always there.
    pub memories: Vec<Memory>,
    /// Which processor does what.
    pub placement: Placement,
    /// What the firmware was compared with the model on, in one line. `None` if that was skipped.
    pub verified: Option<String>,
    /// The section of Vela's configuration that gave the speeds of the memories.
    pub system_config: String,
    /// The section of Vela's configuration that said which memory holds what.
    pub memory_mode: String,
    /// As `vela --version` printed it. It is empty unless Vela made the streams.
    pub vela_version: String,
    /// The SHA-256 of the model as a `.tosa` file.
    pub model_hash: [u8; 32],
    /// The operators that were replaced.
    pub changes: Vec<Change>,
    /// What the optimizer did.
    pub optimizations: Vec<Optimization>,
    /// The ports that have another integer type than in the model, inputs first.
    pub retyped_ports: Vec<RetypedPort>,
    /// The ports from which a float step was cut, inputs first.
    pub quantized_ports: Vec<QuantizedPort>,
    /// The warnings of the check that remain.
    pub report: Report,
    /// What the build did beyond rewriting, one line each.
    pub notes: Vec<String>,
    /// What the user should be told, one line each.
    pub warnings: Vec<String>,
    /// All that Vela printed.
    pub log: String,
    /// The files that decided the result: the board's configuration, and Vela. The caller adds the model.
    pub dependencies: Vec<PathBuf>,
    /// The model with its final ports. Its operators have origins in the user's.
    pub(crate) source: Model<'static>,
    /// The most SRAM that the board lets a build take, if it says.
    pub(crate) sram_of_board: Option<u64>,
    /// One for each step, in the order of [`Step::walk`](crate::program::Step::walk).
    pub(crate) accounts: Vec<Account>,
}

/// A `_vela.tflite` file, and what the firmware that loads it has to provide.
#[derive(Clone, Serialize)]
#[non_exhaustive]
pub struct TfliteFile {
    /// The file.
    #[serde(skip)]
    pub bytes: Vec<u8>,
    /// The bytes of the arena that the tensors take. TFLite Micro's own records come on top.
    #[serde(rename = "arena_bytes")]
    pub arena: u64,
    /// The operators that the resolver needs, in the order of their names.
    pub operators: Vec<String>,
}

/// What one way to build a model costs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Tradeoff {
    /// In bytes.
    pub sram: u64,
    /// The estimate for one run.
    pub cycles: u64,
    /// In bytes.
    pub flash: u64,
}

/// A memory of the board, and what the firmware keeps in it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Memory {
    /// `SRAM`, `DRAM` or `flash`.
    pub name: &'static str,
    /// The sum of `contents`.
    pub bytes: u64,
    /// `scratch`, `fast scratch`, `commands`, `weights`, `CPU code` or `tables`, each with its bytes.
    pub contents: Vec<(&'static str, u64)>,
}

/// How the model's operators are shared out. Constants do not count.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Placement {
    /// The operators on the NPU.
    pub npu_operators: usize,
    /// The command streams that they form.
    pub npu_parts: usize,
    /// The operators on the CPU, in the order in which they run.
    pub cpu_operators: Vec<CpuOperator>,
}

/// An operator that the CPU computes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CpuOperator {
    /// As the specification spells it: `GATHER`.
    pub operator: String,
    /// The name of its first result.
    pub result: String,
    /// Why it is not on the NPU.
    pub reason: CpuReason,
    /// The estimate for running it once. Where several share one loop, the last has it all.
    pub cycles: u64,
}

/// Why an operator is on the CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CpuReason {
    /// The NPU cannot run it.
    Unsupported,
    /// It takes fewer cycles there.
    Cheaper,
}

impl fmt::Display for CpuReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Unsupported => "the NPU cannot run it",
            Self::Cheaper => "it is cheaper there",
        })
    }
}

/// What one step takes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Account {
    /// How often it counts in the estimate.
    pub repeats: u64,
    /// The bytes of scratch that are alive in it.
    pub live: u64,
    /// For a call of the NPU: each operation, with the bytes alive in the scratch and the fast one.
    pub operations: Vec<(Usage, [u64; 2])>,
}

impl Compiled {
    /// The NPU that this is for.
    pub fn accelerator(&self) -> Accelerator {
        self.program.accelerator
    }

    /// The inputs, in the model's order.
    pub fn inputs(&self) -> &[Port] {
        &self.program.inputs
    }

    /// The outputs, in the model's order.
    pub fn outputs(&self) -> &[Port] {
        &self.program.outputs
    }

    /// The state that a run leaves in the scratch memory for the next.
    pub fn variables(&self) -> &[Port] {
        &self.program.variables
    }

    /// Each reason in words, with the kinds of operator that it holds for and how many there are
    /// of each. An operator of a `.tflite` file counts once, under its own name.
    pub fn cpu_work(&self) -> Vec<(String, Vec<(String, usize)>)> {
        let original = self.source.import.original.as_deref();
        let blocks = self.source.blocks().map(|(_, block)| block);
        let ops = blocks.flat_map(|block| block.op_ids().map(|id| block.view(id)));
        let makers: HashMap<&str, _> =
            ops.filter_map(|op| Some((&*op.output_values().next()?.name, op))).collect();
        let placed = self.placement.cpu_operators.iter().enumerate().map(|(at, placed)| {
            let op = makers.get(&*placed.result);
            let own = op.and_then(|op| original?.operator_at(&op.location));
            let has_floats = op.is_some_and(|op| {
                op.input_values().chain(op.output_values()).any(|value| value.dtype.is_float())
            });
            let kind = own.map_or(&placed.operator, |own| &own.name);
            (own.map(|own| own.index).ok_or(at), (!has_floats, placed.reason, kind))
        });
        // Of an operator's several reasons, floats come first.
        let kinds = placed.into_grouping_map().min().into_values().counts().into_iter().sorted();
        let reasons = kinds.chunk_by(|&((is_integer, reason, _), _)| (is_integer, reason));
        let words = |key: (bool, CpuReason)| match key {
            (false, CpuReason::Unsupported) => "the NPU has no floats".to_owned(),
            (_, reason) => reason.to_string(),
        };
        let kind = |((_, _, kind), count): ((_, _, &String), _)| (kind.clone(), count);
        reasons.into_iter().map(|(key, kinds)| (words(key), kinds.map(kind).collect())).collect()
    }

    /// The bytes of constant data and CPU code. Unlike Vela's figure, this counts the commands.
    pub fn flash(&self) -> u64 {
        self.memories.last().map_or(0, |flash| flash.bytes)
    }
}

/// The cost, on one line.
impl fmt::Display for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { cycles, sram, .. }, npu, flash) = (self, self.accelerator(), self.flash());
        write!(f, "{npu}: {cycles} cycles, {sram} bytes of SRAM, {flash} bytes of flash")
    }
}

/// Brief, because the weights can run to megabytes.
impl fmt::Debug for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Compiled({self})")
    }
}
