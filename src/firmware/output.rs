//! Puts the generated files in place.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{self, Path, PathBuf};

use tempfile::TempPath;

use super::source::{Generator, Names};
use super::{Compiled, Error, c, rust};

/// The language of the generated files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Language {
    /// `NAME.c` and `NAME.h`, and `NAME_invoke.c`, which alone needs the driver.
    #[default]
    C,
    /// `NAME.rs`, for `no_std` crates.
    Rust,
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
    /// The linker section of the weights. `.rodata.NAME_weights` by default.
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

    /// Checks the names, as [`Compiled::write`] will, for a caller that wants to know
    /// before a long compilation.
    pub fn validate(&self) -> Result<(), Error> {
        self.names()?;
        let same = |a: &Path, b: &Path| path::absolute(a).ok() == path::absolute(b).ok();
        match &self.depfile {
            Some(depfile) if self.sources().any(|(source, _)| same(&source, depfile)) => {
                Err(Error::Usage(format!("the depfile {depfile:?} is also a source")))
            }
            _ => Ok(()),
        }
    }

    fn sources(&self) -> impl Iterator<Item = (PathBuf, Generator)> {
        let generators: &[(&str, Generator)] = match self.language {
            Language::C => &[(".c", c::data), (".h", c::header), ("_invoke.c", c::invoke)],
            Language::Rust => &[(".rs", rust::module)],
        };
        let path = |suffix| self.dir.join(format!("{}{suffix}", self.name));
        generators.iter().map(move |&(suffix, generate)| (path(suffix), generate))
    }

    fn names(&self) -> Result<Names, Error> {
        Names::new(&self.name, self.command_section.as_deref(), self.weights_section.as_deref())
    }
}

impl Compiled {
    /// Writes the sources and returns their paths. They hold no path, date or host name.
    ///
    /// No file is replaced until all are complete.
    pub fn write(&self, output: &Output) -> Result<Vec<PathBuf>, Error> {
        output.validate()?;
        let names = output.names()?;
        let mut sources = Vec::new();
        let mut staged = Vec::new();
        for (path, generate) in output.sources() {
            staged.push(self.stage(&path, |out| generate(out, self, &names))?);
            sources.push(path);
        }
        if let Some(path) = &output.depfile {
            staged.push(self.stage(path, |out| depfile(out, &sources, &self.dependencies))?);
        }
        for (file, path) in staged.into_iter().zip(sources.iter().chain(&output.depfile)) {
            file.persist(path).map_err(|failed| Error::writing(path)(failed.error))?;
        }
        Ok(sources)
    }

    /// Writes a temporary file beside `path`, which only has to be renamed.
    fn stage(
        &self,
        path: &Path,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<TempPath, Error> {
        let stage = || {
            // Find out now what would stop the renaming half-way.
            if let Ok(existing) = fs::canonicalize(path) {
                if !existing.is_file() {
                    return Err(io::Error::other("it is not a regular file"));
                }
                let is_it = |input| fs::canonicalize(input).is_ok_and(|input| input == existing);
                if self.dependencies.iter().any(is_it) {
                    return Err(io::Error::other("it is an input"));
                }
            }
            let path = path::absolute(path)?;
            let folder = path.parent().unwrap_or(&path);
            fs::create_dir_all(folder)?;
            // Unlike `tempfile_in`, this gives the permissions of an ordinary new file.
            let file =
                tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
            let (file, temporary) = file.into_parts();
            let mut out = BufWriter::new(file);
            fill(&mut out)?;
            out.flush()?;
            Ok(temporary)
        };
        stage().map_err(Error::writing(path))
    }
}

fn depfile(out: &mut dyn Write, targets: &[PathBuf], dependencies: &[PathBuf]) -> io::Result<()> {
    let escaped =
        |paths: &[PathBuf]| paths.iter().map(|path| for_make(path)).collect::<io::Result<Vec<_>>>();
    let dependencies = escaped(dependencies)?;
    writeln!(out, "{}: {}", escaped(targets)?.join(" "), dependencies.join(" "))?;
    // Without these, Make would stop for good once a dependency is moved or removed.
    dependencies.iter().try_for_each(|path| writeln!(out, "{path}:"))
}

fn for_make(path: &Path) -> io::Result<String> {
    let text = path.to_str().filter(|text| !text.contains(char::is_control));
    let text =
        text.ok_or_else(|| io::Error::other(format!("Make cannot spell the path {path:?}")))?;
    Ok(text.replace(' ', "\\ ").replace('#', "\\#").replace('$', "$$"))
}
