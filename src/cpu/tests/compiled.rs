//! The printed C and Rust against the interpreter, under the sanitizers.

use std::fs;
use std::io::Write;
use std::process::Command;

use byteorder::{LittleEndian, ReadBytesExt};
use fastrand::Rng;
use itertools::Itertools;
use tempfile::TempDir;

use super::graphs::Graph;
use super::trial::{Outcome, Spread, Trial};
use super::{assert_none, graphs, quantize, trials};
use crate::cpu::{Failure, Kernel, Library, cost};

pub(super) const WARNINGS: &str = "-std=c99 -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wdouble-promotion -Wcast-qual -Werror";

pub(super) const TO_M55: &str = "arm-none-eabi-gcc -mcpu=cortex-m55 -mfloat-abi=hard -O2 \
    --specs=rdimon.specs -Wl,--section-start=.vectors=0 driver.c -o driver -lm";
pub(super) const ON_M55: &str = "qemu-system-arm -M mps3-an547 -display none -serial none \
    -monitor none -nic none -semihosting -icount shift=5 -kernel driver";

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
        let number = |trial: &Trial<'_>| kernels.iter().position(|&it| *it == trial.graph.kernel);
        let workshop = Self::numbered(trials, trials.iter().filter_map(number).collect());
        let (c, rust) = sources(&kernels).unwrap();
        workshop.write("kernels.c", c);
        workshop.write("kernels.rs", rust);
        workshop
    }

    /// Without the kernels, of which each trial is to call the one with its number.
    pub(super) fn numbered(trials: &'t [Trial<'t>], numbers: Vec<usize>) -> Self {
        let mut script = Vec::new();
        for (trial, number) in trials.iter().zip(numbers) {
            let (kernel, operands) = (&trial.graph.kernel, trial.operands.len());
            let replaced = kernel.in_place().filter(|_| trial.in_place).unwrap_or(usize::MAX);
            let head =
                [number, operands, trial.result_sizes().count(), replaced].map(|word| word as u32);
            let words = head.into_iter().chain(kernel.sizes().map(|size| size as u32));
            script.extend(words.flat_map(u32::to_le_bytes).chain(trial.operands.concat()));
        }
        let workshop = Self { folder: tempfile::tempdir().unwrap(), trials };
        workshop.write("trials", script);
        workshop.write("driver.c", include_bytes!("driver.c"));
        workshop.write("driver.rs", include_bytes!("driver.rs.in"));
        workshop
    }

    pub(super) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.folder.path().join(name), bytes).unwrap();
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

    /// Runs a driver.
    pub(super) fn run(&mut self, command: &str) -> Vec<Played> {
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
        played.collect()
    }

    /// Runs a driver, and holds its outcomes to the trials.
    pub(super) fn play(&mut self, command: &str) -> Vec<Played> {
        let played = self.run(command);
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

/// Floats among which Helium's own maximum is wrong, or the order of a search matters.
fn hard_searches(graphs: &[Graph]) -> Vec<Trial<'_>> {
    const LISTS: [&[f64]; 6] = [
        &[-0.0, 0.0, -1.0],
        &[-0.0, 0.0, 1.0],
        &[1e-40, 2e-40, -1e-40, -2e-40],
        &[f64::INFINITY, f64::NEG_INFINITY, 1.0],
        &[f64::NEG_INFINITY],
        &[f64::NAN],
    ];
    let searches = graphs.iter().filter(|graph| {
        cost::vector_loops(&graph.kernel.routine).iter().any(|plan| plan.search.is_some())
    });
    let mut rng = Rng::with_seed(1);
    let cases = searches.cartesian_product(LISTS);
    let trials = cases.map(|(graph, list)| Trial::new(graph, Spread::Among(list), &mut rng));
    Some(trials.collect_vec()).filter(|trials| !trials.is_empty()).expect("no search has lanes")
}

#[test]
#[ignore = "needs arm-none-eabi-gcc and qemu-system-arm"]
fn helium_and_plain_c_agree_with_the_interpreter_and_each_other() {
    // With 22 channels, every width of vector leaves some over.
    let (mut graphs, steps) = (graphs::all(22), quantize::graphs());
    graphs.retain(|graph| !cost::vector_loops(&graph.kernel.routine).is_empty());
    let mut trials = trials(&graphs);
    trials.extend(hard_searches(&graphs));
    trials.extend(steps.iter().map(quantize::next_to_every_tie));
    let mut workshop = Workshop::new(&trials);
    // The plain loops are in both builds, so the second is not optimized.
    let [helium, plain] = ["", "-O0 -DTOSA_U55_HELIUM=0"].map(|flags| {
        workshop.shell(&format!("{TO_M55} {WARNINGS} {flags}"));
        workshop.play(ON_M55)
    });
    assert_none(trials.iter().zip(helium.iter().zip(&plain)).filter_map(
        |(trial, (one, other))| {
            let [one, other] = [one, other].map(|run| trial.with_one_nan(&run.outcome));
            (one != other).then(|| format!("{}: {one:?}, not {other:?}", trial.graph.text))
        },
    ));
    for (trial, run) in trials.iter().zip(&helium).rev().take(steps.len()) {
        let elements = trial.operands[0].len() as u32 / 4;
        assert!(run.instructions <= 4 * elements, "{} for {elements}", run.instructions);
    }
}
