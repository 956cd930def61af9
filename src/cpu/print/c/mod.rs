//! Kernels as C99.
//!
//! The scratch is an array of bytes, so wider elements are reached through `may_alias` types.

mod helium;
mod scalar;

use std::collections::BTreeSet;
use std::fmt::Display;

use itertools::Itertools;

use self::scalar::{COPY, Printer, bulk, cell_names, literal};
use super::text::{Lines, definitions_for, words};
use crate::cpu::cost;
use crate::cpu::helpers::{C_SOURCE, HELIUM_SOURCE};
use crate::cpu::routine::{Routine, Statement};
use crate::cpu::table::Table;
use crate::cpu::word::{Type, from_float};

const IF_HELIUM: &str = "#if TOSA_U55_HELIUM\n";

/// Defines the macro of [`IF_HELIUM`], unless the firmware has.
const FIND_HELIUM: &str = "
#ifndef TOSA_U55_HELIUM
#if defined(__ARM_FEATURE_MVE) && (__ARM_FEATURE_MVE & 2)
#define TOSA_U55_HELIUM 1
#else
#define TOSA_U55_HELIUM 0
#endif
#endif
#if TOSA_U55_HELIUM
#ifdef __cplusplus
extern \"C++\" {
#endif
#include <arm_mve.h>
#ifdef __cplusplus
}
#endif
#endif
";

/// Around code with floats.
const UNFUSED: [&str; 2] = [
    "
/* Each operation has to round as it is written, so none may be fused or reordered. */
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC push_options
#pragma GCC optimize(\"no-fast-math\", \"fp-contract=off\")
#elif defined(__FAST_MATH__)
#error \"-Ofast and -ffast-math would make the model's results wrong. Add -fno-fast-math for this file.\"
#else
#pragma STDC FP_CONTRACT OFF
#endif
",
    "
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC pop_options
#endif
",
];

/// Around code with vectors.
const IN_ORDER: [&str; 2] = [
    "
/* Loads and arithmetic overlap best as they are written, and hoisting runs out of registers. */
#if TOSA_U55_HELIUM && !defined(__clang__)
#pragma GCC push_options
#pragma GCC optimize(\"no-schedule-insns\", \"no-schedule-insns2\")
#endif
",
    "
#if TOSA_U55_HELIUM && !defined(__clang__)
#pragma GCC pop_options
#endif
",
];

pub(super) fn library<'r>(
    kernels: impl Iterator<Item = (&'r str, &'r Routine)>,
    tables: &BTreeSet<Table>,
) -> String {
    let mut lines = Lines::default();
    for table in tables {
        lines.push("");
        lines.push(format!("static const float {}[] = {{", table.name()));
        lines.list(table.values().into_iter().map(|value| literal(Type::F32, from_float(value))));
        lines.push("};");
    }
    for (name, routine) in kernels {
        function(&Printer { routine, renamed: Default::default() }, &mut lines, name);
    }
    let code = with_helpers(&lines.text);
    let has_floats = words(&code).any(|word| word == "float");
    let (math, [before, after]) =
        if has_floats { ("#include <math.h>\n", UNFUSED) } else { ("", [""; 2]) };
    let (helium, [first, last]) =
        if code.contains(IF_HELIUM) { (FIND_HELIUM, IN_ORDER) } else { ("", [""; 2]) };
    let includes = "#include <stdbool.h>\n#include <stdint.h>\n#include <string.h>\n";
    format!("{math}{includes}{helium}{before}{first}{code}{last}{after}")
}

/// `code` with the helpers that it calls, which are renamed so that they clash with no kernel's.
pub(crate) fn for_header(code: &str) -> String {
    format!("{FIND_HELIUM}{}", with_helpers(code).replace("cpu_", "tosa_u55_cpu_"))
}

/// `code`, after the helpers that it needs.
fn with_helpers(code: &str) -> String {
    let defined =
        |source| definitions_for(code, source).iter().map(|it| format!("\n{it}\n")).join("");
    let (mut plain, mut vectors) = (defined(C_SOURCE), defined(HELIUM_SOURCE));
    if code.contains(IF_HELIUM) {
        // Clang warns of a helper whose only loop Helium has replaced.
        plain = plain.replace("static inline", "__attribute__((unused)) static inline");
    }
    if !vectors.is_empty() {
        let stand_ins = "#define cpu_copy memcpy\n#define cpu_fill memset\n";
        let copies = words(&vectors).any(|word| ["cpu_copy", "cpu_fill"].contains(&word));
        let otherwise = if copies { format!("#else\n{stand_ins}") } else { String::new() };
        vectors = format!("\n{IF_HELIUM}{}{otherwise}#endif\n", vectors.trim_start());
    }
    format!("{plain}{vectors}{code}")
}

pub(super) fn call(name: &str, routine: &Routine, pointers: &[impl Display]) -> String {
    let arguments = routine.parameters().zip(pointers).map(|(buffer, pointer)| {
        let constness = if routine.results.contains(&buffer) { "" } else { "const " };
        let cell = routine.buffers[buffer].cell;
        // `-Wcast-align` would doubt the alignment.
        let detour = if cell.size() > 1 { format!("({constness}void *)") } else { String::new() };
        format!("({constness}{} *){detour}({pointer})", cell_names(cell).0)
    });
    format!("cpu_{name}({})", arguments.format(", "))
}

fn function(printer: &Printer<'_>, lines: &mut Lines, name: &str) {
    let routine = printer.routine;
    let parameters =
        routine.parameters().map(|buffer| printer.pointer_type(buffer) + printer.name(buffer));
    let result = if routine.can_fail() { "bool" } else { "void" };
    lines.push("");
    lines.text += &format!("/* {} */\n", textwrap::wrap(&routine.summary, 94).join("\n * "));
    // Inlined, kernels would share one large frame and vanish from a profiler's view.
    lines.push("__attribute__((noinline))");
    lines.signature(&format!("static {result} cpu_{name}"), &parameters.collect_vec(), "");
    lines.push("{");
    let has_vectors = !cost::vector_loops(routine).is_empty();
    let (alarms, is_redone) = (cost::alarms(routine), cost::is_redone(routine));
    if has_vectors {
        lines.text += IF_HELIUM;
        if alarms != 0 {
            lines.push(format!("cpu_clear_alarms({alarms:#x});"));
        }
        lines.push("{");
        statements(printer, lines, &routine.body, Some(1));
        lines.push("}");
        if is_redone {
            lines.push(format!("if (!cpu_has_alarm({alarms:#x})) {{"));
            lines.push(if routine.can_fail() { "return true;" } else { "return;" });
            lines.push("}");
        }
        lines.text += if is_redone { "#endif\n" } else { "#else\n" };
    }
    statements(printer, lines, &routine.body, None);
    if has_vectors && !is_redone {
        lines.text += "#endif\n";
    }
    if routine.can_fail() {
        lines.push("return true;");
    }
    lines.push("}");
}

/// `runs` is how often they run, or `None` where no loop is to have a Helium form.
fn statements(printer: &Printer<'_>, lines: &mut Lines, list: &[Statement], runs: Option<u64>) {
    let routine = printer.routine;
    for statement in list {
        let plan = runs.and_then(|runs| cost::vector_loop(routine, statement, runs));
        if let (Some(plan), Statement::For { body, .. }) = (&plan, statement) {
            let counter = &routine.locals[plan.counter].name;
            lines.push("{");
            lines.push(format!("int32_t {counter} = 0;"));
            helium::write(printer, plan, lines);
            if plan.ends_plainly() {
                lines.push(format!("for (; {counter} < {}; {counter}++) {{", plan.count));
                statements(printer, lines, &body.statements, None);
                lines.push("}");
            }
            lines.push("}");
            continue;
        }
        lines.push(printer.first_line(statement));
        match *statement {
            Statement::For { ref body, .. } | Statement::If(_, ref body) => {
                statements(printer, lines, &body.statements, runs.and(Some(body.runs)));
            }
            Statement::FailIf(..) => lines.push("return false;"),
            Statement::Adopt { to, from } => {
                let size = routine.buffers[to].size();
                lines.push(bulk(COPY, printer.name(to), printer.name(from), size));
            }
            _ => continue,
        }
        lines.push("}");
    }
}
