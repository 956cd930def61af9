//! The loops and statements of a kernel: the one form that is printed, evaluated and costed.

use std::collections::BTreeSet;

use super::expr::{Buffer, Expr, Variable};
use super::opaque::Opaque;
use super::table::Table;
use super::word::Cell;

/// Why a kernel stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub(crate) enum Failure {
    #[error("an index is out of range")]
    Index,
    #[error("a divisor is zero, or a quotient overflows")]
    Division,
    /// A fault of the plan. The printed code does not detect it.
    #[error("a tensor is misaligned, outside its memory, or overlaps a result")]
    Misplaced,
    #[error("only the firmware has its code")]
    Opaque,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Routine {
    /// The stem of the function's name.
    pub name: String,
    /// The operators with their types and shapes, for a comment. It holds no name from the model.
    pub summary: String,
    /// Each [`Buffer`], whether it is used or not.
    pub buffers: Vec<Memory>,
    /// The inputs that are read.
    pub operands: Vec<Buffer>,
    pub results: Vec<Buffer>,
    /// The operand at whose first byte the first result may start.
    pub in_place: Option<Buffer>,
    /// Whether no `f32` in it can be subnormal, so that Helium need not watch for one.
    pub is_coarse: bool,
    pub locals: Vec<Local>,
    pub body: Vec<Statement>,
    /// With this, there is no body: the firmware supplies the code.
    pub opaque: Option<Opaque>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Memory {
    pub name: String,
    pub cell: Cell,
    pub count: u64,
    /// With this, it is no parameter.
    pub table: Option<Table>,
}

impl Memory {
    pub(super) fn size(&self) -> u64 {
        self.count * self.cell.size()
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Local {
    pub name: String,
    pub changes: bool,
}

/// An element of a buffer.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Address {
    pub buffer: Buffer,
    pub index: Expr,
}

/// Statements, and about how often they run in one call of the kernel.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Body {
    pub statements: Vec<Statement>,
    pub runs: u64,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Statement {
    Let(Variable, Expr),
    Set(Variable, Expr),
    /// Keeps the low bits of an integer.
    Store(Address, Expr),
    /// Counts from 0. No turn reads or writes an element that another writes, unless it copies.
    For {
        counter: Variable,
        count: i64,
        body: Body,
    },
    If(Expr, Body),
    FailIf(Expr, Failure),
    /// Of `count` elements that do not overlap.
    Copy {
        to: Address,
        from: Address,
        count: u64,
    },
    /// Copies a whole operand, unless the kernel runs in place.
    Adopt {
        to: Buffer,
        from: Buffer,
    },
    /// Sets every byte of a result.
    Fill {
        to: Buffer,
        byte: u8,
    },
}

impl Statement {
    /// Its own expressions, without those of its body.
    pub(super) fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let pair = match self {
            Self::Let(_, only) | Self::Set(_, only) => [Some(only), None],
            Self::If(only, _) | Self::FailIf(only, _) => [Some(only), None],
            Self::Store(to, value) => [Some(&to.index), Some(value)],
            Self::Copy { to, from, .. } => [Some(&to.index), Some(&from.index)],
            Self::For { .. } | Self::Adopt { .. } | Self::Fill { .. } => [None, None],
        };
        pair.into_iter().flatten()
    }

    /// Whether it neither branches nor loops.
    pub(super) fn is_simple(&self) -> bool {
        matches!(self, Self::Let(..) | Self::Set(..) | Self::Store(..))
    }

    /// Calls `visit` for each of `statements` and for those inside them.
    pub(super) fn walk(statements: &[Self], visit: &mut impl FnMut(&Self)) {
        for statement in statements {
            visit(statement);
            if let Self::For { body, .. } | Self::If(_, body) = statement {
                Self::walk(&body.statements, visit);
            }
        }
    }
}

impl Routine {
    /// The operands and then the results.
    pub(super) fn parameters(&self) -> impl Iterator<Item = Buffer> + Clone {
        self.operands.iter().chain(&self.results).copied()
    }

    pub(super) fn can_fail(&self) -> bool {
        let mut found = false;
        Statement::walk(&self.body, &mut |statement| {
            found |= matches!(statement, Statement::FailIf(..));
        });
        found
    }

    /// Those that it reads.
    pub(super) fn tables(&self) -> BTreeSet<Table> {
        let mut tables = BTreeSet::new();
        self.walk_expressions(&mut |expr| {
            if let Expr::Load(_, buffer, _) = expr {
                tables.extend(self.buffers[*buffer].table);
            }
        });
        tables
    }

    pub(super) fn walk_expressions(&self, visit: &mut impl FnMut(&Expr)) {
        Statement::walk(&self.body, &mut |statement| {
            statement.expressions().for_each(|expr| expr.walk(visit));
        });
    }
}
