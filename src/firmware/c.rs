//! Generates C99, which also compiles as C++.

use std::fmt::Write as _;
use std::io::{self, Write};

use super::source::{Names, hex_lines, list, origin};
use super::{ALIGNMENT, Compiled, FAST_SCRATCH_REGION, Port, SCRATCH_REGION, WEIGHTS_REGION};

pub(super) fn header(out: &mut dyn Write, model: &Compiled, names: &Names) -> io::Result<()> {
    let name = &names.prefix;
    let upper = name.to_ascii_uppercase();
    write!(
        out,
        r#"/* {origin} */
#ifndef TOSA_U55_{upper}_H
#define TOSA_U55_{upper}_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

#ifndef TOSA_U55_PORT_DEFINED
#define TOSA_U55_PORT_DEFINED
/* The value is the size of an element. A bool has become an int8 that is 0 or 1. */
enum tosa_u55_type {{ TOSA_U55_INT8 = 1, TOSA_U55_INT16 = 2, TOSA_U55_INT32 = 4 }};

struct tosa_u55_port
{{
    const char *name;
    enum tosa_u55_type type;
    size_t rank;
    uint32_t shape[6];
    int region;
    size_t offset; /* in bytes, from the start of the region */
    size_t size;   /* in bytes; 0 for an input that no output depends on */
    float scale;   /* real = scale * (value - zero_point); 0 if not known */
    int32_t zero_point;
}};
#endif

#define {upper}_ALIGNMENT {ALIGNMENT}
#define {upper}_COMMAND_STREAM_SIZE {commands}
#define {upper}_WEIGHTS_REGION {WEIGHTS_REGION}
#define {upper}_WEIGHTS_SIZE {weights}
#define {upper}_SCRATCH_REGION {SCRATCH_REGION}
#define {upper}_SCRATCH_SIZE {scratch}
#define {upper}_FAST_SCRATCH_REGION {FAST_SCRATCH_REGION}
#define {upper}_FAST_SCRATCH_SIZE {fast_scratch}

extern const uint8_t {name}_command_stream[{upper}_COMMAND_STREAM_SIZE];
extern const uint8_t {name}_weights[{upper}_WEIGHTS_SIZE];

/* The NPU's working memory, in whole cache lines. The ports lie in it, and a run
 * overwrites the inputs. */
typedef struct __attribute__((aligned({upper}_ALIGNMENT)))
{{
    uint8_t bytes[{upper}_SCRATCH_SIZE];
}} {name}_scratch_t;

/* SRAM that caches the scratch memory. Needed only if its size is not 0. */
typedef struct __attribute__((aligned({upper}_ALIGNMENT)))
{{
    uint8_t bytes[{upper}_FAST_SCRATCH_SIZE ? {upper}_FAST_SCRATCH_SIZE : 1];
}} {name}_fast_scratch_t;

struct ethosu_driver;

/* Runs the model and waits for it. Returns 0, or a negative number on failure.
 * fast_scratch may be NULL if its size is 0. Defined in {name}_invoke.c. */
int {name}_invoke(struct ethosu_driver *driver, {name}_scratch_t *scratch,
    {name}_fast_scratch_t *fast_scratch);
"#,
        origin = origin(model),
        commands = model.command_stream.len(),
        weights = model.weights.len(),
        scratch = model.scratch_size,
        fast_scratch = model.fast_scratch_size,
    )?;
    for (kind, ports) in model.ports() {
        let macros = format!("{upper}_{}", kind.to_ascii_uppercase());
        writeln!(out, "\n#define {macros}_COUNT {}", ports.len())?;
        if !ports.is_empty() {
            writeln!(out, "extern const struct tosa_u55_port {name}_{kind}s[{macros}_COUNT];")?;
        }
        for (index, port) in ports.iter().enumerate() {
            declare(out, port, name, &format!("{name}_{kind}_{index}"))?;
        }
    }
    writeln!(out, "\n#ifdef __cplusplus\n}}\n#endif\n\n#endif")
}

fn declare(out: &mut dyn Write, port: &Port, model: &str, name: &str) -> io::Result<()> {
    let upper = name.to_ascii_uppercase();
    let element = format!("int{}_t", port.dtype.bits());
    writeln!(out, "\n/* {element}[{}] */", list(&port.shape))?;
    writeln!(out, "#define {upper}_NAME {}", string(&port.name))?;
    writeln!(out, "#define {upper}_OFFSET {}", port.offset)?;
    writeln!(out, "#define {upper}_SIZE {}", port.size)?;
    if let Some(quantization) = port.quantization {
        writeln!(out, "#define {upper}_SCALE ({:e}f)", quantization.scale)?;
        writeln!(out, "#define {upper}_ZERO_POINT ({})", quantization.zero_point)?;
    }
    if port.size == 0 {
        return Ok(());
    }
    write!(
        out,
        "static inline {element} *{name}({model}_scratch_t *scratch)
{{
    return ({element} *)(void *)(scratch->bytes + {upper}_OFFSET);
}}
"
    )
}

pub(super) fn data(out: &mut dyn Write, model: &Compiled, names: &Names) -> io::Result<()> {
    let name = &names.prefix;
    let upper = name.to_ascii_uppercase();
    writeln!(out, "/* {} */\n#include \"{name}.h\"", origin(model))?;
    for (kind, ports) in model.ports() {
        if ports.is_empty() {
            continue;
        }
        writeln!(out, "\nconst struct tosa_u55_port {name}_{kind}s[] = {{")?;
        for port in ports {
            let quantization = port.quantization.unwrap_or_default();
            writeln!(
                out,
                "    {{{}, TOSA_U55_INT{}, {}, {{{}}}, {SCRATCH_REGION}, {}, {}, {:e}f, {}}},",
                string(&port.name),
                port.dtype.bits(),
                port.shape.len(),
                // C has no empty initializer.
                list(if port.shape.is_empty() { &[0] } else { &port.shape }),
                port.offset,
                port.size,
                quantization.scale,
                quantization.zero_point,
            )?;
        }
        writeln!(out, "}};")?;
    }
    for (array, section, bytes) in [
        ("command_stream", &names.command_section, &model.command_stream),
        ("weights", &names.weights_section, &model.weights),
    ] {
        writeln!(out, "\n__attribute__((section(\"{section}\"), aligned({upper}_ALIGNMENT)))")?;
        writeln!(out, "const uint8_t {name}_{array}[] = {{")?;
        hex_lines(out, bytes, ["0x", ",", ""])?;
        writeln!(out, "}};")?;
    }
    Ok(())
}

pub(super) fn invoke(out: &mut dyn Write, model: &Compiled, names: &Names) -> io::Result<()> {
    let name = &names.prefix;
    let upper = name.to_ascii_uppercase();
    write!(
        out,
        r#"/* {origin} */
#include "{name}.h"

#include <ethosu_driver.h>

int {name}_invoke(struct ethosu_driver *driver, {name}_scratch_t *scratch,
    {name}_fast_scratch_t *fast_scratch)
{{
    /* One of each per region. The driver may write to the addresses. */
    uint64_t addresses[] = {{(uintptr_t){name}_weights, (uintptr_t)scratch, (uintptr_t)fast_scratch}};
    const size_t sizes[] = {{{upper}_WEIGHTS_SIZE, {upper}_SCRATCH_SIZE, {upper}_FAST_SCRATCH_SIZE}};
    const int regions = {upper}_FAST_SCRATCH_SIZE ? 3 : 2;

    if (!driver || !scratch || (regions == 3 && !fast_scratch))
    {{
        return -1;
    }}
    return ethosu_invoke_v3(driver, {name}_command_stream, {upper}_COMMAND_STREAM_SIZE,
        addresses, sizes, regions, NULL);
}}
"#,
        origin = origin(model),
    )
}

/// A string literal. Octal escapes end after three digits, whereas hex ones run on,
/// and a `?` could start a trigraph.
fn string(text: &str) -> String {
    let mut literal = String::from('"');
    for byte in text.bytes() {
        if (b' '..=b'~').contains(&byte) && !br#""\?"#.contains(&byte) {
            literal.push(byte.into());
        } else {
            let _ = write!(literal, "\\{byte:03o}");
        }
    }
    literal + "\""
}
