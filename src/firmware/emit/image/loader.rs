//! `NAME_image.h` and `NAME_image.c`.

use std::io::{self, Write};

use indoc::writedoc;

use super::identity::{Identity, VERSION, kernel_code};
use crate::firmware::Compiled;
use crate::firmware::emit::element::{Element, element_count, ties_go_away};
use crate::firmware::emit::names::{Names, labels};
use crate::firmware::emit::source::{list, ports};
use crate::firmware::emit::{c, state};

pub fn header(out: &mut dyn Write, model: &Compiled, names: &Names) -> io::Result<()> {
    let own = names.of_loader();
    let upper = &own.upper;
    c::header_start(out, model, &own)?;
    writeln!(
        out,
        "/* Of the image that was written with this file. An update may need more memory. */"
    )?;
    c::summary_macros(out, model, upper)?;
    writeln!(out, "\n/* The ports, which every image that loads has. */")?;
    for (kind, ports) in &ports(&model.program)[..2] {
        let upper = format!("{upper}_{}", kind.to_ascii_uppercase());
        writeln!(out, "#define {upper}_COUNT {}", ports.len())?;
        for (port, labels) in labels(ports) {
            let about = format!("{}[{}]", Element::of(port).c, list(&port.shape));
            for label in labels.iter().map(|label| label.to_ascii_uppercase()) {
                writeln!(out, "#define {upper}_{label}_INDEX {} /* {about} */", labels[0])?;
                writeln!(out, "#define {upper}_{label}_ELEMENTS {}", element_count(port))?;
            }
        }
    }
    write!(out, "\n{}", names.fill(include_str!("loader.h.in")))?;
    write!(out, "\n{}", own.fill(c::POLL))?;
    c::header_end(out)
}

pub fn loader(out: &mut dyn Write, model: &Compiled, names: &Names) -> io::Result<()> {
    let Identity { npu, memory_mode, ports, code } = Identity::of(model)?;
    c::include_header(out, model, &names.of_loader())?;
    writedoc!(
        out,
        r#"

        #include <ethosu_driver.h>

        /* What an image must have. */
        static const uint32_t own_version = {VERSION}, own_npu = {npu:#x};
        static const uint32_t own_memory_mode = {memory_mode:#x}u, own_ports = {ports:#x}u, own_code = {code:#x}u;

        static const bool own_ties_away = {ties_away};

        /* How the mark of a model's state starts. */
        static const char mark_magic[] = "{magic}";

        /* The lowest bit of a place says whether it is in the scratch memory or the weights. */
        static uint8_t *locate(uint8_t *const memories[2], uint32_t place)
        {{
            return memories[place & 1] + (place >> 1);
        }}
        "#,
        magic = state::MAGIC,
        ties_away = ties_go_away(model),
    )?;
    c::conversions(out)?;
    kernel_code(out, &model.program)?;
    for text in [c::NPU, c::SELF_TEST, c::DIAGNOSE, &names.fill(include_str!("loader.c.in"))] {
        write!(out, "\n{text}")?;
    }
    Ok(())
}
