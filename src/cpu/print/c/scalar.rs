//! Expressions and single lines of plain C.

use itertools::Itertools;

use crate::cpu::expr::{Buffer, Expr, Variable};
use crate::cpu::helium::SHORT_COPY;
use crate::cpu::print::text::infix;
use crate::cpu::routine::{Address, Routine, Statement};
use crate::cpu::word::{Cell, Type, Word, float};
use crate::ir::HashMap;

fn type_name(kind: Type) -> &'static str {
    match kind {
        Type::Bool => "bool",
        Type::I32 => "int32_t",
        Type::I64 => "int64_t",
        Type::F32 => "float",
    }
}

/// What a pointer points to, and the plain type.
pub(super) fn cell_names(cell: Cell) -> (&'static str, &'static str) {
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

pub(super) fn literal(kind: Type, word: Word) -> String {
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

/// A call that copies or fills `size` bytes.
pub(super) fn bulk([short, long]: [&str; 2], to: &str, from: &str, size: u64) -> String {
    format!("{}({to}, {from}, {size});", if size <= SHORT_COPY { short } else { long })
}

pub(super) const COPY: [&str; 2] = ["memcpy", "cpu_copy"];
const FILL: [&str; 2] = ["memset", "cpu_fill"];

pub(super) struct Printer<'r> {
    pub routine: &'r Routine,
    /// What is printed for a variable, if not its name.
    pub renamed: HashMap<Variable, String>,
}

impl Printer<'_> {
    pub(super) fn name(&self, buffer: Buffer) -> &str {
        &self.routine.buffers[buffer].name
    }

    /// Up to the name of the pointer.
    pub(super) fn pointer_type(&self, buffer: Buffer) -> String {
        let constness = if self.routine.results.contains(&buffer) { "" } else { "const " };
        format!("{constness}{} *", cell_names(self.routine.buffers[buffer].cell).0)
    }

    /// All of a statement that has no body.
    pub(super) fn first_line(&self, statement: &Statement) -> String {
        let Routine { locals, buffers, .. } = self.routine;
        match statement {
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
                let counter = &locals[*counter].name;
                format!("for (int32_t {counter} = 0; {counter} < {count}; {counter}++) {{")
            }
            Statement::If(condition, _) | Statement::FailIf(condition, _) => {
                format!("if ({}) {{", self.expr(condition))
            }
            Statement::Copy { to, from, count } => {
                let size = count * buffers[to.buffer].cell.size();
                bulk(COPY, &self.pointer(to), &self.pointer(from), size)
            }
            Statement::Adopt { to, from } => {
                format!("if ({} != {}) {{", self.name(*to), self.name(*from))
            }
            Statement::Fill { to, byte } => {
                bulk(FILL, self.name(*to), &byte.to_string(), buffers[*to].size())
            }
        }
    }

    pub(super) fn pointer(&self, address: &Address) -> String {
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

    pub(super) fn operand(&self, expr: &Expr) -> String {
        match expr {
            Expr::Binary(..) | Expr::Select(_) => format!("({})", self.expr(expr)),
            _ => self.expr(expr),
        }
    }

    fn expr(&self, expr: &Expr) -> String {
        match expr {
            Expr::Constant(kind, word) => literal(*kind, *word),
            Expr::Variable(_, variable) => {
                self.renamed.get(variable).unwrap_or(&self.routine.locals[*variable].name).clone()
            }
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
