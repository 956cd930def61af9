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

mod c;
mod error;
mod output;
mod ports;
mod raw;
mod rust;
mod source;
mod vela;

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;

pub use crate::target::Accelerator;
pub use error::Error;
pub use output::{Language, Output};
pub use ports::Port;

use crate::integer_io::Direction;
use crate::rewrite::Rewritten;

// Vela's numbering of the base addresses that the driver hands to the NPU.
const WEIGHTS_REGION: u8 = 0;
const SCRATCH_REGION: u8 = 1;
const FAST_SCRATCH_REGION: u8 = 2;

/// The NPU needs 16 bytes. The driver also cleans and invalidates each region in the
/// Cortex-M55's cache, whose lines have 32.
const ALIGNMENT: u32 = 32;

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
}

impl Options {
    /// Whether a flag asks Vela for a listing, which is then in [`Compiled::log`].
    pub fn asks_vela_for_details(&self) -> bool {
        let mut flags = self.vela_flags.iter().map(|flag| flag.as_encoded_bytes());
        flags.any(|flag| flag.starts_with(b"--verbose") || flag.starts_with(b"--show"))
    }
}

/// A model as Vela compiled it.
#[derive(Clone)]
#[non_exhaustive]
pub struct Compiled {
    /// What the driver takes as its payload.
    pub command_stream: Vec<u8>,
    /// The contents of region 0. It is one unused byte if the model has no constants.
    pub weights: Vec<u8>,
    /// The bytes of region 1, the working memory, which holds the ports too.
    pub scratch_size: u64,
    /// The bytes of region 2. Only Vela's `Dedicated_Sram` memory modes use it.
    pub fast_scratch_size: u64,
    /// The inputs, in the model's order.
    pub inputs: Vec<Port>,
    /// The outputs, in the model's order.
    pub outputs: Vec<Port>,
    /// The state that a run leaves in the scratch memory for the next.
    pub variables: Vec<Port>,
    /// Vela's estimate for one run.
    pub cycles: u64,
    /// The bytes of SRAM that Vela planned: region 2 if it is used, and otherwise region 1.
    pub sram: u64,
    /// The NPU that this is for.
    pub accelerator: Accelerator,
    /// The section of Vela's configuration that gave the speeds of the memories.
    pub system_config: String,
    /// The section of Vela's configuration that said which memory holds what.
    pub memory_mode: String,
    /// As `vela --version` printed it.
    pub vela_version: String,
    /// What the user should be told, one line each.
    pub warnings: Vec<String>,
    /// All that Vela printed.
    pub log: String,
    /// The files that decided the result: Vela and its configuration. The caller adds the model.
    pub dependencies: Vec<PathBuf>,
}

impl Compiled {
    /// The bytes of constant data. Unlike Vela's own figure, this counts the command stream.
    pub fn flash(&self) -> u64 {
        (self.command_stream.len() + self.weights.len()) as u64
    }

    fn ports(&self) -> [(&'static str, &[Port]); 3] {
        [("input", &self.inputs), ("output", &self.outputs), ("variable", &self.variables)]
    }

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

/// The cost, on one line.
impl fmt::Display for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { accelerator, cycles, sram, .. }, flash) = (self, self.flash());
        write!(f, "{accelerator}: {cycles} cycles, {sram} bytes of SRAM, {flash} bytes of flash")
    }
}

/// Brief, because the weights can run to megabytes.
impl fmt::Debug for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Compiled({self})")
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
    let vela::Run { raw, version, mut warnings, log, dependencies } =
        vela::run(&model.to_bytes()?, options)?;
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
    let compiled = Compiled {
        command_stream: raw.command_stream,
        weights: raw.weights,
        scratch_size: raw.scratch_size,
        fast_scratch_size: raw.fast_scratch_size,
        inputs,
        outputs,
        variables,
        cycles: raw.summary.cycles,
        sram: raw.summary.sram,
        accelerator: options.accelerator,
        system_config: raw.summary.system_config,
        memory_mode: raw.summary.memory_mode,
        vela_version: version,
        warnings,
        log,
        dependencies,
    };
    compiled.fit(options)
}
