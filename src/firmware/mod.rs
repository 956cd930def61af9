//! Runs Vela on a model and writes the result as C or Rust for a firmware build.
//!
//! ```no_run
//! use tosa_u55::{Source, firmware, rewrite};
//!
//! let source = Source::open("kws.tosa")?;
//! let model = source.model()?;
//! let rewritten = rewrite(&model, &rewrite::Options::default())?;
//! let compiled = firmware::compile(&rewritten, &firmware::Options::default())?; // needs Vela
//! compiled.write(&firmware::Output::new("build"))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod compiled;
mod describe;
mod emit;
mod error;
mod ports;
mod raw;
mod self_test;
mod vela;

use std::ffi::OsString;
use std::path::PathBuf;

pub use crate::program::Port;
pub use crate::target::Accelerator;
pub use compiled::{Compiled, CpuOperator, CpuReason, Memory, Placement};
pub use describe::{Descriptions, PortDescription, StatePair};
pub use emit::{Language, Output};
pub use error::Error;

use crate::integer_io::Direction;
use crate::program::{NpuCall, Program, Step};
use crate::rewrite::Rewritten;
use sha2::{Digest, Sha256};

// Vela's numbering of the base addresses that the driver hands to the NPU.
const WEIGHTS_REGION: u8 = 0;
const SCRATCH_REGION: u8 = 1;
const FAST_SCRATCH_REGION: u8 = 2;

/// The NPU needs 16 bytes. The driver also cleans and invalidates each region in the
/// Cortex-M55's cache, whose lines have 32.
const ALIGNMENT: u64 = 32;

/// How to run Vela, and what the result may cost.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// `ethos-u55-128` by default.
    pub accelerator: Accelerator,
    /// The Vela to run. By default it is the one that the environment variable `TOSA_U55_VELA`
    /// names, or else the one beside this program, or else the one on `PATH`.
    pub vela: Option<PathBuf>,
    /// More flags for Vela, one word each.
    pub vela_flags: Vec<OsString>,
    /// The limit on [`Compiled::sram`].
    pub max_sram: Option<u64>,
    /// The limit on [`Compiled::flash`].
    pub max_flash: Option<u64>,
    /// Names, scales and state for the ports.
    pub descriptions: Descriptions,
    /// Whether the firmware gets a function that compares the board with the simulator.
    pub self_test: bool,
}

impl Options {
    /// Whether a flag asks Vela for a listing, which is then in [`Compiled::log`].
    pub fn asks_vela_for_details(&self) -> bool {
        let mut flags = self.vela_flags.iter().map(|flag| flag.as_encoded_bytes());
        flags.any(|flag| flag.starts_with(b"--verbose") || flag.starts_with(b"--show"))
    }
}

impl Compiled {
    fn fit(self, options: &Options) -> Result<Self, Error> {
        let memories =
            [("SRAM", self.sram, options.max_sram), ("flash", self.flash(), options.max_flash)];
        let excess = memories.map(|(memory, needed, limit)| {
            let limit = limit.filter(|&limit| needed > limit)?;
            Some(format!(
                "{needed} bytes of {memory}, {} over the limit of {limit}",
                needed - limit
            ))
        });
        let advice = match excess[0] {
            Some(_) => "; Vela's `--optimise Size` or `--arena-cache-size` may save SRAM",
            None => "",
        };
        let excess: Vec<_> = excess.into_iter().flatten().collect();
        if excess.is_empty() {
            return Ok(self);
        }
        Err(Error::OverBudget(format!("the model needs {}{advice}", excess.join(", and "))))
    }
}

/// Runs Vela on a model that was rewritten for the U55 or U65, so that what Vela would get wrong
/// has been repaired or refused.
///
/// # Errors
///
/// If Vela is missing or fails, or the result is over a limit in `options`.
pub fn compile(rewritten: &Rewritten<'_>, options: &Options) -> Result<Compiled, Error> {
    let model = &rewritten.model;
    let block = model.main().ok_or_else(|| Error::Unfit("the model has no graph".into()))?;
    if let Some(port) = ports::odd_one(block) {
        let (name, dtype) = (&port.name, port.dtype);
        return Err(Error::Unfit(format!("the port {name:?} is {dtype}, not i8, i16 or i32")));
    }
    let bytes = model.to_bytes()?;
    let vela::Run { raw, version, mut warnings, log, dependencies } =
        vela::run(&bytes, options)?;
    let [mut inputs, mut outputs, variables] =
        match ports::place(block, [&raw.inputs, &raw.outputs, &raw.variables]) {
            Ok(ports) => ports,
            Err(cause) => {
                let message = format!("Vela's output is unusable: {cause}");
                return Err(Error::VelaFailed { message, log });
            }
        };
    for cut in &rewritten.quantized_ports {
        let side = if cut.direction == Direction::Input { &mut inputs } else { &mut outputs };
        for port in side.iter_mut().filter(|port| port.name == cut.name) {
            port.quantization = Some(cut.quantization);
        }
    }
    warnings.extend(inputs.iter().filter(|port| port.size == 0).map(|port| {
        format!(
            "no output depends on the input {:?}, so it has no place and its size is 0",
            port.name
        )
    }));
    let call = NpuCall {
        commands: 0..raw.command_stream.len() as u64,
        weights: 0..raw.weights.len() as u64,
        scratch: 0..raw.scratch_size,
        fast_scratch_size: raw.fast_scratch_size,
    };
    let flash = vec![("commands", call.commands.end), ("weights", call.weights.end)];
    let memory = |name, contents: Vec<(_, u64)>| Memory {
        name,
        bytes: contents.iter().map(|(_, bytes)| bytes).sum(),
        contents,
    };
    let mut program = Program {
        accelerator: options.accelerator,
        run: vec![Step::Npu(call)],
        reset: Vec::new(),
        commands: raw.command_stream,
        weights: raw.weights,
        scratch_size: raw.scratch_size,
        fast_scratch_size: raw.fast_scratch_size,
        alignment: ALIGNMENT,
        inputs,
        outputs,
        variables,
    };
    program.weights.resize(program.weights.len().max(1).next_multiple_of(ALIGNMENT as usize), 0);
    describe::annotate(&mut program, model);
    let plan = || self_test::SelfTest::plan(&program, model, &Default::default());
    let compiled = Compiled {
        self_test: options.self_test.then(plan).transpose()?,
        program,
        cycles: raw.summary.cycles,
        npu_cycles: raw.summary.cycles,
        sram: raw.summary.sram,
        memories: vec![memory("SRAM", vec![("scratch", raw.summary.sram)]), memory("flash", flash)],
        model_hash: Sha256::digest(&bytes).into(),
        system_config: raw.summary.system_config,
        memory_mode: raw.summary.memory_mode,
        vela_version: version,
        warnings,
        log,
        dependencies,
        ..Compiled::default()
    };
    compiled.fit(options)
}
