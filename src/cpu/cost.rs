//! What a routine costs on a Cortex-M55: cycles, code and stack.
//!
//! An instruction counts as a cycle. The numbers are fitted to GCC's code at `-O2` with newlib, by
//! `tests/calibration.rs`.

use super::expr::{Expr, Operator};
use super::helpers::Helper;
use super::routine::{Routine, Statement};
use super::word::Type;

/// Passing the pointers, and saving and restoring registers.
const CALL: u64 = 12;
/// Setting up a loop's pointers.
const LOOP_ENTRY: u64 = 3;
/// A comparison and a branch.
const BRANCH: u64 = 2;
/// The longest copy that compilers do without a call, in bytes.
const INLINE_COPY: u64 = 64;

/// What an operator saves on each element by joining a chain: a store, a load and a loop's turn.
pub(crate) const PASS_CYCLES: u64 = 3;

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
    CALL.saturating_add(total(routine, &routine.body, 1, in_place))
}

fn total(routine: &Routine, statements: &[Statement], runs: u64, in_place: bool) -> u64 {
    let costs = statements.iter().map(|statement| {
        let own = match statement {
            Statement::Set(_, Expr::Variable(..)) => 1,
            Statement::Let(_, value) | Statement::Set(_, value) => instructions(value),
            Statement::Store(to, value) => 1 + addressing(&to.index) + instructions(value),
            Statement::For { count, .. } => LOOP_ENTRY + instructions(count),
            Statement::If(condition, _) | Statement::FailIf(condition, _) => {
                instructions(condition)
            }
            Statement::Copy { to, from, count } => {
                let size = routine.buffers[to.buffer].cell.size();
                let moves = match count * size {
                    bytes @ ..=INLINE_COPY => 2 * bytes.div_ceil(4),
                    bytes => copy_cycles(bytes),
                };
                moves + 1 + addressing(&to.index) + addressing(&from.index)
            }
            Statement::Adopt { .. } if in_place => BRANCH,
            Statement::Adopt { to, .. } => copy_cycles(routine.buffers[*to].size()),
            Statement::Fill { to, .. } => 20 + routine.buffers[*to].size() * 7 / 16,
        };
        let inner = match statement {
            Statement::For { body, .. } => (body.runs.saturating_mul(turn(&body.statements)))
                .saturating_add(total(routine, &body.statements, body.runs, in_place)),
            Statement::If(_, body) => total(routine, &body.statements, body.runs, in_place),
            _ => 0,
        };
        own.saturating_mul(runs).saturating_add(inner)
    });
    costs.fold(0, u64::saturating_add)
}

/// An innermost loop ends in one instruction, the low-overhead branch.
fn turn(body: &[Statement]) -> u64 {
    let is_simple = |statement: &Statement| {
        matches!(statement, Statement::Let(..) | Statement::Set(..) | Statement::Store(..))
    };
    if body.iter().all(is_simple) { 1 } else { BRANCH }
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

/// Without the functions of the C library.
pub(super) fn code_bytes(routine: &Routine) -> u64 {
    let mut bytes = 8;
    Statement::walk(&routine.body, &mut |statement| {
        bytes += match statement {
            Statement::Let(..) | Statement::Set(..) => 0,
            Statement::For { .. } => 18,
            Statement::Store(..) | Statement::If(..) | Statement::FailIf(..) => 4,
            Statement::Copy { .. } | Statement::Adopt { .. } | Statement::Fill { .. } => 16,
        };
    });
    routine.walk_expressions(&mut |expr| {
        bytes += match expr {
            Expr::Constant(..) | Expr::Variable(..) => 0,
            Expr::Call(helper, _) if helper.is_in_libm() => 4,
            Expr::Call(helper, _) => helper.price().bytes,
            _ => 3,
        };
    });
    bytes.next_multiple_of(4)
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
    (48 + 4 * words + library).next_multiple_of(8)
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
