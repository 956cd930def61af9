//! A loop as calls of Helium's intrinsics.

use crate::cpu::expr::{Buffer, Expr, Variable};
use crate::cpu::routine::Statement;
use crate::cpu::word::Type;

/// The bits of a lane. Narrow ones serve where every value fits them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::cpu) struct Lane(pub u32);

impl Lane {
    pub(in crate::cpu) const ALL: [Self; 3] = [Self(8), Self(16), Self(32)];

    /// How many a vector has.
    pub(in crate::cpu) fn count(self) -> i64 {
        (128 / self.0).into()
    }

    /// The end of an intrinsic's name.
    pub(in crate::cpu) fn suffix(self, kind: Type) -> String {
        format!("{}{}", if kind == Type::F32 { 'f' } else { 's' }, self.0)
    }

    pub(in crate::cpu) fn c_type(self, kind: Type) -> String {
        match kind {
            Type::Bool => "mve_pred16_t".into(),
            Type::F32 => "float32x4_t".into(),
            _ => format!("int{}x{}_t", self.0, self.count()),
        }
    }
}

pub(in crate::cpu) enum Vector {
    /// An argument that is no vector.
    Scalar(Expr),
    Variable(Variable),
    /// The counter in the first lane.
    Counter,
    /// The first lane's element. The next lane's is `stride` further.
    Pointer {
        buffer: Buffer,
        index: Expr,
        stride: i64,
    },
    /// C in which `$0`, `$1` and so on stand for the operands.
    Code {
        text: String,
        operands: Vec<Vector>,
        instructions: u64,
    },
}

pub(in crate::cpu) enum Step<'r> {
    /// A statement that all lanes share, with the steps of its body if it has one.
    Uniform(&'r Statement, Vec<Step<'r>>),
    Let(Variable, Type, Vector),
    Set(Variable, Vector),
    /// Gives a scalar from outside the loop its next value, with all lanes taken in.
    Fold(Variable, Vector),
}

pub(in crate::cpu) struct Loop<'r> {
    pub counter: Variable,
    pub count: i64,
    pub lane: Lane,
    /// How many vectors a turn takes.
    pub vectors: i64,
    pub steps: Vec<Step<'r>>,
    /// What ends a turn: a value, and the code that stores `$value`.
    pub store: Option<(Type, Vector, Vector)>,
    /// Whether a subnormal can have changed a result.
    pub flushes: bool,
    /// Whether a turn may be done twice, so that the last vectors can overlap those before.
    pub is_repeatable: bool,
}

impl Loop<'_> {
    /// How many of the plain loop's turns one of its own does.
    pub(in crate::cpu) fn width(&self) -> i64 {
        self.vectors * self.lane.count()
    }

    /// Its own turns, and those that it leaves to the plain loop.
    pub(in crate::cpu) fn turns(&self) -> (u64, u64) {
        let (count, width) = (self.count as u64, self.width() as u64);
        if self.is_repeatable { (count.div_ceil(width), 0) } else { (count / width, count % width) }
    }
}
