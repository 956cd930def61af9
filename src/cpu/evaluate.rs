//! Runs a routine on the host, over the firmware's memory.
//!
//! Each statement and expression becomes a closure, so that the tree is inspected only once.

use std::cell::Cell as Flag;
use std::ops::Range;

use itertools::iproduct;

use super::expr::{Expr, Variable};
use super::opaque::{Opaque, stand_in};
use super::routine::{Address, Failure, Routine, Statement};
use super::storage::Place;
use super::table::Table;
use super::word::{Cell, Word, from_float};

struct Machine<'m> {
    locals: Vec<Word>,
    scratch: &'m mut [u8],
    weights: &'m [u8],
    /// Set by a load from outside its tensor.
    strayed: Flag<bool>,
}

/// Where a buffer lies.
#[derive(Clone, Copy, Default, PartialEq)]
struct Region {
    in_weights: bool,
    start: usize,
    size: usize,
}

type Value = Box<dyn Fn(&Machine<'_>) -> Word>;
type Action = Box<dyn Fn(&mut Machine<'_>) -> Result<(), Failure>>;

impl Region {
    /// The bytes of `count` elements of `width`, if they are inside.
    #[inline(always)]
    fn span(self, index: Word, count: usize, width: usize) -> Option<Range<usize>> {
        let offset = (index as u32 as usize) * width;
        let end = offset + count * width;
        if end <= self.size { Some(self.start + offset..self.start + end) } else { None }
    }

    fn overlaps(self, other: Self) -> bool {
        self.in_weights == other.in_weights
            && self.start < other.start + other.size
            && other.start < self.start + self.size
    }
}

pub(super) fn run(
    routine: &Routine,
    scratch: &mut [u8],
    weights: &[u8],
    operands: &[Place],
    results: &[u64],
) -> Result<(), Failure> {
    if (operands.len(), results.len()) != (routine.operands.len(), routine.results.len()) {
        return Err(Failure::Misplaced);
    }
    let mut regions = vec![Region::default(); routine.buffers.len()];
    let places = operands.iter().copied().chain(results.iter().map(|&at| Place::Scratch(at)));
    for (buffer, place) in routine.parameters().zip(places) {
        let (memory, in_weights) = (&routine.buffers[buffer], matches!(place, Place::Weights(_)));
        let (Place::Scratch(start) | Place::Weights(start)) = place;
        let available = if in_weights { weights.len() } else { scratch.len() } as u64;
        if start % memory.cell.size() != 0 || start.saturating_add(memory.size()) > available {
            return Err(Failure::Misplaced);
        }
        regions[buffer] =
            Region { in_weights, start: start as usize, size: memory.size() as usize };
    }
    if clobbers(routine, &regions) {
        return Err(Failure::Misplaced);
    }

    if let Some(opaque) = &routine.opaque {
        play_stand_in(routine, opaque, &regions, scratch, weights);
        return Ok(());
    }

    let slots = routine.locals.len();
    let mut compiler = Compiler { routine, regions, slots, innermost: None };
    let body = compiler.statements(&routine.body);
    let locals = vec![0; compiler.slots];
    let mut machine = Machine { locals, scratch, weights, strayed: Flag::new(false) };
    perform(&body, &mut machine)?;
    if machine.strayed.get() { Err(Failure::Misplaced) } else { Ok(()) }
}

fn play_stand_in(
    routine: &Routine,
    opaque: &Opaque,
    regions: &[Region],
    scratch: &mut [u8],
    weights: &[u8],
) {
    let read = |&buffer: &usize| {
        let Region { in_weights, start, size } = regions[buffer];
        (if in_weights { weights } else { &*scratch })[start..][..size].to_vec()
    };
    let operands: Vec<_> = routine.operands.iter().map(read).collect();
    for (result, &buffer) in routine.results.iter().enumerate() {
        let count = routine.buffers[buffer].count as usize;
        let bytes = stand_in(&operands, result, opaque.tensors[buffer].0, count);
        scratch[regions[buffer].start..][..bytes.len()].copy_from_slice(&bytes);
    }
}

/// Whether a result overlaps a tensor that it must not.
fn clobbers(routine: &Routine, regions: &[Region]) -> bool {
    iproduct!(&routine.results, routine.parameters()).any(|(&result, other)| {
        let is_replaced =
            Some(other) == routine.in_place && regions[other].start == regions[result].start;
        other != result && regions[other].overlaps(regions[result]) && !is_replaced
    })
}

#[inline(always)]
fn perform(actions: &[Action], machine: &mut Machine<'_>) -> Result<(), Failure> {
    for action in actions {
        action(machine)?;
    }
    Ok(())
}

struct Compiler<'r> {
    routine: &'r Routine,
    regions: Vec<Region>,
    /// The routine's variables, and then one for each value that is hoisted out of a loop.
    slots: usize,
    /// The counter of the loop being compiled, and what to do before that loop.
    innermost: Option<(Variable, Vec<Action>)>,
}

impl Compiler<'_> {
    fn statements(&mut self, statements: &[Statement]) -> Vec<Action> {
        statements.iter().map(|statement| self.statement(statement)).collect()
    }

    fn statement(&mut self, statement: &Statement) -> Action {
        match statement {
            Statement::Let(variable, value) | Statement::Set(variable, value) => {
                assign(*variable, self.value(value))
            }
            Statement::Store(to, value) => {
                let (region, index, value) =
                    (self.regions[to.buffer], self.value(&to.index), self.value(value));
                match self.routine.buffers[to.buffer].cell.size() {
                    1 => store::<1>(region, index, value),
                    2 => store::<2>(region, index, value),
                    4 => store::<4>(region, index, value),
                    _ => store::<8>(region, index, value),
                }
            }
            &Statement::For { counter, count, ref body } => {
                let outer = self.innermost.replace((counter, Vec::new()));
                let body = self.statements(&body.statements);
                let (_, hoisted) =
                    std::mem::replace(&mut self.innermost, outer).unwrap_or_default();
                Box::new(move |machine| {
                    perform(&hoisted, machine)?;
                    for turn in 0..count {
                        machine.locals[counter] = turn;
                        perform(&body, machine)?;
                    }
                    Ok(())
                })
            }
            Statement::If(condition, body) => {
                let (holds, body) = (self.value(condition), self.statements(&body.statements));
                Box::new(
                    move |machine| {
                        if holds(machine) != 0 { perform(&body, machine) } else { Ok(()) }
                    },
                )
            }
            &Statement::FailIf(ref condition, failure) => {
                let holds = self.value(condition);
                Box::new(move |machine| if holds(machine) != 0 { Err(failure) } else { Ok(()) })
            }
            Statement::Copy { to, from, count } => self.copy(to, from, *count),
            &Statement::Adopt { to, from } if self.regions[to] == self.regions[from] => {
                Box::new(|_| Ok(()))
            }
            &Statement::Adopt { to, from } => {
                let [target, source] = [to, from].map(|buffer| Address { buffer, index: 0.into() });
                self.copy(&target, &source, self.routine.buffers[to].count)
            }
            &Statement::Fill { to, byte } => {
                let Region { start, size, .. } = self.regions[to];
                Box::new(move |machine| {
                    machine.scratch[start..][..size].fill(byte);
                    Ok(())
                })
            }
        }
    }

    fn copy(&mut self, to: &Address, from: &Address, count: u64) -> Action {
        let width = self.routine.buffers[to.buffer].cell.size() as usize;
        let (target, source) = (self.regions[to.buffer], self.regions[from.buffer]);
        let (at, start, count) = (self.value(&to.index), self.value(&from.index), count as usize);
        Box::new(move |machine| {
            let to = target.span(at(machine), count, width).ok_or(Failure::Misplaced)?;
            let from = source.span(start(machine), count, width).ok_or(Failure::Misplaced)?;
            if source.in_weights {
                machine.scratch[to].copy_from_slice(&machine.weights[from]);
            } else {
                machine.scratch.copy_within(from, to.start);
            }
            Ok(())
        })
    }

    fn value(&mut self, expr: &Expr) -> Value {
        match expr {
            &Expr::Constant(_, word) => Box::new(move |_| word),
            &Expr::Variable(_, variable) => Box::new(move |machine| machine.locals[variable]),
            Expr::Load(_, buffer, index) if self.routine.buffers[*buffer].table.is_some() => {
                let values = self.routine.buffers[*buffer].table.map_or(Vec::new(), Table::values);
                let index = self.value(index);
                Box::new(move |machine| {
                    let value = values.get(index(machine) as usize);
                    machine.strayed.set(machine.strayed.get() || value.is_none());
                    value.map_or(0, |&value| from_float(value))
                })
            }
            Expr::Load(cell, buffer, index) => {
                let (region, index) = (self.regions[*buffer], self.value(index));
                match cell {
                    Cell::I8 => load(region, index, i8::from_le_bytes),
                    Cell::U8 => load(region, index, u8::from_le_bytes),
                    Cell::I16 => load(region, index, i16::from_le_bytes),
                    Cell::U16 => load(region, index, u16::from_le_bytes),
                    Cell::I32 => load(region, index, i32::from_le_bytes),
                    Cell::F32 => load(region, index, u32::from_le_bytes),
                    Cell::I64 => load(region, index, i64::from_le_bytes),
                }
            }
            Expr::Negate(operand) => {
                let (kind, operand) = (operand.kind(), self.value(operand));
                Box::new(move |machine| kind.negated(operand(machine)))
            }
            &Expr::Convert(kind, ref operand) => {
                let operand = self.value(operand);
                Box::new(move |machine| kind.converted(operand(machine)))
            }
            Expr::Binary(..) if expr.affine().is_some() => {
                self.affine(expr.affine().unwrap_or_default())
            }
            Expr::Binary(operator, operands) => {
                let apply = operator.function(operands[0].kind());
                if let [Expr::Variable(_, a), Expr::Variable(_, b)] = **operands {
                    return Box::new(move |machine| apply(machine.locals[a], machine.locals[b]));
                }
                let [a, b] = operands.each_ref().map(|operand| self.value(operand));
                Box::new(move |machine| apply(a(machine), b(machine)))
            }
            Expr::Select(operands) => {
                let [holds, then, otherwise] =
                    operands.each_ref().map(|operand| self.value(operand));
                Box::new(
                    move |machine| {
                        if holds(machine) != 0 { then(machine) } else { otherwise(machine) }
                    },
                )
            }
            Expr::Call(helper, arguments) => {
                let apply = helper.function();
                let arguments: Vec<_> =
                    arguments.iter().map(|operand| self.value(operand)).collect();
                Box::new(move |machine| {
                    let mut words = [0; 4];
                    for position in 0..arguments.len() {
                        words[position] = arguments[position](machine);
                    }
                    apply(&words)
                })
            }
        }
    }

    /// The terms that the innermost loop leaves alone are added up before it.
    fn affine(&mut self, (offset, terms): (i64, Vec<(Variable, i64)>)) -> Value {
        let Some((counter, hoisted)) = &mut self.innermost else { return weighted(offset, terms) };
        let is_fixed = |&(variable, _): &(Variable, i64)| {
            variable < *counter && !self.routine.locals[variable].changes
        };
        let (fixed, moving): (Vec<_>, Vec<_>) = terms.into_iter().partition(is_fixed);
        let base = self.slots;
        self.slots += 1;
        hoisted.push(assign(base, weighted(offset, fixed)));
        match moving[..] {
            [(variable, factor)] => {
                Box::new(move |machine| machine.locals[base] + machine.locals[variable] * factor)
            }
            _ => weighted(0, moving.into_iter().chain([(base, 1)]).collect()),
        }
    }
}

fn weighted(offset: i64, terms: Vec<(Variable, i64)>) -> Value {
    Box::new(move |machine| {
        terms
            .iter()
            .fold(offset, |sum, &(variable, factor)| sum + machine.locals[variable] * factor)
    })
}

fn assign(variable: Variable, value: Value) -> Action {
    Box::new(move |machine| {
        machine.locals[variable] = value(machine);
        Ok(())
    })
}

fn load<const WIDTH: usize, T: Into<Word>>(
    region: Region,
    index: Value,
    decode: impl Fn([u8; WIDTH]) -> T + 'static,
) -> Value {
    Box::new(move |machine| {
        let memory: &[u8] = if region.in_weights { machine.weights } else { machine.scratch };
        let Some(span) = region.span(index(machine), 1, WIDTH) else {
            machine.strayed.set(true);
            return 0;
        };
        memory[span].first_chunk().map_or(0, |&bytes| decode(bytes).into())
    })
}

fn store<const WIDTH: usize>(region: Region, index: Value, value: Value) -> Action {
    Box::new(move |machine| {
        let span = region.span(index(machine), 1, WIDTH).ok_or(Failure::Misplaced)?;
        let bytes = value(machine).to_le_bytes();
        machine.scratch[span].copy_from_slice(&bytes[..WIDTH]);
        Ok(())
    })
}
