//! Generates a module for `no_std` crates, to be used with `include!` or `mod`.

use std::io::{self, Write};

use super::source::{Names, hex_lines, list, origin};
use super::{ALIGNMENT, Compiled, Port, SCRATCH_REGION};

/// The part that is the same for every model.
const COMMON: &str = include_str!("rust.rs.in");

pub(super) fn module(out: &mut dyn Write, model: &Compiled, names: &Names) -> io::Result<()> {
    write!(
        out,
        "// {}

/// The bytes of working memory, which hold the ports too.
pub const SCRATCH_SIZE: usize = {};
/// The bytes of SRAM that cache the working memory, or 0 if none are needed.
pub const FAST_SCRATCH_SIZE: usize = {};

{}",
        origin(model),
        model.scratch_size,
        model.fast_scratch_size,
        COMMON.replace("@ALIGNMENT@", &ALIGNMENT.to_string()),
    )?;
    for (kind, ports) in model.ports() {
        let table = format!("{}S", kind.to_ascii_uppercase());
        writeln!(out, "\n/// The {kind}s, in the model's order.\n#[allow(dead_code)]")?;
        writeln!(out, "pub const {table}: [Port; {}] = [", ports.len())?;
        ports.iter().try_for_each(|port| describe(out, port))?;
        writeln!(out, "];")?;
    }

    writeln!(out, "\n#[allow(dead_code)]\nimpl Scratch {{")?;
    for (kind, ports) in model.ports() {
        for (index, port) in ports.iter().enumerate().filter(|(_, port)| port.size > 0) {
            let array = format!("[i{}; {}]", port.dtype.bits(), port.shape.iter().product::<u64>());
            writeln!(
                out,
                "    /// The elements of {kind} {index}, of shape `[{}]`.",
                list(&port.shape)
            )?;
            writeln!(out, "    pub fn {kind}_{index}(&mut self) -> &mut {array} {{")?;
            writeln!(out, "        self.array_at({})\n    }}", port.offset)?;
        }
    }
    writeln!(out, "}}")?;

    for (name, about, section, bytes) in [
        ("COMMAND_STREAM", "The NPU's program", &names.command_section, &model.command_stream),
        ("WEIGHTS", "Region 0", &names.weights_section, &model.weights),
    ] {
        writeln!(out, "\n/// {about}.\n#[unsafe(link_section = \"{section}\")]")?;
        // rustc reads one long string far faster than an array of as many numbers.
        writeln!(out, "pub static {name}: Aligned<{}> = Aligned(*b\"\\", bytes.len())?;
        hex_lines(out, bytes, ["\\x", "", "\\"])?;
        writeln!(out, "\");")?;
    }
    Ok(())
}

fn describe(out: &mut dyn Write, port: &Port) -> io::Result<()> {
    let quantization = port.quantization.map_or("None".into(), |known| {
        format!(
            "Some(Quantization {{ scale: {:e}, zero_point: {} }})",
            known.scale, known.zero_point
        )
    });
    writeln!(
        out,
        "    Port {{
        name: \"{}\",
        element: Type::I{},
        shape: &[{}],
        region: {SCRATCH_REGION},
        offset: {},
        size: {},
        quantization: {quantization},
    }},",
        port.name.escape_default(),
        port.dtype.bits(),
        list(&port.shape),
        port.offset,
        port.size,
    )
}
