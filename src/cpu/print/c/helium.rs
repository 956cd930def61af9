//! The Helium form of a loop, as C.
//!
//! GCC does not see the argument of an intrinsic as an address, and would compute each afresh. So
//! a load or store has a *cursor*: a pointer that moves on after each use, which is free.

use itertools::Itertools;

use super::scalar::Printer;
use crate::cpu::expr::{Expr, Variable};
use crate::cpu::helium::{Loop, Pass, Search, Step, Vector};
use crate::cpu::print::text::Lines;
use crate::cpu::routine::{Address, Statement};
use crate::cpu::word::Type;

/// Leaves the counter at the first turn that is still to be done.
pub(super) fn write(scalar: &Printer<'_>, plan: &Loop<'_>, lines: &mut Lines) {
    let name = |variable: Variable| &scalar.routine.locals[variable].name;
    let counter = name(plan.counter);
    if let Some(Search { variable, keeps_nan, .. }) = plan.search {
        lines.push(format!("float32x4_t lanes = vdupq_n_f32({});", name(variable)));
        let start = if keeps_nan { "lanes" } else { "vdupq_n_f32(0.0f)" };
        lines.push(format!("float32x4_t probe = {start};"));
    }
    let mut cursors = Vec::new();
    for pass in &plan.passes() {
        let Pass { start, end, width, .. } = *pass;
        let mut turn = Turn { scalar, plan, pass, lines, cursors: &mut cursors };
        turn.place_cursors(&plan.steps, plan.counter, start, width);
        if plan.is_wary {
            // With two ways out of a loop, GCC would keep a second count for the other.
            let done = format!("{counter} = {end} - ahead;");
            turn.lines.push(format!("int32_t ahead = {end};"));
            turn.lines.push(format!("for (; ahead != 0; ahead -= {width}) {{"));
            turn.lines.push("cpu_advance(ahead, 0);");
            turn.lines.push(&done);
            turn.steps(&plan.steps);
            lines.push("}");
            lines.push(done);
        } else {
            turn.lines.push(format!("for (; {counter} < {end}; {counter} += {width}) {{"));
            turn.steps(&plan.steps);
            lines.push("}");
        }
        cursors.iter_mut().for_each(|cursor| cursor.site = None);
    }
    if let Some(Search { variable, extreme, .. }) = plan.search {
        let best = name(variable);
        lines.push(format!("const float found = v{extreme}nmvq_f32({best}, lanes);"));
        lines.push("if (found != 0.0f && !cpu_is_nan_x4(probe)) {");
        lines.push(format!("{best} = found;"));
        lines.push("} else {");
        lines.push(format!("{counter} = 0;"));
        lines.push("}");
    }
}

struct Cursor<'p> {
    /// The [`Vector::Pointer`] that it stands for, until its pass ends.
    site: Option<&'p Vector>,
    name: String,
    /// The elements from one turn of the innermost loop to the next, if it lasts that long.
    per_turn: Option<i64>,
}

struct Turn<'t, 'p> {
    scalar: &'t Printer<'t>,
    plan: &'p Loop<'p>,
    pass: &'t Pass,
    lines: &'t mut Lines,
    cursors: &'t mut Vec<Cursor<'p>>,
}

/// Each pointer to elements side by side, with the first. A gather cannot move its pointer.
fn sites<'p>(vectors: impl IntoIterator<Item = &'p Vector>) -> Vec<(&'p Vector, &'p Address)> {
    let mut found = Vec::new();
    for vector in vectors {
        vector.walk(&mut |part| {
            if let Vector::Pointer { first, stride: 1 } = part {
                found.push((part, first));
            }
        });
    }
    found
}

impl<'p> Turn<'_, 'p> {
    /// Before a loop whose `counter` goes from `start` by `step`, for the indices that follow it.
    fn place_cursors(&mut self, body: &'p [Step<'p>], counter: Variable, start: i64, step: i64) {
        for (site, first) in sites(body.iter().flat_map(Step::vectors)) {
            let Some((offset, terms)) = first.index.affine() else { continue };
            let (own, others): (Vec<_>, Vec<_>) = terms.into_iter().partition(|it| it.0 == counter);
            if others.iter().all(|&(variable, _)| variable < counter) {
                let factor: i64 = own.iter().map(|term| term.1).sum();
                let index = others.into_iter().fold(Expr::from(0), |sum, (variable, factor)| {
                    sum + Expr::Variable(Type::I32, variable) * factor
                });
                let first =
                    Address { buffer: first.buffer, index: index + (offset + factor * start) };
                self.declare(site, &first, Some(factor * step));
            }
        }
    }

    fn declare(&mut self, site: &'p Vector, first: &Address, per_turn: Option<i64>) {
        let name = format!("at{}", self.cursors.len());
        let kind = self.scalar.pointer_type(first.buffer);
        let pointer = self.pointer(first, self.pass.leads[0]);
        self.lines.push(format!("{kind}{name} = {pointer};"));
        self.cursors.push(Cursor { site: Some(site), name, per_turn });
    }

    fn pointer(&self, first: &Address, ahead: i64) -> String {
        self.scalar.pointer(&Address { buffer: first.buffer, index: &first.index + ahead })
    }

    fn cursor(&self, site: &Vector) -> Option<&Cursor<'p>> {
        self.cursors.iter().find(|cursor| cursor.site.is_some_and(|own| std::ptr::eq(own, site)))
    }

    fn steps(&mut self, steps: &'p [Step<'p>]) {
        let Loop { lane, alarms, is_wary, .. } = *self.plan;
        for step in steps {
            match step {
                Step::Uniform(statement, body) => {
                    if let Statement::For { counter, .. } = statement {
                        self.place_cursors(body, *counter, 0, 1);
                    }
                    self.lines.push(self.scalar.first_line(statement));
                    if !statement.is_simple() {
                        self.steps(body);
                        self.lines.push("}");
                    }
                }
                Step::Let(variable, kind, value) => {
                    let local = &self.scalar.routine.locals[*variable];
                    let constness = if local.changes { "" } else { "const " };
                    let head = format!("{constness}{} {}", lane.c_type(*kind), local.name);
                    self.each([value], |[value], copy| format!("{head}_{copy} = {value};"));
                }
                Step::Set(variable, value) => {
                    let name = &self.scalar.routine.locals[*variable].name;
                    self.each([value], |[value], copy| format!("{name}_{copy} = {value};"));
                }
                Step::Serial(statement, varying) => {
                    let (routine, counter) = (self.scalar.routine, self.plan.counter);
                    let name = |variable: Variable| &routine.locals[variable].name;
                    for (copy, lead) in self.pass.leads.iter().enumerate() {
                        let own =
                            varying.iter().map(|&it| (it, format!("{}_{copy}[lane]", name(it))));
                        let turn = (counter, format!("({} + {lead} + lane)", name(counter)));
                        let printer = Printer { routine, renamed: own.chain([turn]).collect() };
                        self.lines.push(format!(
                            "for (int32_t lane = 0; lane < {}; lane++) {{",
                            lane.count()
                        ));
                        self.lines.push(printer.first_line(statement));
                        self.lines.push("}");
                    }
                }
                Step::Fold(code) => self.each([code], |[code], _| code + ";"),
                Step::Store(kind, value, store) if is_wary => {
                    let kind = lane.c_type(*kind);
                    self.each([value], |[it], copy| format!("const {kind} stored_{copy} = {it};"));
                    // The flags must not be read before the values have been computed.
                    let uses = (0..self.pass.leads.len()).map(|it| format!("\"w\"(stored_{it})"));
                    self.lines.push(format!("__asm__ volatile(\"\" : : {});", uses.format(", ")));
                    for line in [&format!("if (cpu_has_alarm({alarms:#x})) {{"), "break;", "}"] {
                        self.lines.push(line);
                    }
                    self.each([store], |[it], copy| {
                        it.replace("$value", &format!("stored_{copy}")) + ";"
                    });
                }
                Step::Store(_, value, store) => {
                    self.each([value, store], |[value, it], _| it.replace("$value", &value) + ";");
                }
            }
        }
    }

    /// A line for each vector of the turn, which is made of the text of `parts`.
    fn each<const N: usize>(
        &mut self,
        parts: [&'p Vector; N],
        line: impl Fn([String; N], usize) -> String,
    ) {
        let (sites, leads) = (sites(parts), &self.pass.leads);
        for &(site, first) in &sites {
            if leads.len() > 1 && self.cursor(site).is_none() {
                self.declare(site, first, None);
            }
        }
        for (copy, lead) in leads.iter().enumerate() {
            self.lines.push(line(parts.map(|part| self.text(part, copy)), copy));
            for &(site, first) in &sites {
                let Some(Cursor { name, per_turn, .. }) = self.cursor(site) else { continue };
                let distance = match leads.get(copy + 1) {
                    Some(next) => next - lead,
                    None => per_turn.map_or(0, |turn| turn - (lead - leads[0])),
                };
                if distance != 0 {
                    let bits = 8 * self.scalar.routine.buffers[first.buffer].cell.size();
                    let low = if bits < self.plan.lane.0.into() { "_low" } else { "" };
                    self.lines.push(format!("cpu_advance{low}({name}, {distance});"));
                }
            }
        }
    }

    /// For vector number `copy` of a turn.
    fn text(&self, vector: &Vector, copy: usize) -> String {
        let lead = self.pass.leads[copy];
        match vector {
            Vector::Scalar(expr) => self.scalar.operand(expr),
            Vector::Variable(variable) => {
                format!("{}_{copy}", self.scalar.routine.locals[*variable].name)
            }
            Vector::Counter => {
                self.scalar.operand(&(Expr::Variable(Type::I32, self.plan.counter) + lead))
            }
            Vector::Pointer { first, stride } => match self.cursor(vector) {
                Some(cursor) => cursor.name.clone(),
                None => self.pointer(first, lead * stride),
            },
            Vector::Code { text, operands, .. } => {
                operands.iter().enumerate().fold(text.clone(), |text, (number, operand)| {
                    text.replace(&format!("${number}"), &self.text(operand, copy))
                })
            }
        }
    }
}
