//! The printed C and Rust against the interpreter, under the sanitizers.

use std::fs;
use std::io::Write;
use std::process::Command;

use byteorder::{LittleEndian, ReadBytesExt};
use itertools::Itertools;
use tempfile::TempDir;

use super::trial::{Outcome, Trial};
use super::{assert_none, graphs, trials};
use crate::cpu::{Failure, Kernel, Library};

pub(super) const WARNINGS: &str = "-std=c99 -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wdouble-promotion -Wcast-qual -Werror";

/// What `driver.c` reports of a trial.
pub(super) struct Played {
    pub outcome: Outcome,
    pub instructions: u32,
    pub stack_bytes: u32,
}

/// A folder with the kernels of some trials in both languages, the drivers and the trials.
pub(super) struct Workshop<'t> {
    folder: TempDir,
    trials: &'t [Trial<'t>],
}

impl<'t> Workshop<'t> {
    pub(super) fn new(trials: &'t [Trial<'t>]) -> Self {
        let kernels: Vec<_> = trials.iter().map(|trial| &trial.graph.kernel).unique().collect();
        let mut script = Vec::new();
        for trial in trials {
            let (kernel, operands) = (&trial.graph.kernel, trial.operands.len());
            let number = kernels.iter().position(|&known| known == kernel).unwrap();
            let replaced = kernel.in_place().filter(|_| trial.in_place).unwrap_or(usize::MAX);
            let head =
                [number, operands, trial.result_sizes().count(), replaced].map(|word| word as u32);
            let words = head.into_iter().chain(kernel.sizes().map(|size| size as u32));
            script.extend(words.flat_map(u32::to_le_bytes).chain(trial.operands.concat()));
        }
        let folder = tempfile::tempdir().unwrap();
        let (c, rust) = sources(&kernels).unwrap();
        for (name, bytes) in [
            ("trials", &script[..]),
            ("kernels.c", &c),
            ("kernels.rs", &rust),
            ("driver.c", include_bytes!("driver.c")),
            ("driver.rs", include_bytes!("driver.rs.in")),
        ] {
            fs::write(folder.path().join(name), bytes).unwrap();
        }
        Self { folder, trials }
    }

    /// Gives what the command printed. A failure keeps the folder.
    pub(super) fn shell(&mut self, command: &str) -> String {
        let output =
            Command::new("sh").args(["-c", command]).current_dir(&self.folder).output().unwrap();
        self.folder.disable_cleanup(!output.status.success());
        let errors = String::from_utf8_lossy(&output.stderr).lines().take(60).join("\n");
        assert!(output.status.success(), "{command}\nin {:?}\n{errors}", self.folder.path());
        String::from_utf8_lossy(&output.stdout).into()
    }

    /// Runs a driver, and holds its outcomes to the trials.
    pub(super) fn play(&mut self, command: &str) -> Vec<Played> {
        self.shell(command);
        let file = fs::read(self.folder.path().join("outcomes")).unwrap();
        let mut rest = &file[..];
        let played = self.trials.iter().map(|trial| {
            let [succeeded, instructions, stack_bytes] =
                [(); 3].map(|()| rest.read_u32::<LittleEndian>().unwrap());
            let results =
                trial.result_sizes().map(|size| rest.split_off(..size).unwrap().to_vec()).collect();
            let outcome = if succeeded == 1 { Ok(results) } else { Err(Failure::Index) };
            Played { outcome, instructions, stack_bytes }
        });
        let played: Vec<_> = played.collect();
        assert_none(
            self.trials.iter().zip(&played).filter_map(|(trial, run)| trial.fault_in(&run.outcome)),
        );
        played
    }
}

/// The library with a function `dispatch`, in C and in Rust.
fn sources(kernels: &[&Kernel]) -> std::io::Result<(Vec<u8>, Vec<u8>)> {
    let library = Library::new(kernels.iter().copied());
    let (mut c, mut rust) = (Vec::new(), b"#![no_std]\n".to_vec());
    library.write_c(&mut c)?;
    library.write_rust(&mut rust)?;
    writeln!(c, "__attribute__((noinline)) static bool dispatch(int32_t kernel, void **t) {{")?;
    writeln!(c, "switch (kernel) {{")?;
    writeln!(rust, "pub unsafe fn dispatch(kernel: i32, t: &[*mut u8]) -> bool {{")?;
    writeln!(rust, "unsafe {{ match kernel {{")?;
    for (number, kernel) in kernels.iter().enumerate() {
        let pointers: Vec<_> =
            (0..kernel.sizes().count()).map(|index| format!("t[{index}]")).collect();
        let (in_c, in_rust) =
            (library.call_c(kernel, &pointers), library.call_rust(kernel, &pointers));
        if kernel.can_fail() {
            writeln!(c, "case {number}: return {in_c};")?;
            writeln!(rust, "{number} => return {in_rust},")?;
        } else {
            writeln!(c, "case {number}: {in_c}; break;")?;
            writeln!(rust, "{number} => {in_rust},")?;
        }
    }
    writeln!(c, "}}\nreturn true;\n}}")?;
    writeln!(rust, "_ => {{}} }} }}\ntrue\n}}")?;
    Ok((c, rust))
}

#[test]
#[ignore = "needs gcc with its sanitizers"]
fn the_c_agrees_with_the_interpreter() {
    let graphs = graphs::small();
    let trials = trials(&graphs);
    let mut workshop = Workshop::new(&trials);
    let sanitizers = "-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all";
    workshop.shell("g++ -Wall -Wextra -Wno-unused-function -Werror -fsyntax-only -x c++ kernels.c");
    workshop.shell(&format!("gcc {WARNINGS} {sanitizers} driver.c -o driver -lm"));
    workshop.play("./driver");
}

#[test]
#[ignore = "needs rustc with its address sanitizer"]
fn the_rust_agrees_with_the_interpreter() {
    let graphs = graphs::small();
    let trials = trials(&graphs);
    let mut workshop = Workshop::new(&trials);
    // Unoptimised, it also checks overflow, alignment and overlap.
    let rustc = "RUSTC_BOOTSTRAP=1 rustc --edition 2024 -D warnings -Z sanitizer=address";
    workshop.shell(&format!("{rustc} --crate-type lib kernels.rs"));
    workshop.shell(&format!("{rustc} --extern kernels=libkernels.rlib driver.rs"));
    workshop.play("./driver");
}
