//! `inspect` for Vela's raw output: the memory, the ports and the NPU's operations.

use serde_json::{Value, json};
use tosa_u55::sim::Slot;

use crate::cli::npy::Port;
use crate::cli::render;
use crate::cli::run::Compiled;

pub(super) fn text(file: &str, compiled: &Compiled) -> String {
    let Compiled { archive, stream } = compiled;
    let ports = |ports: Vec<Port>, slots: &[Slot]| {
        let line = |(port, slot): (Port, &Slot)| format!("{port} at scratch+{}", slot.offset);
        ports.into_iter().zip(slots).map(line).collect()
    };
    let variable = |slot: &Slot| format!("{} bytes at scratch+{}", slot.size, slot.offset);
    let bytes = |count: u64| vec![format!("{count} bytes")];
    let doubt = if stream.names_accelerator() { "" } else { " (assumed: the payload names none)" };
    let sections: [(&str, Vec<String>); 10] = [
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
    ];
    let section = |(title, lines): (&str, Vec<String>)| match lines.is_empty() {
        true => format!("{title:11}none\n"),
        false => format!("{title:11}{}\n", lines.join("\n           ")),
    };
    format!("{}\n{stream}", sections.map(section).concat())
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
    let operations = stream.operations().iter().enumerate().map(|(index, operation)| {
        json!({ "index": index, "name": operation.name(), "line": operation.to_string() })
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
        "operations": operations.collect::<Vec<_>>(),
    })
}
