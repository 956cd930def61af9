//! `inspect` for Vela's raw output: the memory, the ports and the NPU's operations.

use serde_json::{Value, json};
use tosa_u55::isa::Board;
use tosa_u55::sim::Slot;
use tosa_u55::sim::time::Timing;

use crate::cli::npy::Port;
use crate::cli::render;
use crate::cli::run::Compiled;
use crate::cli::run::binary::section;

pub(super) fn text(file: &str, compiled: &Compiled) -> String {
    let Compiled { archive, stream } = compiled;
    let ports = |ports: Vec<Port>, slots: &[Slot]| {
        let line = |(port, slot): (Port, &Slot)| format!("{port} at scratch+{}", slot.offset);
        ports.into_iter().zip(slots).map(line).collect()
    };
    let variable = |slot: &Slot| format!("{} bytes at scratch+{}", slot.size, slot.offset);
    let bytes = |count: u64| vec![format!("{count} bytes")];
    let doubt = if stream.names_accelerator() { "" } else { " (assumed: the payload names none)" };
    let (board, timing) = timed(compiled);
    let mut cycles = vec![format!("about {} with {}, {}", timing.cycles, board.system, board.mode)];
    cycles.extend(timing.causes().iter().map(|(cause, cycles)| format!("{cycles} on {cause}")));
    let sections: [(&str, Vec<String>); 12] = [
        ("file", vec![file.into()]),
        ("npu", vec![format!("{}{doubt}", stream.accelerator())]),
        ("commands", bytes(archive.payload.len() as u64)),
        ("weights", bytes(archive.weights.len() as u64)),
        ("scratch", bytes(archive.scratch_size)),
        ("fast", bytes(archive.fast_scratch_size)),
        ("inputs", ports(compiled.inputs(), &archive.inputs)),
        ("outputs", ports(compiled.outputs(), &archive.outputs)),
        ("variables", archive.variables.iter().map(variable).collect()),
        ("operations", vec![stream.operations().len().to_string()]),
        ("violations", violations(compiled)),
        ("cycles", cycles),
    ];
    let mut text = format!(
        "{}\n{:5} {:>9}  {:14}  operation\n",
        sections.map(section).concat(),
        "",
        "cycles",
        "mostly on"
    );
    for (index, (operation, span)) in stream.operations().iter().zip(&timing.spans).enumerate() {
        let cause = if span.charged < 0.5 { String::new() } else { span.cause.to_string() };
        text += &format!("{index:5} {:9.0}  {cause:14}  {operation}\n", span.charged);
    }
    text
}

/// The file does not say which memories it was compiled for.
fn timed(compiled: &Compiled) -> (Board, Timing) {
    let board = Board::standard(compiled.stream.accelerator());
    let timing = compiled.stream.time(&board);
    (board, timing)
}

fn violations(Compiled { archive, stream }: &Compiled) -> Vec<String> {
    stream.check(archive.sizes()).iter().map(ToString::to_string).collect()
}

pub(super) fn json(file: &str, compiled: &Compiled) -> Value {
    let Compiled { archive, stream } = compiled;
    let place = |slot: &Slot| json!({ "offset": slot.offset, "bytes": slot.size });
    let ports = |ports: Vec<Port>, slots: &[Slot]| -> Vec<Value> {
        let port = |(port, slot): (Port, &Slot)| {
            let Port { dtype, shape, unsigned, .. } = port;
            json!({
                "dtype": dtype, "unsigned": unsigned, "shape": shape,
                "offset": slot.offset, "bytes": slot.size,
            })
        };
        ports.into_iter().zip(slots).map(port).collect()
    };
    let (board, timing) = timed(compiled);
    let operations = stream.operations().iter().zip(&timing.spans).enumerate();
    let operations = operations.map(|(index, (operation, span))| {
        json!({
            "index": index, "name": operation.name(), "line": operation.to_string(),
            "cycles": span.charged.round() as u64, "mostly_on": span.cause.to_string(),
        })
    });
    json!({
        "version": render::JSON_VERSION,
        "file": file,
        "accelerator": stream.names_accelerator().then(|| stream.accelerator().to_string()),
        "command_bytes": archive.payload.len(),
        "weight_bytes": archive.weights.len(),
        "scratch_bytes": archive.scratch_size,
        "fast_scratch_bytes": archive.fast_scratch_size,
        "inputs": ports(compiled.inputs(), &archive.inputs),
        "outputs": ports(compiled.outputs(), &archive.outputs),
        "variables": archive.variables.iter().map(place).collect::<Vec<_>>(),
        "violations": violations(compiled),
        "system_config": board.system,
        "memory_mode": board.mode,
        "cycles": timing.cycles,
        "operations": operations.collect::<Vec<_>>(),
    })
}
