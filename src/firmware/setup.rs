//! What the options come to: a board, a back end and a goal.
//!
//! Vela's flags for the board and the goal are read here. Any other asks for Vela itself.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use super::{Backend, Error, Goal, Options};
use crate::isa::{Board, BoardOptions};
use crate::npu::Own;
use crate::rewrite;
use crate::target::{Npu, Target};
use crate::vela::process::{Settings, Vela};

/// The driver cleans and invalidates each region in the Cortex-M55's cache, whose lines are this
/// long. The NPU itself needs 16 bytes.
const CACHE_LINE: u64 = 32;

const OURS: [&str; 6] = [
    "--config",
    "--system-config",
    "--memory-mode",
    "--optimise",
    "--arena-cache-size",
    "--accelerator-config",
];

pub(super) struct Setup<'o> {
    pub options: &'o Options,
    pub board: Board,
    pub goal: Goal,
    /// Of every region of memory.
    pub alignment: u64,
    /// `None` for our own back end.
    pub vela: Option<Vela>,
    /// The files that were read for this.
    pub dependencies: Vec<PathBuf>,
}

impl<'o> Setup<'o> {
    pub fn of(options: &'o Options) -> Result<Self, Error> {
        let mut wanted = BoardOptions::default();
        (wanted.board, wanted.accelerator) = (options.board.clone(), Some(options.accelerator));
        let (mut goal, mut for_vela) = (options.goal, Vec::new());
        let mut needs_vela = options.backend == Backend::Vela || options.vela.is_some();
        let mut words = options.vela_flags.iter().flat_map(split);
        while let Some(word) = words.next() {
            // Vela takes any prefix that is unambiguous.
            let given = word.to_string_lossy();
            let Some(flag) = OURS.into_iter().find(|it| given.len() > 4 && it.starts_with(&*given))
            else {
                for_vela.push(word);
                needs_vela = true;
                continue;
            };
            let value =
                words.next().ok_or_else(|| Error::Usage(format!("{flag} needs a value")))?;
            let text = value.to_string_lossy().into_owned();
            let bad = |why: &dyn std::fmt::Display| Error::Usage(format!("{flag} {text:?}: {why}"));
            match flag {
                "--config" => wanted.config_files.push(value.clone().into()),
                "--system-config" => wanted.system = Some(text),
                "--memory-mode" => wanted.mode = Some(text),
                "--optimise" => goal = text.parse().map_err(|why| bad(&why))?,
                "--arena-cache-size" => {
                    wanted.arena_cache_size = Some(text.parse().map_err(|why| bad(&why))?);
                }
                _ => {
                    wanted.accelerator = Some(text.parse().map_err(|why| bad(&why))?);
                    continue;
                }
            }
            for_vela.extend([flag.into(), value]);
        }
        let board = Board::resolve(&wanted).map_err(|cause| Error::Usage(cause.to_string()))?;
        let files = wanted.config_files.iter().filter(|file| file.is_file());
        let dependencies = files.filter_map(|file| std::path::absolute(file).ok()).collect();
        if needs_vela && options.board.is_some() {
            return Err(Error::Usage(
                "Vela knows no board by name; give it the board's --config".into(),
            ));
        }
        if options.goal == Goal::Size {
            for_vela.extend(["--optimise".into(), "Size".into()]);
        }
        let settings =
            Settings { accelerator: board.accelerator, flags: for_vela, ..options.into() };
        let vela = needs_vela.then(|| Vela::find(&settings)).transpose()?;
        let alignment =
            vela.as_ref().map_or(CACHE_LINE, |vela| vela.flags.alignment.max(CACHE_LINE));
        let dependencies = vela.as_ref().map_or(dependencies, Vela::dependencies);
        Ok(Self { options, board, goal, alignment, vela, dependencies })
    }

    /// How a part is made legal. The build itself cuts the ports, verifies and is strict.
    pub fn rewriting(&self) -> Result<rewrite::Options, Error> {
        let (Options { rewrite: given, auto, .. }, accelerator) =
            (self.options, self.board.accelerator);
        let mut options = match &self.vela {
            Some(vela) => {
                let mut options = rewrite::Options::default();
                options.check.target =
                    Target::Npu(Npu { vela: vela.version()?.0, ..Npu::new(accelerator) });
                options
            }
            None => rewrite::Options::for_backend(Arc::new(Own(accelerator))),
        };
        options.check.allow.clone_from(&given.check.allow);
        options.budget = given.budget;
        (options.emulate, options.optimize) = (given.emulate || *auto, given.optimize || *auto);
        Ok(options)
    }
}

impl From<&Options> for Settings {
    fn from(options: &Options) -> Self {
        Self {
            accelerator: options.accelerator,
            program: options.vela.clone(),
            flags: options.vela_flags.clone(),
            limits: options.vela_limits,
            keeps_files: options.keep.is_some(),
            ..Self::default()
        }
    }
}

/// `--flag=value` as two words.
fn split(word: &OsString) -> Vec<OsString> {
    match word.to_str().filter(|text| text.starts_with("--")).and_then(|text| text.split_once('='))
    {
        Some((flag, value)) => vec![flag.into(), value.into()],
        None => vec![word.clone()],
    }
}
