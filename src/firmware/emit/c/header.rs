//! `NAME.h`.

use std::io::{self, Write};

use indoc::writedoc;

use super::supplied;
use super::text::{POLL, string};
use crate::cpu;
use crate::firmware::Compiled;
use crate::firmware::emit::element::{
    Element, conversion, element_count, ties_go_away, zero_point,
};
use crate::firmware::emit::names::{Names, labels};
use crate::firmware::emit::source::{list, origin, plain, ports};
use crate::firmware::emit::{state, steps};
use crate::program::Port;

/// All up to the declarations that are the model's own.
pub fn header_start(out: &mut dyn Write, model: &Compiled, names: &Names) -> io::Result<()> {
    writedoc!(
        out,
        r#"
        /* {origin} */
        #ifndef TOSA_U55_{upper}_H
        #define TOSA_U55_{upper}_H

        #define {upper}_BUILD_ID {id:#010x}u /* by which the sources know their own header */

        #include <stdbool.h>
        #include <stddef.h>
        #include <stdint.h>
        #include <string.h>

        #ifdef __cplusplus
        extern "C" {{
        #endif

        {common}
        {run}
        "#,
        origin = origin(model),
        upper = names.upper,
        id = names.build_id,
        common = include_str!("common.h.in"),
        run = include_str!("run.h.in"),
    )
}

/// The first lines of a source file.
pub fn include_header(out: &mut dyn Write, model: &Compiled, names: &Names) -> io::Result<()> {
    let Names { prefix, upper, build_id, .. } = names;
    writedoc!(
        out,
        r#"
        /* {origin} */
        #include "{prefix}.h"

        #if {upper}_BUILD_ID != {build_id:#010x}u
        #error "{prefix}.h is from another build. Compile the model again."
        #endif
        "#,
        origin = origin(model),
    )
}

/// Defines `tosa_u55_quantize_all` and `tosa_u55_dequantize_all`, from the kernels' own helpers.
pub fn conversions(out: &mut dyn Write) -> io::Result<()> {
    let (guard, code) =
        ("TOSA_U55_CONVERT_DEFINED", cpu::c_for_header(include_str!("convert.h.in")));
    writeln!(out, "\n#ifndef {guard}\n#define {guard}{code}#endif")
}

pub fn header_end(out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "\n#ifdef __cplusplus\n}}\n#endif\n\n#endif")
}

/// What the model was compiled for, and what it takes.
pub fn summary_macros(out: &mut dyn Write, model: &Compiled, upper: &str) -> io::Result<()> {
    writedoc!(
        out,
        r#"
        #define {upper}_NPU "{npu}"
        #define {upper}_SYSTEM_CONFIG "{system_config}"
        #define {upper}_MEMORY_MODE "{memory_mode}"
        #define {upper}_MODEL_HASH "{hash}" /* SHA-256 */
        #define {upper}_CYCLES {cycles} /* an estimate for one run */
        #define {upper}_STACK_SIZE {stack} /* at most, without the driver's and libm's */
        #define {upper}_ALIGNMENT {alignment}
        #define {upper}_SCRATCH_SIZE {scratch}
        #define {upper}_FAST_SCRATCH_SIZE {fast_scratch}
        /* Only so many bytes at the start of the scratch memory have to last between runs. */
        #define {upper}_STATE_SIZE {state}
        "#,
        npu = model.accelerator(),
        system_config = plain(&model.system_config),
        memory_mode = plain(&model.memory_mode),
        hash = hex::encode(model.model_hash),
        cycles = model.cycles,
        stack = model.stack(),
        state = state::size(&model.program),
        alignment = model.program.alignment,
        scratch = steps::scratch_size(&model.program),
        fast_scratch = steps::whole_lines(model.program.fast_scratch_size),
    )
}

pub fn header(out: &mut dyn Write, model: &Compiled, names: &Names) -> io::Result<()> {
    let (Names { prefix: name, upper, .. }, program) = (names, &model.program);
    header_start(out, model, names)?;
    summary_macros(out, model, upper)?;
    writedoc!(
        out,
        r#"
        #define {upper}_COMMAND_STREAM_SIZE {commands}
        #define {upper}_WEIGHTS_SIZE {weights}
        #define {upper}_WEIGHTS_REGION 0
        #define {upper}_SCRATCH_REGION 1
        #define {upper}_FAST_SCRATCH_REGION 2

        /* If 1, you may hand these arrays to the driver yourself, in place of {name}_invoke. */
        #define {upper}_IS_ONE_CALL {is_one_call}
        extern const uint8_t {name}_command_stream[{upper}_COMMAND_STREAM_SIZE];
        extern const uint8_t {name}_weights[{upper}_WEIGHTS_SIZE];

        /* The working memory, in whole cache lines. The ports lie in it, and a run
         * overwrites the inputs. */
        typedef struct __attribute__((aligned({upper}_ALIGNMENT)))
        {{
            uint8_t bytes[{upper}_SCRATCH_SIZE];
        }} {name}_scratch_t;

        /* SRAM that caches the scratch memory. Needed only if its size is not 0. The driver
         * puts the buffer that ethosu_init was given in its place, so use one for both. */
        typedef struct __attribute__((aligned({upper}_ALIGNMENT)))
        {{
            uint8_t bytes[{upper}_FAST_SCRATCH_SIZE ? {upper}_FAST_SCRATCH_SIZE : 1];
        }} {name}_fast_scratch_t;

        /* Gives the variables their first values. Call it before the first run. */
        void {name}_reset({name}_scratch_t *scratch);

        /* Runs the model and waits for it. Returns 0, or a negative tosa_u55_status.
         * fast_scratch may be NULL if its size is 0. Defined in {name}_invoke.c. */
        int {name}_invoke(struct ethosu_driver *driver, {name}_scratch_t *scratch,
            {name}_fast_scratch_t *fast_scratch);

        /* The same, with an argument that the driver passes to ethosu_inference_begin and _end. */
        int {name}_invoke_with(struct ethosu_driver *driver, {name}_scratch_t *scratch,
            {name}_fast_scratch_t *fast_scratch, void *user_arg);

        int {name}_advance(struct tosa_u55_run *run);

        /* Starts a run, and returns once the NPU is at work: TOSA_U55_RUNNING, or else what
         * {name}_invoke would have. Leave the scratch memory alone until the run has ended. */
        static inline int {name}_start(struct tosa_u55_run *run, struct ethosu_driver *driver,
            {name}_scratch_t *scratch, {name}_fast_scratch_t *fast_scratch, void *user_arg)
        {{
            tosa_u55_begin(run, {name}_advance, driver, scratch, fast_scratch, user_arg);
            return tosa_u55_launch(run);
        }}

        {poll}"#,
        poll = names.fill(POLL),
        commands = steps::commands(program).len(),
        weights = program.weights.len(),
        is_one_call = u8::from(steps::is_one_call(program)),
    )?;
    if model.self_test.is_some() {
        writedoc!(
            out,
            "

            /* Runs generated inputs, compares the outputs with a simulator's, and resets the model.
             * Returns 0, TOSA_U55_WRONG_NPU, TOSA_U55_CALL_FAILED or TOSA_U55_WRONG_VALUES. */
            int {name}_self_test(struct ethosu_driver *driver, {name}_scratch_t *scratch,
                {name}_fast_scratch_t *fast_scratch);
            "
        )?;
    }
    supplied::declare(out, model, names)?;
    if ports(program).iter().flat_map(|(_, ports)| *ports).any(|port| conversion(port).is_some()) {
        conversions(out)?;
    }
    for (kind, ports) in ports(program) {
        let count = format!("{upper}_{}_COUNT", kind.to_ascii_uppercase());
        writeln!(out, "\n#define {count} {}", ports.len())?;
        if !ports.is_empty() {
            writeln!(out, "extern const struct tosa_u55_port {name}_{kind}s[{count}];")?;
        }
        for (port, labels) in labels(ports) {
            for label in labels {
                declare(out, model, port, name, kind, &label)?;
            }
        }
    }
    header_end(out)
}

fn declare(
    out: &mut dyn Write,
    model: &Compiled,
    port: &Port,
    name: &str,
    kind: &str,
    label: &str,
) -> io::Result<()> {
    let accessor = format!("{name}_{kind}_{label}");
    let upper = accessor.to_ascii_uppercase();
    let Element { c: element, enumerator, .. } = Element::of(port);
    writeln!(out, "\n/* {}[{}] */", enumerator.to_ascii_lowercase(), list(&port.shape))?;
    writeln!(out, "#define {upper}_NAME {}", string(&port.name))?;
    writeln!(out, "#define {upper}_OFFSET {}", port.offset)?;
    writeln!(out, "#define {upper}_SIZE {}", port.size)?;
    writeln!(out, "#define {upper}_ELEMENTS {}", element_count(port))?;
    if let Some(quantization) = port.quantization {
        writeln!(out, "#define {upper}_SCALE ({:e}f)", quantization.scale)?;
    }
    if let Some(zero_point) = zero_point(port) {
        writeln!(out, "#define {upper}_ZERO_POINT ({zero_point})")?;
    }
    if port.size == 0 {
        return Ok(());
    }
    writedoc!(
        out,
        "
        static inline {element} *{accessor}({name}_scratch_t *scratch)
        {{
            return ({element} *)(void *)(scratch->bytes + {upper}_OFFSET);
        }}
        "
    )?;
    if conversion(port).is_none() {
        return Ok(());
    }
    let (verb, real, ends, ties) = if kind == "input" {
        (
            "quantize",
            "const float",
            format!("real, {accessor}(scratch)"),
            format!(", {}", ties_go_away(model)),
        )
    } else {
        ("dequantize", "float", format!("{accessor}(scratch), real"), String::new())
    };
    writedoc!(
        out,
        "
        static inline void {name}_{verb}_{kind}_{label}({name}_scratch_t *scratch, {real} *real)
        {{
            tosa_u55_{verb}_all({ends}, {upper}_ELEMENTS,
                TOSA_U55_{enumerator}, {upper}_SCALE, {upper}_ZERO_POINT{ties});
        }}
        "
    )
}
