//! Files and standard streams, where `-` names the stream.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use tosa_u55::files::{Outputs, write_atomically};
use tosa_u55::{Model, Source};

use super::Failure;

pub(super) fn is_stream(path: &Path) -> bool {
    path == Path::new("-")
}

/// A path as messages show it, with control characters escaped.
pub(super) fn label(path: &Path) -> String {
    if is_stream(path) {
        return "<stdin>".into();
    }
    let escape = |c: char| if c.is_control() { c.escape_debug().to_string() } else { c.into() };
    path.to_string_lossy().chars().map(escape).collect()
}

/// An opened model file.
pub(super) struct Input {
    pub label: String,
    pub source: Source,
}

impl Input {
    pub(super) fn open(path: &Path) -> Result<Self, Failure> {
        let source = if is_stream(path) {
            Source::read(io::stdin().lock())
                .map_err(|error| format!("cannot read standard input: {error}"))?
        } else {
            Source::open(path)?
        };
        tracing::info!(?path, bytes = source.bytes().len(), "opened");
        Ok(Self { label: label(path), source })
    }
}

/// A reader that has gone away, as `head` does, is no failure.
fn finish_stream(result: io::Result<()>) -> Result<(), Failure> {
    match result {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write the output: {error}").into())
        }
        _ => Ok(()),
    }
}

/// Prints to standard output. Colours are dropped unless it is a terminal that wants them.
pub(super) fn print(text: &str) -> Result<(), Failure> {
    let mut out = anstream::stdout().lock();
    finish_stream(out.write_all(text.as_bytes()).and_then(|()| out.flush()))
}

/// As [`print`], to standard error.
pub(super) fn eprint(text: &str) -> Result<(), Failure> {
    finish_stream(anstream::stderr().lock().write_all(text.as_bytes()))
}

/// Writes a file atomically, or standard output for `-`.
pub(super) fn write(path: &Path, bytes: &[u8]) -> Result<(), Failure> {
    write_with(path, |out| out.write_all(bytes))
}

fn write_with(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Failure> {
    if is_stream(path) {
        let mut out = BufWriter::new(io::stdout().lock());
        return finish_stream(fill(&mut out).and_then(|()| out.flush()));
    }
    Ok(write_atomically(path, fill)?)
}

/// The files that a command writes, of which one may be `-`. Make it before the work.
pub(super) struct Writing {
    files: Outputs,
    standard_output: Vec<u8>,
}

impl Writing {
    /// Fails if an output is another, or one of `inputs`.
    pub(super) fn plan<'p>(
        inputs: impl IntoIterator<Item = &'p Path>,
        outputs: impl IntoIterator<Item = &'p Path>,
    ) -> Result<Self, Failure> {
        let mut files = Outputs::new();
        for input in inputs.into_iter().filter(|path| !is_stream(path)) {
            files.protect(input);
        }
        let (streams, paths): (Vec<_>, Vec<_>) =
            outputs.into_iter().partition(|path| is_stream(path));
        if streams.len() > 1 {
            return Err("only one output can go to `-`".into());
        }
        files.check(paths)?;
        Ok(Self { files, standard_output: Vec::new() })
    }

    pub(super) fn add(&mut self, path: &Path, bytes: &[u8]) -> Result<(), Failure> {
        if is_stream(path) {
            self.standard_output.extend(bytes);
            return Ok(());
        }
        Ok(self.files.add(path, |out| out.write_all(bytes))?)
    }

    /// Puts all the files in place, or none.
    pub(super) fn finish(self) -> Result<(), Failure> {
        write(Path::new("-"), &self.standard_output)?;
        Ok(self.files.commit()?)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Form {
    /// The .tosa flatbuffer that Vela reads
    Tosa,
    /// The text form, one operator a line
    Text,
}

/// Where a model goes, and in which form.
#[derive(clap::Args)]
pub(super) struct Destination {
    /// The file to write, which may be FILE itself
    #[arg(short, long, value_name = "OUT")]
    pub output: PathBuf,

    /// The form to write, where OUT's extension (.tosa or .tir) does not say
    #[arg(long, value_name = "FORM", ignore_case = true)]
    to: Option<Form>,
}

impl Destination {
    /// Takes any file that it replaces for the input.
    pub(super) fn write(&self, model: &Model<'_>, otherwise: Form) -> Result<(), Failure> {
        self.write_over(&self.output, model, otherwise)
    }

    /// Writes what was made of the file `input`, which the output may be.
    pub(super) fn write_over(
        &self,
        input: &Path,
        model: &Model<'_>,
        otherwise: Form,
    ) -> Result<(), Failure> {
        let path = &self.output;
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let holds_tflite = path.is_file() && Source::open(path).is_ok_and(|old| old.is_tflite());
        if extension == "tflite" || holds_tflite {
            let path = label(path);
            return Err(format!(
                "{path} is for TFLite, and this writes TOSA: name OUT .tosa or .tir"
            )
            .into());
        }
        let by_extension = match extension.to_str() {
            Some("tosa") => Form::Tosa,
            Some("tir") => Form::Text,
            _ => otherwise,
        };
        let mut files = Outputs::new();
        files.may_replace(input);
        match (self.to.unwrap_or(by_extension), is_stream(path)) {
            (Form::Text, true) => {
                let text = model.display_text()?;
                write_with(path, |out| write!(out, "{text}"))?;
            }
            (Form::Text, false) => {
                let text = model.display_text()?;
                files.add(path, |out| write!(out, "{text}"))?;
            }
            (Form::Tosa, true) if io::stdout().is_terminal() => {
                return Err("a .tosa file is binary: redirect it, or give `--to text`".into());
            }
            (Form::Tosa, true) => write(path, &model.to_bytes()?)?,
            (Form::Tosa, false) => model.add_to(&mut files, path)?,
        }
        files.commit()?;
        tracing::info!(?path, "wrote");
        Ok(())
    }
}
