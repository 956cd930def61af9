//! Kernels as `no_std` Rust.
//!
//! They take raw pointers, because a result may lie where an operand does. `core` lacks the
//! functions of `math.h`, so they are declared: the compiler's own runtime has them on bare metal.

use std::collections::BTreeSet;
use std::fmt::Display;

use itertools::Itertools;

use super::text::{Lines, definitions_for, infix};
use crate::cpu::expr::{Buffer, Expr};
use crate::cpu::helpers::{Helper, RUST_SOURCE};
use crate::cpu::routine::{Address, Routine, Statement};
use crate::cpu::table::Table;
use crate::cpu::word::{Cell, Type, Word, float, from_float};

const HEAD: &str = "\
/// The operators that run on the CPU. Each takes aligned pointers to tensors of the stated shapes.
#[allow(unsafe_code, unsafe_op_in_unsafe_fn, unused_assignments, clippy::all, clippy::pedantic)]
mod cpu {
";

pub(super) fn library<'r>(
    kernels: impl Iterator<Item = (&'r str, &'r Routine)>,
    libm: &BTreeSet<Helper>,
    tables: &BTreeSet<Table>,
) -> String {
    let mut lines = Lines::default();
    for (name, routine) in kernels {
        Printer { routine }.function(&mut lines, name);
    }
    for table in tables {
        lines.push("");
        lines.push(format!("static {}: [f32; {}] = [", table.name().to_uppercase(), table.count()));
        lines.list(table.values().into_iter().map(|value| literal(Type::F32, from_float(value))));
        lines.push("];");
    }
    if !libm.is_empty() {
        lines.push("");
        lines.push("unsafe extern \"C\" {");
        for function in libm {
            let parameters = ["x: f32", "y: f32"][..function.parameters().len()].join(", ");
            lines.push(format!("fn {}({parameters}) -> f32;", function.name()));
        }
        lines.push("}");
    }
    let helpers = definitions_for(&lines.text, RUST_SOURCE);
    let helpers = helpers.iter().map(|helper| format!("\n{}\n", helper.replace("pub(super) ", "")));
    let code = lines.text.trim_start().to_owned() + &helpers.collect::<String>();
    format!("{HEAD}{}}}\n", textwrap::indent(&code, "    "))
}

pub(super) fn call(name: &str, pointers: &[impl Display]) -> String {
    let arguments = pointers.iter().map(|pointer| format!("{pointer}.cast()"));
    format!("cpu::{name}({})", arguments.format(", "))
}

fn type_name(kind: Type) -> &'static str {
    match kind {
        Type::Bool => "bool",
        Type::I32 => "i32",
        Type::I64 => "i64",
        Type::F32 => "f32",
    }
}

fn cell_name(cell: Cell) -> &'static str {
    match cell {
        Cell::I8 => "i8",
        Cell::U8 => "u8",
        Cell::I16 => "i16",
        Cell::U16 => "u16",
        _ => type_name(cell.loaded()),
    }
}

fn literal(kind: Type, word: Word) -> String {
    match kind {
        Type::Bool => (word != 0).to_string(),
        Type::I32 => word.to_string(),
        Type::I64 => format!("{word}_i64"),
        Type::F32 => match float(word) {
            f32::INFINITY => "f32::INFINITY".into(),
            f32::NEG_INFINITY => "f32::NEG_INFINITY".into(),
            value if value.is_nan() => "f32::NAN".into(),
            value => format!("{value:?}"),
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
            let access = if routine.results.contains(&buffer) { "mut" } else { "const" };
            format!("{}: *{access} {}", self.name(buffer), cell_name(routine.buffers[buffer].cell))
        });
        let result = if routine.can_fail() { " -> bool" } else { "" };
        lines.push("");
        textwrap::wrap(&routine.summary, 92)
            .iter()
            .for_each(|line| lines.push(format!("// {line}")));
        lines.push("#[inline(never)]");
        lines.signature(
            &format!("pub unsafe fn {name}"),
            &parameters.collect_vec(),
            &format!("{result} {{"),
        );
        for name in routine.tables().into_iter().map(Table::name) {
            lines.push(format!("let {name} = {}.as_ptr();", name.to_uppercase()));
        }
        self.statements(lines, &routine.body);
        if routine.can_fail() {
            lines.push("true");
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
                    let access = if local.changes { "mut " } else { "" };
                    format!("let {access}{}: {kind} = {};", local.name, self.expr(value))
                }
                Statement::Set(variable, value) => {
                    format!("{} = {};", locals[*variable].name, self.expr(value))
                }
                Statement::Store(to, value) => {
                    format!("set({}, {});", self.address(to), self.stored(to, value))
                }
                Statement::For { counter, count, .. } => {
                    format!("for {} in 0..{count} {{", locals[*counter].name)
                }
                Statement::If(condition, _) | Statement::FailIf(condition, _) => {
                    format!("if {} {{", self.expr(condition))
                }
                Statement::Copy { to, from, count } => {
                    format!("copy({}, {}, {count});", self.address(to), self.address(from))
                }
                Statement::Adopt { to, from } => {
                    format!("if !core::ptr::eq({}, {}) {{", self.name(*to), self.name(*from))
                }
                Statement::Fill { to, byte } => {
                    format!("{}.write_bytes({byte}, {});", self.name(*to), buffers[*to].count)
                }
            });
            match statement {
                Statement::For { body, .. } | Statement::If(_, body) => {
                    self.statements(lines, &body.statements);
                }
                Statement::FailIf(..) => lines.push("return false;"),
                Statement::Adopt { to, from } => {
                    let count = buffers[*to].count;
                    lines.push(format!(
                        "copy({}, 0, {}, 0, {count});",
                        self.name(*to),
                        self.name(*from)
                    ));
                }
                _ => continue,
            }
            lines.push("}");
        }
    }

    fn address(&self, address: &Address) -> String {
        format!("{}, {}", self.name(address.buffer), self.expr(&address.index))
    }

    fn get(&self, buffer: Buffer, index: &Expr) -> String {
        format!("get({}, {})", self.name(buffer), self.expr(index))
    }

    /// `value`, narrowed to the cell if it is not of that type.
    fn stored(&self, to: &Address, value: &Expr) -> String {
        let cell = self.routine.buffers[to.buffer].cell;
        match value {
            Expr::Constant(..) => self.expr(value),
            Expr::Load(own, buffer, index) if *own == cell => self.get(*buffer, index),
            _ if cell.size() >= 4 => self.expr(value),
            Expr::Convert(_, inner) => format!("{} as {}", self.operand(inner), cell_name(cell)),
            _ => format!("{} as {}", self.operand(value), cell_name(cell)),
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
            Expr::Load(cell, buffer, index) if cell.size() < 4 => {
                format!("i32::from({})", self.get(*buffer, index))
            }
            Expr::Load(_, buffer, index) => self.get(*buffer, index),
            Expr::Negate(operand) => {
                let sign = if operand.kind() == Type::Bool { '!' } else { '-' };
                format!("{sign}{}", self.operand(operand))
            }
            Expr::Convert(kind, operand) => {
                format!("{} as {}", self.operand(operand), type_name(*kind))
            }
            Expr::Binary(operator, operands) => {
                let is_loose =
                    |operand: &Expr| matches!(operand, Expr::Select(_) | Expr::Convert(..));
                infix(*operator, operands, |operand| self.expr(operand), is_loose)
            }
            Expr::Select(operands) => {
                let [condition, then, otherwise] = operands.each_ref().map(|part| self.expr(part));
                format!("if {condition} {{ {then} }} else {{ {otherwise} }}")
            }
            Expr::Call(helper, arguments) => {
                let arguments = arguments.iter().map(|argument| self.expr(argument));
                format!("{}({})", helper.name(), arguments.format(", "))
            }
        }
    }
}
