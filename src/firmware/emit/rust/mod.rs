//! Generates a module for `no_std` crates, to be used with `include!` or `mod`.

mod code;

use std::io::{self, Write};

use indoc::writedoc;
use itertools::Itertools;

use super::element::{Element, conversion, element_count, ties_go_away, zero_point};
use super::names::{Names, labels};
use super::source::{hex_lines, list, origin, plain, ports};
use super::supplied::{self, Supplied};
use super::{state, steps};
use crate::firmware::Compiled;
use crate::ir::Quantization;
use crate::program::Port;

pub(super) fn module(out: &mut dyn Write, model: &Compiled, names: &Names) -> io::Result<()> {
    let program = &model.program;
    writeln!(out, "// {}\n", origin(model))?;
    constants(out, model)?;

    // A `match` on `Type` needs arms for no more than the usual integers and the model's own types.
    let calls = supplied::calls(model);
    let tensors = calls.iter().flat_map(|call| &call.tensors).map(|(tensor, _)| tensor);
    let all_ports = ports(program).into_iter().flat_map(|(_, ports)| ports).chain(tensors);
    let variants = all_ports.map(|port| Element::of(port).variant).unique();
    let others = variants.filter(|variant| !["I8", "I16", "I32"].contains(variant));
    let (ties, away) = match ties_go_away(model) {
        true => ("away from zero", "rest.abs() >= 0.5"),
        false => ("to even", "rest.abs() > 0.5 || (rest.abs() >= 0.5 && whole % 2 != 0)"),
    };
    let common = include_str!("common.rs.in")
        .replace("@TIES@", ties)
        .replace("@AWAY@", away)
        .replace("@ALIGNMENT@", &program.alignment.to_string())
        .replace("@TYPES@", &others.map(|variant| format!("    {variant},\n")).join(""));
    write!(out, "\n{common}")?;

    for (kind, ports) in ports(program) {
        let table = format!("{}S", kind.to_ascii_uppercase());
        writeln!(out, "\n/// The {kind}s, in the model's order.\n#[allow(dead_code)]")?;
        writeln!(out, "pub const {table}: [Port; {}] = [", ports.len())?;
        ports.iter().try_for_each(|port| describe(out, port, 1))?;
        writeln!(out, "];")?;
    }
    writeln!(out, "\n#[allow(dead_code, non_snake_case)]\nimpl Scratch {{")?;
    for (kind, ports) in ports(program) {
        for (port, labels) in labels(ports).filter(|(port, _)| port.size > 0) {
            labels.iter().try_for_each(|label| accessors(out, port, kind, label))?;
        }
    }
    writeln!(out, "}}")?;
    operators(out, &calls)?;
    code::functions(out, model, names)?;

    let probes = model.self_test.iter().flat_map(|test| &test.probes);
    let probes = probes.map(|bytes| ("static STOP_PROBES", "For `diagnose`", true, &bytes[..]));
    let arrays = [
        ("pub static COMMAND_STREAM", "The NPU's program", true, steps::commands(program)),
        ("pub static WEIGHTS", "Region 0", false, &program.weights),
    ];
    for (name, about, is_commands, bytes) in arrays.into_iter().chain(probes) {
        let section = if is_commands { &names.command_section } else { &names.weights_section };
        // rustc reads one long string far faster than an array of as many numbers.
        writedoc!(
            out,
            r#"

            /// {about}.
            #[allow(dead_code)]
            #[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = "{section}"))]
            {name}: Aligned<{size}> = Aligned(*b"\
            "#,
            size = bytes.len(),
        )?;
        hex_lines(out, bytes, ["\\x", "", "\\"])?;
        writeln!(out, "\");")?;
    }
    Ok(())
}

fn constants(out: &mut dyn Write, model: &Compiled) -> io::Result<()> {
    let text = |text: &str| format!("&str = \"{}\"", plain(text));
    let size = |bytes: u64| format!("usize = {bytes}");
    for (name, about, value) in [
        ("NPU", "The NPU that this is for", text(&model.accelerator().to_string())),
        ("SYSTEM_CONFIG", "The speeds of the memories", text(&model.system_config)),
        ("MEMORY_MODE", "Which memory holds what", text(&model.memory_mode)),
        ("MODEL_HASH", "The SHA-256 of the model", text(&hex::encode(model.model_hash))),
        ("CYCLES", "An estimate for one run", format!("u64 = {}", model.cycles)),
        (
            "SCRATCH_SIZE",
            "The bytes of working memory, which hold the ports too",
            size(steps::scratch_size(&model.program)),
        ),
        (
            "STATE_SIZE",
            "The bytes at the start of the working memory that have to last between runs",
            size(state::size(&model.program)),
        ),
        (
            "FAST_SCRATCH_SIZE",
            "The bytes of SRAM that cache the working memory, or 0 if none are needed",
            size(steps::whole_lines(model.program.fast_scratch_size)),
        ),
    ] {
        writeln!(out, "/// {about}.\n#[allow(dead_code)]\npub const {name}: {value};")?;
    }
    Ok(())
}

/// Defines `OPERATOR_0` and so on.
fn operators(out: &mut dyn Write, calls: &[Supplied<'_>]) -> io::Result<()> {
    if !calls.is_empty() {
        write!(out, "\n{}", include_str!("operator.rs.in"))?;
    }
    for (index, Supplied { operator, tensors, input_count }) in calls.iter().enumerate() {
        writedoc!(
            out,
            r#"

            static OPERATOR_{index}: Operator = Operator {{
                name: "{name}",
                domain: "{domain}",
                index: {index},
                options: b"{options}",
            "#,
            name = operator.name.escape_default(),
            domain = operator.domain.escape_default(),
            options = operator.options.escape_ascii(),
        )?;
        let (inputs, outputs) = tensors.split_at(*input_count);
        for (field, tensors) in [("inputs", inputs), ("outputs", outputs)] {
            writeln!(out, "    {field}: &[")?;
            tensors.iter().try_for_each(|(tensor, region)| describe(out, tensor, *region))?;
            writeln!(out, "    ],")?;
        }
        writeln!(out, "}};")?;
    }
    Ok(())
}

fn literal(Quantization { scale, zero_point }: Quantization) -> String {
    format!("Quantization {{ scale: {scale:e}, zero_point: {zero_point} }}")
}

fn describe(out: &mut dyn Write, port: &Port, region: u8) -> io::Result<()> {
    writeln!(
        out,
        "    Port {{
        name: \"{}\",
        element: Type::{},
        shape: &[{}],
        region: {region},
        offset: {},
        size: {},
        quantization: {},
        zero_point: {:?},
    }},",
        port.name.escape_default(),
        Element::of(port).variant,
        list(&port.shape),
        port.offset,
        port.size,
        port.quantization.map_or("None".into(), |known| format!("Some({})", literal(known))),
        zero_point(port),
    )
}

fn accessors(out: &mut dyn Write, port: &Port, kind: &str, label: &str) -> io::Result<()> {
    let (element, count) = (Element::of(port).rust, element_count(port));
    writeln!(
        out,
        "    /// The elements of {kind} `{label}`, of shape `[{}]`.
    pub fn {kind}_{label}(&mut self) -> &mut [{element}; {count}] {{
        self.array_at({})
    }}",
        list(&port.shape),
        port.offset,
    )?;
    let Some(quantization) = conversion(port).map(literal) else { return Ok(()) };
    let (about, verb, borrow, statement) = if kind == "input" {
        let bounds = format!("{element}::MIN.into(), {element}::MAX.into()");
        let statement =
            format!("*value = quantization.quantize(*real).clamp({bounds}) as {element}");
        ("Sets it from real numbers, saturating", "quantize", "&", statement)
    } else {
        let value = if element == "i32" { "*value" } else { "i32::from(*value)" };
        (
            "Reads it as real numbers",
            "dequantize",
            "&mut ",
            format!("*real = quantization.dequantize({value})"),
        )
    };
    writeln!(
        out,
        "    /// {about}.
    pub fn {verb}_{kind}_{label}(&mut self, real: {borrow}[f32; {count}]) {{
        let quantization = {quantization};
        for (value, real) in self.{kind}_{label}().iter_mut().zip(real) {{
            {statement};
        }}
    }}"
    )
}
