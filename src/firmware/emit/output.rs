//! Puts the generated files in place.

use std::io::{self, Write};
use std::path::PathBuf;

use itertools::Itertools;

use super::names::Names;
use super::source::{Generator, ports};
use super::{c, image, rust, state, steps, supplied};
use crate::files::{self, Outputs};
use crate::firmware::{Compiled, Error};
use crate::program::Port;

/// The driver takes a size as an `int`, and an image keeps a flag beside each offset.
const MAX_REGION_BYTES: u64 = i32::MAX as u64;

/// As in TOSA's level 8K.
const MAX_RANK: usize = 6;

/// The language of the generated files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Language {
    /// `NAME.c` and `NAME.h`, and `NAME_invoke.c`, which alone needs the driver.
    #[default]
    C,
    /// `NAME.rs`, for `no_std` crates.
    Rust,
    /// `NAME.bin`, for updates in the field, with its loader `NAME_image.c` and `NAME_image.h`.
    Image,
    /// `NAME_vela.tflite`, of a build with [`Options::tflite`](crate::firmware::Options::tflite).
    Tflite,
}

/// Where and how [`Compiled::write`] writes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// The folder, which is created if it is missing.
    pub dir: PathBuf,
    /// The stem of the files and the prefix of the C symbols. `model` by default.
    pub name: String,
    /// C by default.
    pub language: Language,
    /// The linker section of the command stream. `.rodata.NAME_command_stream` by default.
    pub command_section: Option<String>,
    /// The linker section of the weights. `.rodata.NAME_weights` by default, or
    /// `.sram.NAME_weights` where the memory mode has them in SRAM.
    pub weights_section: Option<String>,
    /// A file in which to tell Make or Ninja of [`Compiled::dependencies`].
    pub depfile: Option<PathBuf>,
}

impl Output {
    /// The defaults, written to `dir`.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self {
            dir: dir.into(),
            name: "model".into(),
            language: Language::default(),
            command_section: None,
            weights_section: None,
            depfile: None,
        }
    }

    /// Checks the names and paths, as [`Compiled::write`] will, for a caller that wants to know
    /// before a long compilation.
    pub fn validate(&self) -> Result<(), Error> {
        self.validate_against(&[])
    }

    /// The same, given those of [`Compiled::dependencies`] that are known already.
    pub fn validate_against(&self, inputs: &[PathBuf]) -> Result<(), Error> {
        self.names(false)?;
        self.plan(inputs)?;
        // A later dependency may yet make one with `=` possible.
        self.depfile_text(&[inputs, &["vela".into()]].concat()).map(drop)
    }

    /// The name of a `.tflite` file is no symbol, so it need only be that of a file.
    pub(super) fn names(&self, weights_are_in_sram: bool) -> Result<Names, Error> {
        match self.language {
            Language::Tflite if self.name.contains(std::path::is_separator) => {
                Err(Error::Usage(format!("the name {:?} must not be a path", self.name)))
            }
            Language::Tflite => Names::new("model", [&None; 2], weights_are_in_sram),
            _ => Names::new(
                &self.name,
                [&self.command_section, &self.weights_section],
                weights_are_in_sram,
            ),
        }
    }

    fn plan(&self, inputs: &[PathBuf]) -> Result<Outputs, Error> {
        let mut outputs = Outputs::new();
        for input in inputs {
            outputs.protect(input);
        }
        outputs.create_folders().check(self.paths().iter().chain(&self.depfile))?;
        Ok(outputs)
    }

    fn depfile_text(&self, inputs: &[PathBuf]) -> Result<Option<(&PathBuf, String)>, Error> {
        let Some(path) = &self.depfile else { return Ok(None) };
        Ok(Some((path, files::depfile(&self.paths(), inputs).map_err(Error::writing(path))?)))
    }

    fn generators(&self) -> &'static [(&'static str, Generator)] {
        match self.language {
            Language::C => &[(".c", c::data), (".h", c::header), ("_invoke.c", c::invoke)],
            Language::Rust => &[(".rs", rust::module)],
            Language::Image => {
                &[(".bin", image::image), ("_image.c", image::loader), ("_image.h", image::header)]
            }
            Language::Tflite => &[("_vela.tflite", |out, model, _| {
                model.tflite.iter().try_for_each(|file| out.write_all(&file.bytes))
            })],
        }
    }

    fn paths(&self) -> Vec<PathBuf> {
        let path = |suffix| self.dir.join(format!("{}{suffix}", self.name));
        self.generators().iter().map(|&(suffix, _)| path(suffix)).collect()
    }
}

/// Takes the CRC-32 of what is written.
#[derive(Default)]
struct Checksum(crc32fast::Hasher);

impl Write for Checksum {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Compiled {
    /// Writes the sources and returns their paths. They hold no path, date or host name.
    ///
    /// All the files are replaced, or none.
    pub fn write(&self, output: &Output) -> Result<Vec<PathBuf>, Error> {
        self.require_printable(output.language)?;
        let (names, paths) = (self.names(output)?, output.paths());
        let mut files = output.plan(&self.dependencies)?;
        if let Some((path, text)) = output.depfile_text(&self.dependencies)? {
            files.add(path, |out| out.write_all(text.as_bytes()))?;
        }
        // The header comes last. So if the process is killed between two renames, a new source
        // meets an old header, which it refuses.
        let is_header = |(_, (suffix, _)): &(_, &(&str, _))| suffix.ends_with(".h");
        for (path, (_, generate)) in paths.iter().zip(output.generators()).sorted_by_key(is_header)
        {
            files.add(path, |out| generate(out, self, &names))?;
        }
        files.commit()?;
        Ok(paths)
    }

    pub(in crate::firmware) fn has_weights_in_sram(&self) -> bool {
        let mut in_sram = self.memories.iter().take(1).flat_map(|sram| &sram.contents);
        in_sram.any(|&(what, _)| what == "weights")
    }

    fn names(&self, output: &Output) -> Result<Names, Error> {
        let names = output.names(self.has_weights_in_sram())?;
        let mut checksum = Checksum::default();
        for (_, generate) in output.generators() {
            generate(&mut checksum, self, &names).map_err(Error::writing(&output.dir))?;
        }
        // To the preprocessor, a header without the macro has 0.
        Ok(Names { build_id: checksum.0.finalize().max(1), ..names })
    }

    /// A bound on the stack that a run takes on a Cortex-M, without the driver's and libm's.
    pub fn stack(&self) -> u64 {
        steps::stack_bytes(&self.program)
    }

    /// Whether the generated C has to be linked with the maths library.
    pub fn needs_libm(&self) -> bool {
        steps::library(&self.program).needs_libm()
    }

    fn require_printable(&self, language: Language) -> Result<(), Error> {
        if self.tflite.is_some() != (language == Language::Tflite) {
            return Err(Error::Usage(
                "`Options::tflite` and `Language::Tflite` go together".into(),
            ));
        } else if self.tflite.is_some() {
            return Ok(());
        }
        let program = &self.program;
        let constants = (program.commands.len() + program.weights.len()) as u64;
        if constants.max(program.scratch_size) > MAX_REGION_BYTES {
            return Err(Error::Unfit("the model needs more than 2 GiB of one memory".into()));
        }
        let ports = ports(program).into_iter().flat_map(|(_, ports)| ports);
        let covers_mark = |port: &Port| port.size > 0 && port.offset < state::MARK_BYTES;
        if !program.variables.is_empty() && ports.clone().any(covers_mark) {
            return Err(Error::Unfit("the plan leaves no room for the mark of the state".into()));
        }
        let calls = supplied::calls(self);
        if let (Language::Image, Some(call)) = (language, calls.first()) {
            let name = &call.operator.name;
            return Err(Error::Unfit(format!(
                "an image cannot call the firmware's own code for {name:?}; C and Rust can"
            )));
        }
        let tensors = calls.iter().flat_map(|call| &call.tensors).map(|(tensor, _)| tensor);
        match ports.chain(tensors).find(|port| port.shape.len() > MAX_RANK) {
            Some(port) => {
                Err(Error::Unfit(format!("the port {:?} has more than {MAX_RANK} axes", port.name)))
            }
            None => Ok(()),
        }
    }
}
