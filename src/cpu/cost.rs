//! What a routine costs on a Cortex-M55: cycles, code and stack.
//!
//! An instruction counts as a cycle. The numbers are fitted to GCC's code at `-O2` with newlib, by
//! `tests/calibration.rs`. They also decide which loops get a Helium form, and how wide it is.

use super::expr::{Expr, Operator};
use super::helium::{self, Lane, Loop, Pass, SHORT_COPY, Step, Vector};
use super::helpers::Helper;
use super::routine::{Body, Routine, Statement};
use super::word::Type;

/// Passing the pointers, and saving and restoring registers.
const CALL: u64 = 12;
/// Setting up a loop's pointers.
const LOOP_ENTRY: u64 = 3;
/// A comparison and a branch.
const BRANCH: u64 = 2;
/// Reading the flags for subnormals, and testing them.
const FLUSH_CHECK: u64 = 3;
/// Starting a search of floats in each lane, and joining the lanes.
const SEARCH: u64 = 14;
/// The most vectors in a turn, and the most that last through an inner loop. Helium has eight
/// registers.
const MAX_VECTORS: u64 = 4;
/// The instructions of a turn that gains little from more vectors, and runs out of registers.
const LONG_TURN: u64 = 32;

/// What an operator saves on each element by joining a chain: a store, a load and a loop's turn.
pub(crate) const PASS_CYCLES: u64 = 1;

/// The cycles of a `memcpy`, which ends byte by byte.
pub(crate) fn copy_cycles(bytes: u64) -> u64 {
    20 + bytes * 9 / 16 + bytes % 4 * 4
}

/// The cycles of one more call of the NPU, whose tensors take `scratch_bytes`.
///
/// It is a guess at the driver and its interrupt, plus a clean and an invalidation of each cache
/// line, at two instructions a time. Past the size of the cache, the whole of it is maintained.
pub(crate) fn npu_call_cycles(scratch_bytes: u64) -> u64 {
    2000 + scratch_bytes.min(32 << 10) / 32 * 4
}

pub(super) fn cycles(routine: &Routine, in_place: bool) -> u64 {
    CALL.saturating_add(Pricing { routine, in_place, helium: true }.total(&routine.body, 1))
}

/// Without Helium.
pub(super) fn plain_cycles(routine: &Routine) -> u64 {
    CALL.saturating_add(Pricing { routine, in_place: false, helium: false }.total(&routine.body, 1))
}

/// The Helium form of `statement`, if that is the fastest way to do it `runs` times.
pub(super) fn vector_loop<'r>(
    routine: &'r Routine,
    statement: &'r Statement,
    runs: u64,
) -> Option<Loop<'r>> {
    Pricing { routine, in_place: false, helium: true }.best(statement, runs).1
}

/// Each that is printed.
pub(super) fn vector_loops(routine: &Routine) -> Vec<Loop<'_>> {
    let (mut loops, mut lists) = (Vec::new(), vec![(&routine.body, 1)]);
    while let Some((list, runs)) = lists.pop() {
        for statement in list {
            match (vector_loop(routine, statement, runs), statement) {
                (Some(plan), _) => loops.push(plan),
                (_, Statement::For { body, .. } | Statement::If(_, body)) => {
                    lists.push((&body.statements, body.runs));
                }
                _ => {}
            }
        }
    }
    loops
}

#[derive(Clone, Copy)]
struct Pricing<'r> {
    routine: &'r Routine,
    in_place: bool,
    helium: bool,
}

impl<'r> Pricing<'r> {
    fn total(self, statements: &'r [Statement], runs: u64) -> u64 {
        let costs = statements.iter().map(|statement| self.best(statement, runs).0);
        costs.fold(0, u64::saturating_add)
    }

    fn best(self, statement: &'r Statement, runs: u64) -> (u64, Option<Loop<'r>>) {
        let own = self.own(statement).saturating_mul(runs);
        let body = match statement {
            Statement::For { body, .. } => body,
            Statement::If(_, body) => {
                return (own.saturating_add(self.total(&body.statements, body.runs)), None);
            }
            _ => return (own, None),
        };
        let plain = self.turns(body);
        let lowered = |lane| helium::lowered(self.routine, statement, lane);
        let vectors = Lane::ALL.into_iter().filter(|_| self.helium).filter_map(lowered);
        let fastest = vectors.map(|plan| self.widened(plan, body)).min_by_key(|(cost, _)| *cost);
        match fastest {
            // Less of a gain is not worth the code.
            Some((cost, plan)) if cost < plain - plain / 4 => {
                (own.saturating_add(cost), Some(plan))
            }
            _ => (own.saturating_add(plain), None),
        }
    }

    fn turns(self, body: &'r Body) -> u64 {
        let ends = body.runs.saturating_mul(turn(&body.statements));
        ends.saturating_add(self.total(&body.statements, body.runs))
    }

    /// `plan` with the best number of vectors to a turn, and all that it then costs.
    fn widened(self, mut plan: Loop<'r>, body: &'r Body) -> (u64, Loop<'r>) {
        let runs = body.runs.max(1) as f64;
        let plain_turn = Self { helium: false, ..self }.turns(body) as f64 / runs;
        let (shared, each) = self.steps(&plan.steps, runs, runs);
        let shared = shared
            + if plan.is_wary { BRANCH + FLUSH_CHECK } else { turn(&body.statements) } as f64;
        let entry = (cursors(&plan.steps) + u64::from(plan.search.is_some()) * SEARCH) as f64;
        let kept = plan.steps.iter().filter(|step| match step {
            Step::Let(variable, ..) => self.routine.locals[*variable].changes,
            _ => false,
        });
        let kept = kept.count() as u64;
        let most = (MAX_VECTORS / kept.max(1)).min(LONG_TURN / innermost(&plan.steps).max(1));
        let mut best = (f64::INFINITY, 1);
        for vectors in 1..=most.max(1) as i64 {
            plan.vectors = vectors;
            let passes = plan.passes().into_iter().map(|Pass { start, end, width, leads }| {
                ((end - start) / width) as f64 * (shared + leads.len() as f64 * each)
            });
            let cost = entry + passes.sum::<f64>() + plan.left_over() as f64 * plain_turn;
            if cost < 0.97 * best.0 {
                best = (cost, vectors);
            }
        }
        plan.vectors = best.1;
        ((best.0 * runs / plan.count as f64) as u64, plan)
    }

    /// For one turn of a loop that has `turns`: what all vectors share, and what each one takes.
    fn steps(self, steps: &[Step<'r>], runs: f64, turns: f64) -> (f64, f64) {
        steps.iter().fold((0.0, 0.0), |(shared, each), step| match step {
            Step::Uniform(statement, inner) => {
                let shared = shared + self.own(statement) as f64 * runs / turns;
                let (Statement::For { body, .. } | Statement::If(_, body)) = statement else {
                    return (shared, each);
                };
                let is_loop = matches!(statement, Statement::For { .. });
                let ends = turn(&body.statements) as f64 * body.runs as f64;
                let ends = if is_loop { ends + cursors(inner) as f64 * runs } else { 0.0 };
                let inner = self.steps(inner, body.runs as f64, turns);
                (shared + ends / turns + inner.0, each + inner.1)
            }
            Step::Serial(store, _) => {
                (shared, each + 4.0 * (2 + self.own(store)) as f64 * runs / turns)
            }
            _ => (shared, each + of_step(step) as f64 * runs / turns),
        })
    }

    /// Of doing a statement once, without its body.
    fn own(self, statement: &Statement) -> u64 {
        let buffers = &self.routine.buffers;
        let moves = |bytes: u64, each: u64| match bytes {
            ..=SHORT_COPY => (each - 1) * bytes.div_ceil(4),
            _ => 4 + each * bytes.div_ceil(16),
        };
        match statement {
            Statement::Set(_, Expr::Variable(..)) => 1,
            Statement::Let(_, value) | Statement::Set(_, value) => instructions(value),
            Statement::Store(to, value) => 1 + addressing(&to.index) + instructions(value),
            Statement::For { .. } => LOOP_ENTRY,
            Statement::If(condition, _) | Statement::FailIf(condition, _) => {
                instructions(condition)
            }
            Statement::Copy { to, from, count } => {
                let bytes = count * buffers[to.buffer].cell.size();
                moves(bytes, 3) + 1 + addressing(&to.index) + addressing(&from.index)
            }
            Statement::Adopt { .. } if self.in_place => BRANCH,
            Statement::Adopt { to, .. } => moves(buffers[*to].size(), 3),
            Statement::Fill { to, .. } => moves(buffers[*to].size(), 2),
        }
    }
}

fn vector(value: &Vector) -> u64 {
    match value {
        Vector::Code { operands, instructions, .. } => {
            instructions + operands.iter().map(vector).sum::<u64>()
        }
        Vector::Scalar(expr) => instructions(expr),
        Vector::Variable(_) | Vector::Counter | Vector::Pointer { .. } => 0,
    }
}

/// For one vector, without its body.
fn of_step(step: &Step<'_>) -> u64 {
    step.vectors().map(vector).sum()
}

/// How many are written for one vector.
fn vector_instructions(steps: &[Step<'_>]) -> u64 {
    let costs = steps.iter().map(|step| match step {
        Step::Uniform(_, inner) => vector_instructions(inner),
        _ => of_step(step),
    });
    costs.sum()
}

/// The same, of the longest body that has no other inside it.
fn innermost(steps: &[Step<'_>]) -> u64 {
    let bodies = steps.iter().filter_map(|step| match step {
        Step::Uniform(_, inner) if !inner.is_empty() => Some(innermost(inner)),
        _ => None,
    });
    bodies.max().unwrap_or_else(|| vector_instructions(steps))
}

/// The pointers that are set up before a loop with this body.
fn cursors(steps: &[Step<'_>]) -> u64 {
    let mut count = 0;
    for vector in steps.iter().flat_map(Step::vectors) {
        vector.walk(&mut |part| count += u64::from(matches!(part, Vector::Pointer { .. })));
    }
    count
}

/// An innermost loop ends in one instruction, the low-overhead branch.
fn turn(body: &[Statement]) -> u64 {
    if body.iter().all(Statement::is_simple) { 1 } else { BRANCH }
}

/// An affine index becomes a pointer that the load or store itself advances.
fn addressing(index: &Expr) -> u64 {
    if index.affine().is_some() { 0 } else { instructions(index) }
}

fn instructions(expr: &Expr) -> u64 {
    let own = match expr {
        Expr::Constant(..) | Expr::Variable(..) => 0,
        Expr::Load(.., index) => return 1 + addressing(index),
        Expr::Binary(..) if expr.affine().is_some() => return 1,
        Expr::Negate(_) => 1,
        Expr::Convert(Type::F32, operand) if operand.kind() == Type::I64 => 40,
        Expr::Convert(Type::F32, _) => 2,
        Expr::Convert(_, operand) => u64::from(operand.kind() == Type::Bool),
        Expr::Binary(operator, operands) => match (operator, operands[0].kind()) {
            (_, Type::Bool) => 0,
            (_, Type::F32) if operator.compares() => 3,
            (_, Type::I64) if operator.compares() => 3,
            _ if operator.compares() => BRANCH,
            (Operator::Div, Type::I64) => 60,
            (Operator::Shl, Type::I64) => 6,
            (Operator::Mul, Type::I64) => 1,
            (_, Type::I64) | (Operator::Div | Operator::Rem, Type::I32) => 2,
            _ => 1,
        },
        Expr::Select(_) => 2,
        Expr::Call(Helper::RoundShiftI64, arguments) if arguments[1].constant().is_some() => 8,
        Expr::Call(helper, _) => helper.price().instructions,
    };
    own + expr.operands().iter().map(instructions).sum::<u64>()
}

/// Those of all its loops.
pub(super) fn alarms(routine: &Routine) -> u32 {
    vector_loops(routine).iter().fold(0, |alarms, plan| alarms | plan.alarms)
}

/// Whether an alarm makes it start again, with plain loops.
pub(super) fn is_redone(routine: &Routine) -> bool {
    routine.in_place.is_none() && alarms(routine) != 0
}

/// Without tables and the functions of the C library.
pub(super) fn code_bytes(routine: &Routine) -> u64 {
    let again = if is_redone(routine) { body_bytes(routine, &routine.body, None) } else { 0 };
    (8 + body_bytes(routine, &routine.body, Some(1)) + again).next_multiple_of(4)
}

/// Without `runs`, no loop has a Helium form.
fn body_bytes(routine: &Routine, statements: &[Statement], runs: Option<u64>) -> u64 {
    let of_statement = |statement: &Statement| {
        let plain = |runs: Option<u64>| match statement {
            Statement::For { body, .. } | Statement::If(_, body) => {
                own_bytes(statement)
                    + body_bytes(routine, &body.statements, runs.and(Some(body.runs)))
            }
            _ => own_bytes(statement),
        };
        let Some(plan) = runs.and_then(|runs| vector_loop(routine, statement, runs)) else {
            return plain(runs);
        };
        let passes = plan
            .passes()
            .into_iter()
            .map(|pass| 16 + step_bytes(&plan.steps, pass.leads.len() as u64));
        passes.sum::<u64>() + if plan.ends_plainly() { 16 + plain(None) } else { 0 }
    };
    statements.iter().map(of_statement).sum()
}

fn step_bytes(steps: &[Step<'_>], vectors: u64) -> u64 {
    let sizes = steps.iter().map(|step| match step {
        Step::Uniform(statement, inner) => own_bytes(statement) + step_bytes(inner, vectors),
        Step::Serial(store, _) => (24 + own_bytes(store)) * vectors,
        _ => 4 * of_step(step) * vectors,
    });
    sizes.sum()
}

/// Of a plain statement, without its body.
fn own_bytes(statement: &Statement) -> u64 {
    let mut bytes = match statement {
        Statement::Let(..) | Statement::Set(..) => 0,
        Statement::For { .. } => 18,
        Statement::Store(..) | Statement::If(..) | Statement::FailIf(..) => 4,
        Statement::Copy { .. } | Statement::Adopt { .. } | Statement::Fill { .. } => 16,
    };
    for expr in statement.expressions() {
        expr.walk(&mut |part| {
            bytes += match part {
                Expr::Constant(..) | Expr::Variable(..) => 0,
                Expr::Call(helper, _) if helper.is_in_libm() => 4,
                Expr::Call(helper, _) => helper.price().bytes,
                _ => 3,
            };
        });
    }
    bytes
}

/// A bound, with the arguments and the frames of the C library.
pub(super) fn stack_bytes(routine: &Routine) -> u64 {
    let mut library = 32;
    routine.walk_expressions(&mut |expr| {
        library = library.max(match expr {
            // Reducing a huge angle takes long arithmetic.
            Expr::Call(Helper::Sin | Helper::Cos, _) => 512,
            Expr::Call(helper, _) if helper.is_transcendental() => 96,
            Expr::Binary(Operator::Div, operands) if operands[0].kind() == Type::I64 => 64,
            _ => 0,
        });
    });
    let words = 2 * routine.parameters().count() as u64 + 3 * live_at_once(&routine.body);
    // Four vectors are the caller's, and constants may be kept on the stack.
    let spilt = |plan: &Loop<'_>| 96 + 16 * vector_instructions(&plan.steps);
    let vectors = vector_loops(routine).iter().map(spilt).max().unwrap_or(0);
    (48 + 4 * words + library + vectors).next_multiple_of(8)
}

/// The most variables in scope. A counter counts twice, for the pointers that move with it.
fn live_at_once(statements: &[Statement]) -> u64 {
    let (mut declared, mut most) = (0, 0);
    for statement in statements {
        let inner = match statement {
            Statement::For { body, .. } => 2 + live_at_once(&body.statements),
            Statement::If(_, body) => live_at_once(&body.statements),
            _ => 0,
        };
        declared += u64::from(matches!(statement, Statement::Let(..)));
        most = most.max(declared + inner);
    }
    most
}
