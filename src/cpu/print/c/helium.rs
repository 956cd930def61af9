//! The Helium form of a loop, as C.

use super::scalar::Printer;
use crate::cpu::expr::{Expr, Variable};
use crate::cpu::helium::{Loop, Step, Vector};
use crate::cpu::print::text::Lines;
use crate::cpu::routine::{Address, Statement};
use crate::cpu::word::Type;

pub(super) struct Vectors<'p> {
    pub scalar: &'p Printer<'p>,
    pub plan: &'p Loop<'p>,
}

impl Vectors<'_> {
    /// It leaves the counter at the first turn that it has not done.
    pub(super) fn write(&self, lines: &mut Lines) {
        let Loop { counter, count, lane, .. } = *self.plan;
        let (counter, width) = (&self.scalar.routine.locals[counter].name, self.plan.width());
        let last = count - width;
        if self.plan.is_repeatable && count % width != 0 {
            lines.push(format!("for (; {counter} < {count}; {counter} += {width}) {{"));
            lines.push(format!("{counter} = {counter} < {last} ? {counter} : {last};"));
        } else {
            lines.push(format!("for (; {counter} <= {last}; {counter} += {width}) {{"));
        }
        self.steps(lines, &self.plan.steps);
        if let Some((kind, value, store)) = &self.plan.store {
            let (kind, copies) = (lane.c_type(*kind), 0..self.plan.vectors);
            for copy in copies.clone() {
                lines.push(format!("const {kind} stored_{copy} = {};", self.text(value, copy)));
            }
            if self.plan.flushes {
                // The flags must not be read before the values have been computed.
                let uses: Vec<_> =
                    copies.clone().map(|copy| format!("\"w\"(stored_{copy})")).collect();
                lines.push(format!("__asm__ volatile(\"\" : : {});", uses.join(", ")));
                ["if (cpu_has_flushed()) {", "break;", "}"]
                    .iter()
                    .for_each(|line| lines.push(line));
            }
            for copy in copies {
                lines.push(
                    self.text(store, copy).replace("$value", &format!("stored_{copy}")) + ";",
                );
            }
        }
        lines.push("}");
    }

    fn steps(&self, lines: &mut Lines, steps: &[Step<'_>]) {
        for step in steps {
            if let Step::Uniform(statement, body) = step {
                lines.push(self.scalar.first_line(statement));
                if !matches!(statement, Statement::Let(..)) {
                    self.steps(lines, body);
                    lines.push("}");
                }
                continue;
            }
            for copy in 0..self.plan.vectors {
                let (target, value) = match step {
                    Step::Let(variable, kind, value) => {
                        let changes = self.scalar.routine.locals[*variable].changes;
                        let constness = if changes { "" } else { "const " };
                        let kind = self.plan.lane.c_type(*kind);
                        (format!("{constness}{kind} {}", self.name(*variable, copy)), value)
                    }
                    Step::Set(variable, value) => (self.name(*variable, copy), value),
                    Step::Fold(variable, value) => {
                        (self.scalar.routine.locals[*variable].name.clone(), value)
                    }
                    Step::Uniform(..) => continue,
                };
                lines.push(format!("{target} = {};", self.text(value, copy)));
            }
        }
    }

    fn name(&self, variable: Variable, copy: i64) -> String {
        format!("{}_{copy}", self.scalar.routine.locals[variable].name)
    }

    /// For vector number `copy` of a turn.
    fn text(&self, vector: &Vector, copy: i64) -> String {
        let ahead = copy * self.plan.lane.count();
        match vector {
            Vector::Scalar(expr) => self.scalar.operand(expr),
            Vector::Variable(variable) => self.name(*variable, copy),
            Vector::Counter => {
                let counter = Expr::Variable(Type::I32, self.plan.counter);
                self.scalar.operand(&(counter + ahead))
            }
            Vector::Pointer { buffer, index, stride } => {
                self.scalar.pointer(&Address { buffer: *buffer, index: index + ahead * stride })
            }
            Vector::Code { text, operands, .. } => {
                operands.iter().enumerate().fold(text.clone(), |text, (number, operand)| {
                    text.replace(&format!("${number}"), &self.text(operand, copy))
                })
            }
        }
    }
}
