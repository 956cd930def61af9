//! Kernels as C99.
//!
//! The scratch is an array of bytes, so wider elements are reached through `may_alias` types.

use std::fmt::Display;

use itertools::Itertools;

use super::text::{Lines, definitions_for, infix, words};
use crate::cpu::expr::{Buffer, Expr};
use crate::cpu::helpers::C_SOURCE;
use crate::cpu::routine::{Address, Routine, Statement};
use crate::cpu::word::{Cell, Type, Word, float};

/// Around code with floats.
const UNFUSED: [&str; 2] = [
    "
/* A fused multiply-add rounds once, where the model rounds twice. */
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC push_options
#pragma GCC optimize(\"fp-contract=off\")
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

pub(super) fn library<'r>(kernels: impl Iterator<Item = (&'r str, &'r Routine)>) -> String {
    let mut lines = Lines::default();
    for (name, routine) in kernels {
        Printer { routine }.function(&mut lines, name);
    }
    let helpers = definitions_for(&lines.text, C_SOURCE);
    let code: String =
        helpers.iter().flat_map(|&helper| ["\n", helper, "\n"]).chain([&*lines.text]).collect();
    let has_floats = words(&code).any(|word| word == "float");
    let (math, [before, after]) =
        if has_floats { ("#include <math.h>\n", UNFUSED) } else { ("", [""; 2]) };
    format!(
        "{math}#include <stdbool.h>\n#include <stdint.h>\n#include <string.h>\n{before}{code}{after}"
    )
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

fn type_name(kind: Type) -> &'static str {
    match kind {
        Type::Bool => "bool",
        Type::I32 => "int32_t",
        Type::I64 => "int64_t",
        Type::F32 => "float",
    }
}

/// What a pointer points to, and the plain type.
fn cell_names(cell: Cell) -> (&'static str, &'static str) {
    match cell {
        Cell::I8 => ("int8_t", "int8_t"),
        Cell::U8 => ("uint8_t", "uint8_t"),
        Cell::I16 => ("cpu_i16", "int16_t"),
        Cell::U16 => ("cpu_u16", "uint16_t"),
        Cell::I32 => ("cpu_i32", "int32_t"),
        Cell::I64 => ("cpu_i64", "int64_t"),
        Cell::F32 => ("cpu_f32", "float"),
    }
}

fn literal(kind: Type, word: Word) -> String {
    match kind {
        Type::Bool => (word != 0).to_string(),
        Type::I32 if word == i64::from(i32::MIN) => "INT32_MIN".into(),
        Type::I32 => word.to_string(),
        Type::I64 if word == i64::MIN => "INT64_MIN".into(),
        Type::I64 => format!("{}INT64_C({})", if word < 0 { "-" } else { "" }, word.abs()),
        Type::F32 => match float(word) {
            f32::INFINITY => "INFINITY".into(),
            f32::NEG_INFINITY => "-INFINITY".into(),
            value if value.is_nan() => "NAN".into(),
            value => format!("{value:?}f"),
        },
    }
}

struct Printer<'r> {
    routine: &'r Routine,
}

impl Printer<'_> {
    fn function(&self, lines: &mut Lines, name: &str) {
        let routine = self.routine;
        let parameters = routine.parameters().map(|buffer| {
            let constness = if routine.results.contains(&buffer) { "" } else { "const " };
            let (pointee, _) = cell_names(routine.buffers[buffer].cell);
            format!("{constness}{pointee} *{}", self.name(buffer))
        });
        let result = if routine.can_fail() { "bool" } else { "void" };
        lines.push("");
        lines.text += &format!("/* {} */\n", textwrap::wrap(&routine.summary, 94).join("\n * "));
        // Inlined, kernels would share one large frame and vanish from a profiler's view.
        lines.push("__attribute__((noinline))");
        lines.signature(&format!("static {result} cpu_{name}"), &parameters.collect_vec(), "");
        lines.push("{");
        self.statements(lines, &routine.body);
        if routine.can_fail() {
            lines.push("return true;");
        }
        lines.push("}");
    }

    fn name(&self, buffer: Buffer) -> &str {
        &self.routine.buffers[buffer].name
    }

    fn statements(&self, lines: &mut Lines, statements: &[Statement]) {
        let Routine { locals, buffers, .. } = self.routine;
        for statement in statements {
            lines.push(match statement {
                Statement::Let(variable, value) => {
                    let (local, kind) = (&locals[*variable], type_name(value.kind()));
                    let constness = if local.changes { "" } else { "const " };
                    format!("{constness}{kind} {} = {};", local.name, self.expr(value))
                }
                Statement::Set(variable, value) => {
                    format!("{} = {};", locals[*variable].name, self.expr(value))
                }
                Statement::Store(to, value) => {
                    format!(
                        "{}[{}] = {};",
                        self.name(to.buffer),
                        self.expr(&to.index),
                        self.stored(to, value)
                    )
                }
                Statement::For { counter, count, .. } => {
                    let (counter, count) = (&locals[*counter].name, self.operand(count));
                    format!("for (int32_t {counter} = 0; {counter} < {count}; {counter}++) {{")
                }
                Statement::If(condition, _) | Statement::FailIf(condition, _) => {
                    format!("if ({}) {{", self.expr(condition))
                }
                Statement::Copy { to, from, count } => {
                    let size = count * buffers[to.buffer].cell.size();
                    format!("memcpy({}, {}, {size});", self.pointer(to), self.pointer(from))
                }
                Statement::Adopt { to, from } => {
                    format!("if ({} != {}) {{", self.name(*to), self.name(*from))
                }
                Statement::Fill { to, byte } => {
                    format!("memset({}, {byte}, {});", self.name(*to), buffers[*to].size())
                }
            });
            match statement {
                Statement::For { body, .. } | Statement::If(_, body) => {
                    self.statements(lines, &body.statements);
                }
                Statement::FailIf(..) => lines.push("return false;"),
                Statement::Adopt { to, from } => {
                    let size = buffers[*to].size();
                    lines.push(format!(
                        "memcpy({}, {}, {size});",
                        self.name(*to),
                        self.name(*from)
                    ));
                }
                _ => continue,
            }
            lines.push("}");
        }
    }

    fn pointer(&self, address: &Address) -> String {
        match address.index.constant() {
            Some(0) => self.name(address.buffer).into(),
            _ => format!("&{}[{}]", self.name(address.buffer), self.expr(&address.index)),
        }
    }

    /// `value`, narrowed to the cell if it is not of that type.
    fn stored(&self, to: &Address, value: &Expr) -> String {
        let cell = self.routine.buffers[to.buffer].cell;
        match value {
            Expr::Constant(..) => self.expr(value),
            Expr::Load(own, ..) if *own == cell => self.expr(value),
            _ if cell.size() >= 4 => self.expr(value),
            Expr::Convert(_, inner) => format!("({}){}", cell_names(cell).1, self.operand(inner)),
            _ => format!("({}){}", cell_names(cell).1, self.operand(value)),
        }
    }

    fn operand(&self, expr: &Expr) -> String {
        match expr {
            Expr::Binary(..) | Expr::Select(_) => format!("({})", self.expr(expr)),
            _ => self.expr(expr),
        }
    }

    fn expr(&self, expr: &Expr) -> String {
        match expr {
            Expr::Constant(kind, word) => literal(*kind, *word),
            Expr::Variable(_, variable) => self.routine.locals[*variable].name.clone(),
            Expr::Load(_, buffer, index) => format!("{}[{}]", self.name(*buffer), self.expr(index)),
            Expr::Negate(operand) => {
                let sign = if operand.kind() == Type::Bool { '!' } else { '-' };
                format!("{sign}{}", self.operand(operand))
            }
            Expr::Convert(kind, operand) => {
                format!("({}){}", type_name(*kind), self.operand(operand))
            }
            Expr::Binary(operator, operands) => {
                let is_loose = |operand: &Expr| matches!(operand, Expr::Select(_));
                infix(*operator, operands, |operand| self.expr(operand), is_loose)
            }
            Expr::Select(operands) => {
                let [condition, then, otherwise] =
                    operands.each_ref().map(|part| self.operand(part));
                format!("{condition} ? {then} : {otherwise}")
            }
            Expr::Call(helper, arguments) => {
                let prefix = if helper.is_in_libm() { "" } else { "cpu_" };
                let arguments = arguments.iter().map(|argument| self.expr(argument));
                format!("{prefix}{}({})", helper.name(), arguments.format(", "))
            }
        }
    }
}
