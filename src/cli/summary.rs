//! What `compile` tells a person: the result first, and then its details.

use std::path::PathBuf;

use itertools::Itertools;
use tosa_u55::firmware::{Compiled, Memory, TfliteFile};
use tosa_u55::rewrite::Change;

use super::io;
use super::render::counted;

/// More would bury the summary. The JSON has them all.
const MAX_LISTED_OPERATORS: usize = 8;

/// A heading and its text.
type Line = (&'static str, String);

pub(super) fn text(model: &Compiled, files: &[PathBuf]) -> String {
    let state = if model.verified.is_some() { "verified" } else { "unverified" };
    let time = match model.milliseconds {
        Some(time @ ..1.0) => format!("{:.1} µs", 1e3 * time),
        Some(time) => format!("{time:.2} ms"),
        None => format!("{} cycles", model.cycles),
    };
    let [sram, flash] = [model.sram, model.flash()].map(|bytes| match bytes {
        ..1024 => format!("{bytes} bytes"),
        _ => format!("{:.1} KiB", bytes as f64 / 1024.0),
    });
    let npu = model.accelerator();
    let result = format!(
        "{state} firmware for the {npu}: about {time} a run, {sram} of SRAM, {flash} of flash"
    );
    let mut lines =
        vec![("built", result), ("wrote", files.iter().map(|it| io::label(it)).join(", "))];
    lines.extend(costs(model));
    lines.extend(placement(model));
    if let Some(TfliteFile { arena, operators, .. }) = &model.tflite {
        let besides = "TFLite Micro adds its own records and any resource variables";
        lines.push(("arena", format!("{arena} bytes of tensors; {besides}")));
        lines.push(("needs", format!("{} in the resolver", operators.join(", "))));
    }
    let skipped = "not verified, by --no-verify: its results were not compared with the model's";
    lines.push(("check", model.verified.as_deref().unwrap_or(skipped).into()));
    lines.extend(changes(model));
    lines.extend(model.notes.iter().map(|note| ("note", note.clone())));
    lines.iter().map(|(head, text)| format!("{head:7} {text}\n")).collect()
}

fn costs(model: &Compiled) -> Vec<Line> {
    let Compiled { cycles, npu_cycles, cpu_cycles, .. } = model;
    let target = [&model.accelerator().to_string(), &model.system_config, &model.memory_mode];
    let mut lines = vec![("target", target.iter().filter(|part| !part.is_empty()).join(", "))];
    let time = model.milliseconds.map(|time| format!(", {time:.3} ms")).unwrap_or_default();
    let split = format!(": {npu_cycles} on the NPU, {cpu_cycles} on the CPU");
    let split = if *cpu_cycles == 0 { "" } else { &split };
    lines.push(("cycles", format!("{cycles}{time} (an estimate){split}")));
    for Memory { name, bytes, contents, .. } in &model.memories {
        let contents = contents.iter().filter(|(_, bytes)| *bytes > 0);
        let split = contents.map(|(what, bytes)| format!("{bytes} of {what}")).join(", ");
        let colon = if split.is_empty() { "" } else { ": " };
        lines.push((name, format!("{bytes} bytes{colon}{split}")));
    }
    lines
}

/// Nothing, if the NPU does it all.
fn placement(model: &Compiled) -> Vec<Line> {
    let (work, mut lines) = (model.cpu_work(), Vec::new());
    if work.is_empty() {
        return lines;
    }
    let libm = if model.needs_libm() { " and the maths library" } else { "" };
    let stack = format!("{} bytes at most, besides the driver{libm}", model.stack());
    lines.extend(model.tflite.is_none().then_some(("stack", stack)));
    for (reason, kinds) in work {
        let more = if kinds.len() > MAX_LISTED_OPERATORS { " and more" } else { "" };
        let kinds = kinds.iter().take(MAX_LISTED_OPERATORS);
        let listed = kinds.map(|(kind, count)| format!("{count} {kind}")).join(", ");
        lines.push(("CPU", format!("{listed}{more}: {reason}")));
    }
    lines.push(match model.placement.npu_parts {
        0 => ("NPU", "idle: the CPU does all the work".into()),
        parts => ("NPU", format!("the rest, in {}", counted(parts, "part"))),
    });
    lines
}

/// Those that cost much and everything about ports. The others are only counted.
fn changes(model: &Compiled) -> Vec<Line> {
    let mut lines = Vec::new();
    lines.extend(model.retyped_ports.iter().map(|port| ("port", port.to_string())));
    lines.extend(model.quantized_ports.iter().map(|port| ("port", port.to_string())));
    let places: usize = model.optimizations.iter().map(|it| it.count).sum();
    let counts = [(model.changes.len(), "operator", "replaced"), (places, "place", "optimized")];
    let done = counts.into_iter().filter(|&(count, ..)| count > 0);
    let done =
        done.map(|(count, noun, verb)| format!("{} {verb}", counted(count, noun))).join(" and ");
    lines.extend((!done.is_empty()).then(|| ("graph", format!("{done}, exactly; -v lists them"))));
    for change in model.changes.iter().filter(|change| change.expensive) {
        let Change { operator, tensor, operators, constant_bytes, .. } = change;
        let cost = format!("{operators} operators and {constant_bytes} bytes of constants");
        lines.push((
            "costly",
            format!("the NPU lacks the {operator} of {tensor:?}, which takes {cost}"),
        ));
    }
    lines
}
