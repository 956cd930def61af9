//! `NAME.c`: all that needs no driver.

use std::io::{self, Write};

use super::code::Body;
use super::header::include_header;
use super::text::{array, port, string};
use crate::firmware::Compiled;
use crate::firmware::emit::names::Names;
use crate::firmware::emit::source::ports;
use crate::firmware::emit::{state, steps};

pub fn data(out: &mut dyn Write, model: &Compiled, names: &Names) -> io::Result<()> {
    let (name, program) = (&names.prefix, &model.program);
    include_header(out, model, names)?;
    let mark = state::mark(model, names);
    writeln!(out, "\nvoid {name}_reset({name}_scratch_t *scratch)\n{{")?;
    match mark {
        Some(mark) => {
            writeln!(out, "    memcpy(scratch->bytes, {}, {});", string(&mark), mark.len())?
        }
        None => writeln!(out, "    (void)scratch;")?,
    }
    Body::new(out, names, &steps::library(program)).steps(&program.reset, 1)?;
    writeln!(out, "}}")?;

    for (kind, ports) in ports(program).into_iter().filter(|(_, ports)| !ports.is_empty()) {
        writeln!(out, "\nconst struct tosa_u55_port {name}_{kind}s[] = {{")?;
        ports.iter().try_for_each(|each| write!(out, "{}", port(each, 1)))?;
        writeln!(out, "}};")?;
    }
    for (suffix, section, bytes) in [
        ("command_stream", &names.command_section, steps::commands(program)),
        ("weights", &names.weights_section, &program.weights),
    ] {
        array(out, &format!("const uint8_t {name}_{suffix}"), section, program.alignment, bytes)?;
    }
    Ok(())
}
