//! What `compile` writes and prints.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tosa_u55::firmware::{
    Compiled, Descriptions, Language, Memory, Output, Port, PortDescription, StatePair,
};

use super::{Failure, io, render, summary};

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Flags {
    /// The folder for the files [default with --emit tflite: output]
    #[arg(short, long, value_name = "DIR", help_heading = "Output")]
    #[arg(required_unless_present = "emit")]
    output_dir: Option<PathBuf>,

    /// The stem of the files and the prefix of the C symbols [default: model, or with --emit tflite
    /// the stem of FILE]
    #[arg(long, help_heading = "Output")]
    name: Option<String>,

    /// What to write
    #[arg(
        long,
        value_name = "FORM",
        default_value = "c",
        ignore_case = true,
        help_heading = "Output"
    )]
    emit: Emit,

    /// Add NAME_self_test, which compares the board's results with the simulator's
    #[arg(long, help_heading = "Output")]
    pub self_test: bool,

    /// The linker section of the command stream [default: .rodata.NAME_command_stream]
    #[arg(long, value_name = "SECTION", help_heading = "Output")]
    command_section: Option<String>,

    /// The linker section of the weights [default: .rodata.NAME_weights]
    #[arg(long, value_name = "SECTION", help_heading = "Output")]
    weights_section: Option<String>,

    /// Write the dependencies to this file, for Make or Ninja
    #[arg(long, value_name = "PATH", help_heading = "Output")]
    depfile: Option<PathBuf>,

    /// The form of the summary
    #[arg(long, default_value = "text", ignore_case = true, help_heading = "Output")]
    format: Format,

    /// Carry this output over to this input from run to run; each is a name or a number
    #[arg(long, value_name = "OUTPUT=INPUT", value_parser = state_pair, help_heading = "Ports")]
    state: Vec<StatePair>,

    /// Rename a port and its accessors; PORT is its name, or input_0, output_0 and so on
    #[arg(long, value_name = "PORT=NAME", value_parser = port_name, help_heading = "Ports")]
    port_name: Vec<PortDescription>,

    /// Say what a port's integers stand for [default zero point: the graph's]
    #[arg(long, value_name = "PORT=SCALE[,ZERO_POINT]", value_parser = port_scale, help_heading = "Ports")]
    port_scale: Vec<PortDescription>,

    /// Read names, scales and state from this TOML file
    #[arg(long, value_name = "FILE", help_heading = "Ports")]
    ports: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Emit {
    /// NAME.c, NAME.h and NAME_invoke.c
    C,
    /// NAME.rs, for no_std crates
    Rust,
    /// NAME.bin for updates in the field, and its loader, NAME_image.c and NAME_image.h
    Bin,
    /// NAME_vela.tflite for TFLite Micro, in place of Vela's; implies --auto
    Tflite,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// A few lines
    Text,
    /// One object, alone on standard output
    Json,
}

fn state_pair(text: &str) -> Result<StatePair, &'static str> {
    let (output, input) =
        text.split_once('=').ok_or("expected OUTPUT=INPUT, such as h_out=h_in")?;
    Ok(StatePair { output: output.into(), input: input.into() })
}

fn port_name(text: &str) -> Result<PortDescription, &'static str> {
    let (port, name) = text.rsplit_once('=').ok_or("expected PORT=NAME, such as input_0=audio")?;
    let mut description = PortDescription::of(port);
    description.name = Some(name.into());
    Ok(description)
}

fn port_scale(text: &str) -> Result<PortDescription, &'static str> {
    let expected = "expected PORT=SCALE or PORT=SCALE,ZERO_POINT, such as input_0=0.58,83";
    let (port, numbers) = text.rsplit_once('=').ok_or(expected)?;
    let mut numbers = numbers.splitn(2, ',').map(str::trim);
    let mut description = PortDescription::of(port);
    description.scale = numbers.next().map(str::parse).transpose().map_err(|_| expected)?;
    description.zero_point = numbers.next().map(str::parse).transpose().map_err(|_| expected)?;
    Ok(description)
}

impl Flags {
    /// The files that these flags have read, which the result depends on.
    pub(super) fn inputs(&self) -> Vec<PathBuf> {
        self.ports.iter().cloned().collect()
    }

    /// A `.tflite` file goes where Vela would put it for the model in `file`.
    pub(super) fn output(&self, file: &Path) -> Result<Output, Failure> {
        let is_tflite = self.emit == Emit::Tflite;
        let dir = self.output_dir.clone().or_else(|| is_tflite.then(|| "output".into()));
        let mut output = Output::new(dir.ok_or("give the folder for the files with `-o DIR`")?);
        let stem = file.file_stem().filter(|_| is_tflite && !io::is_stream(file));
        let name = self.name.clone().or(stem.map(|stem| stem.to_string_lossy().into()));
        output.name = name.unwrap_or(output.name);
        output.language = match self.emit {
            Emit::C => Language::C,
            Emit::Rust => Language::Rust,
            Emit::Bin => Language::Image,
            Emit::Tflite => Language::Tflite,
        };
        output.command_section = self.command_section.clone();
        output.weights_section = self.weights_section.clone();
        output.depfile = self.depfile.clone();
        Ok(output)
    }

    /// The file's, and then the flags'.
    pub(super) fn descriptions(&self) -> Result<Descriptions, Failure> {
        let mut descriptions =
            self.ports.as_ref().map(Descriptions::open).transpose()?.unwrap_or_default();
        descriptions.ports.extend(self.port_name.iter().chain(&self.port_scale).cloned());
        descriptions.state.extend(self.state.iter().cloned());
        Ok(descriptions)
    }

    /// Prints text for people, where it does not disturb the JSON.
    pub(super) fn tell(&self, text: &str) -> Result<(), Failure> {
        if self.format == Format::Json { io::eprint(text) } else { io::print(text) }
    }

    /// Writes the files, and prints the summary with the notes. The warnings are the caller's.
    pub(super) fn finish(&self, compiled: &Compiled, output: &Output) -> Result<(), Failure> {
        let files = compiled.write(output)?;
        match self.format {
            Format::Text => io::print(&summary::text(compiled, &files)),
            Format::Json => render::print_json(&report(compiled, &files)),
        }
    }
}

fn report(model: &Compiled, files: &[PathBuf]) -> Value {
    let memory = |Memory { name, bytes, contents, .. }: &Memory| {
        let contents = contents
            .iter()
            .map(|(what, bytes)| (what.replace(' ', "_").to_lowercase(), json!(bytes)));
        json!({"name": name, "bytes": bytes, "contents": Value::Object(contents.collect())})
    };
    let ports = |ports: &[Port]| ports.iter().map(port).collect::<Value>();
    json!({
        "version": render::JSON_VERSION,
        "accelerator": model.accelerator().to_string(),
        "system_config": model.system_config,
        "memory_mode": model.memory_mode,
        "vela_version": model.vela_version,
        "model_hash": hex::encode(model.model_hash),
        "cycles": model.cycles,
        "npu_cycles": model.npu_cycles,
        "cpu_cycles": model.cpu_cycles,
        "milliseconds": model.milliseconds,
        "sram_bytes": model.sram,
        "flash_bytes": model.flash(),
        "stack_bytes": model.stack(),
        "memories": model.memories.iter().map(memory).collect::<Value>(),
        "inputs": ports(model.inputs()),
        "outputs": ports(model.outputs()),
        "variables": ports(model.variables()),
        "curve": model.curve,
        "changes": model.changes,
        "optimizations": model.optimizations,
        "retyped_ports": model.retyped_ports,
        "quantized_ports": model.quantized_ports,
        "placement": model.placement,
        "tflite": model.tflite,
        "verified": model.verified,
        "notes": model.notes,
        "warnings": model.warnings,
        "files": files.iter().map(|path| path.to_string_lossy()).collect::<Value>(),
    })
}

pub(super) fn port(port: &Port) -> Value {
    let dtype = port.dtype.to_string();
    // By way of its shortest digits, so that 0.1 does not become 0.10000000149.
    let scale = port.quantization.and_then(|known| known.scale.to_string().parse::<f64>().ok());
    json!({
        "name": port.name,
        "type": if port.unsigned { dtype.replace('i', "u") } else { dtype },
        "shape": port.shape,
        "offset": port.offset,
        "size": port.size,
        "scale": scale,
        "zero_point": port.zero_point,
    })
}
