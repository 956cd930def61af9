//! What `inspect`, `run`, `verify` and `profile` share for a `_vela.tflite` or a `NAME.bin`.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::{Value, json};
use tosa_u55::binary::{Binary, Call, Form};
use tosa_u55::firmware::Port;
use tosa_u55::isa::{Accelerator, Board, BoardOptions};

use crate::cli::io::Input;
use crate::cli::rewrite::size;
use crate::cli::{Failure, npy, output, render};

const BOARD: &str = "Board";

/// Where a compiled file is meant to run.
#[derive(clap::Args)]
pub(in crate::cli) struct BoardArgs {
    /// Say why a compiled file would fail on this board; a wrong name lists them
    #[arg(long, help_heading = BOARD, value_name = "NAME")]
    board: Option<String>,

    /// The same for this NPU
    #[arg(long, alias = "accelerator-config", help_heading = BOARD, value_name = "NPU")]
    accelerator: Option<Accelerator>,

    /// Read systems and memory modes from this file, in the format of Vela's vela.ini
    #[arg(long, help_heading = BOARD, value_name = "FILE")]
    config: Vec<PathBuf>,

    /// The board's clock and memories
    #[arg(long, help_heading = BOARD, value_name = "NAME")]
    system_config: Option<String>,

    /// Which of them holds what
    #[arg(long, help_heading = BOARD, value_name = "NAME")]
    memory_mode: Option<String>,

    /// The board's SRAM: for the fast scratch if the mode has one, and else for the arena
    #[arg(long, alias = "arena-cache-size", help_heading = BOARD, value_name = "SIZE")]
    #[arg(value_parser = size)]
    max_sram: Option<u64>,
}

impl BoardArgs {
    /// Nothing, unless a flag describes a board.
    pub(in crate::cli) fn misfits(&self, binary: Option<&Binary>) -> Result<Vec<String>, Failure> {
        let named = [&self.board, &self.system_config, &self.memory_mode];
        let is_named = named.iter().any(|name| name.is_some()) || !self.config.is_empty();
        if !is_named && self.accelerator.is_none() && self.max_sram.is_none() {
            return Ok(Vec::new());
        }
        let binary = binary.ok_or("the flags of a board go with a _vela.tflite or a NAME.bin")?;
        let mut wanted = BoardOptions::default();
        wanted.accelerator =
            self.accelerator.or(binary.accelerator().filter(|_| named[0].is_none()));
        [wanted.board, wanted.system, wanted.mode] = named.map(Option::clone);
        (wanted.config_files, wanted.arena_cache_size) = (self.config.clone(), self.max_sram);
        Ok(binary.misfits(&Board::resolve(&wanted)?))
    }
}

/// `None` for a file of another kind.
pub(in crate::cli) fn open(input: &Input) -> Result<Option<Binary>, Failure> {
    Binary::open(input.source.bytes()).map_err(|error| format!("{}: {error}", input.label).into())
}

pub(in crate::cli) fn ports(ports: &[Port]) -> Vec<npy::Port> {
    let port = |(position, port): (usize, &Port)| npy::Port {
        name: Some(port.name.clone()),
        position,
        dtype: port.dtype,
        shape: port.dims(),
        unsigned: port.unsigned,
        quantization: port.quantization.map(|it| (it.scale, it.zero_point)),
    };
    ports.iter().enumerate().map(port).collect()
}

/// A title, with its lines beside it.
pub(in crate::cli) fn section((title, lines): (&str, Vec<String>)) -> String {
    match lines.is_empty() {
        true => format!("{title:11}none\n"),
        false => format!("{title:11}{}\n", lines.join("\n           ")),
    }
}

fn total(binary: &Binary, bytes: fn(&Call) -> u64) -> u64 {
    binary.calls.iter().map(bytes).sum()
}

fn on_cpu(binary: &Binary) -> Vec<String> {
    let others = binary.operators.iter().filter(|(name, _)| name != "ethos-u");
    others.map(|(name, count)| format!("{count} {name}")).collect()
}

/// With `lists`, the operations of each call follow.
pub(in crate::cli) fn text(file: &str, binary: &Binary, lists: bool) -> String {
    let described = |all: &[Port]| {
        let line = |(shown, port): (npy::Port, &Port)| match port.quantization {
            Some(it) => format!("{shown}, scale {}, zero point {}", it.scale, it.zero_point),
            None => shown.to_string(),
        };
        ports(all).into_iter().zip(all).map(line).collect()
    };
    let bytes = |count: u64| vec![format!("{count} bytes")];
    let sections = [
        ("file", vec![file.into()]),
        ("npu", binary.accelerator().iter().map(ToString::to_string).collect()),
        (if binary.form == Form::Tflite { "arena" } else { "scratch" }, bytes(binary.arena)),
        ("fast", bytes(binary.fast_scratch)),
        ("commands", bytes(total(binary, |call| call.command_bytes))),
        ("weights", bytes(total(binary, |call| call.sizes[0]))),
        ("inputs", described(binary.inputs())),
        ("outputs", described(binary.outputs())),
        ("calls", vec![binary.calls.len().to_string()]),
        ("on the CPU", on_cpu(binary)),
        ("violations", binary.violations()),
    ];
    let mut text = sections.map(section).concat();
    for (number, call) in binary.calls.iter().enumerate().filter(|_| lists) {
        text += &format!("\ncall {number}\n");
        let operations = call.stream.operations().iter().enumerate();
        text.extend(operations.map(|(index, operation)| format!("{index:5}  {operation}\n")));
    }
    text
}

pub(in crate::cli) fn json(file: &Path, binary: &Binary) -> Value {
    let operators = binary.operators.iter().map(|(name, count)| (name.clone(), json!(count)));
    json!({
        "version": render::JSON_VERSION,
        "file": file.to_string_lossy(),
        "form": if binary.form == Form::Tflite { "tflite" } else { "image" },
        "accelerator": binary.accelerator().map(|accelerator| accelerator.to_string()),
        "arena_bytes": binary.arena,
        "fast_scratch_bytes": binary.fast_scratch,
        "command_bytes": total(binary, |call| call.command_bytes),
        "weight_bytes": total(binary, |call| call.sizes[0]),
        "inputs": binary.inputs().iter().map(output::port).collect::<Value>(),
        "outputs": binary.outputs().iter().map(output::port).collect::<Value>(),
        "calls": binary.calls.len(),
        "operators": Value::Object(operators.collect()),
        "violations": binary.violations(),
    })
}

fn cycles(binary: &Binary, board: &Board) -> Vec<u64> {
    binary.time(board).iter().map(|timing| timing.cycles).collect()
}

pub(in crate::cli) fn profile_text(binary: &Binary, board: &Board) -> String {
    let calls = cycles(binary, board);
    let total: u64 = calls.iter().sum();
    let time = board.milliseconds(total).map(|time| format!(", {time:.3} ms")).unwrap_or_default();
    let share = |(cause, cycles)| {
        format!("{cycles:>10} {:5.1}%  {cause}", 100.0 * cycles as f64 / total.max(1) as f64)
    };
    let fast =
        (binary.fast_scratch > 0).then(|| format!("{} of fast scratch", binary.fast_scratch));
    let sections = [
        ("target", vec![format!("{}, {}, {}", board.accelerator, board.system, board.mode)]),
        ("cycles", vec![format!("{total}{time} on the NPU (an estimate)")]),
        ("by cause", binary.causes(board).into_iter().map(share).collect()),
        ("by call", vec![calls.iter().join(", ")]),
        (
            "memory",
            [format!("{} bytes of tensors", binary.arena)].into_iter().chain(fast).collect(),
        ),
        ("left out", on_cpu(binary)),
    ];
    sections.map(section).concat()
}

pub(in crate::cli) fn profile_json(binary: &Binary, board: &Board) -> Value {
    let calls = cycles(binary, board);
    let cause = |(cause, cycles)| json!({"cause": format!("{cause}"), "cycles": cycles});
    json!({
        "version": render::JSON_VERSION,
        "accelerator": board.accelerator.to_string(),
        "system_config": board.system,
        "memory_mode": board.mode,
        "npu_cycles": calls.iter().sum::<u64>(),
        "milliseconds": board.milliseconds(calls.iter().sum()),
        "causes": binary.causes(board).into_iter().map(cause).collect::<Value>(),
        "calls": calls,
        "arena_bytes": binary.arena,
        "fast_scratch_bytes": binary.fast_scratch,
    })
}
