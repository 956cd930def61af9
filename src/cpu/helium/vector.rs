//! A loop as calls of Helium's intrinsics.

use crate::cpu::expr::{Expr, Variable};
use crate::cpu::routine::{Address, Statement};
use crate::cpu::word::Type;

/// FPSCR's flags IDC and UFC: a subnormal operand or result was taken for zero.
pub(super) const FLUSHED: u32 = 0x88;
/// Its flag QC.
pub(super) const SATURATED: u32 = 1 << 27;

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
        first: Address,
        stride: i64,
    },
    /// C in which `$0`, `$1` and so on stand for the operands.
    Code {
        text: String,
        operands: Vec<Vector>,
        instructions: u64,
    },
}

pub(super) fn code(text: impl Into<String>, instructions: u64, operands: Vec<Vector>) -> Vector {
    Vector::Code { text: text.into(), operands, instructions }
}

pub(super) fn call<const N: usize>(name: &str, instructions: u64, operands: [Vector; N]) -> Vector {
    let places = ["$0", "$1", "$2", "$3"][..N].join(", ");
    code(format!("{name}({places})"), instructions, operands.into())
}

impl Vector {
    /// Visits this vector and all inside it.
    pub(in crate::cpu) fn walk<'v>(&'v self, visit: &mut impl FnMut(&'v Self)) {
        visit(self);
        if let Self::Code { operands, .. } = self {
            operands.iter().for_each(|operand| operand.walk(visit));
        }
    }
}

pub(in crate::cpu) enum Step<'r> {
    /// A statement that all lanes share, with the steps of its body if it has one.
    Uniform(&'r Statement, Vec<Step<'r>>),
    Let(Variable, Type, Vector),
    Set(Variable, Vector),
    /// Code that takes all lanes into a variable from outside the loop.
    Fold(Vector),
    /// A value, and the code that stores `$value`.
    Store(Type, Vector, Vector),
    /// A store that is too wide for the lanes, which take it in turn. With the variables that vary.
    Serial(&'r Statement, Vec<Variable>),
}

impl Step<'_> {
    /// Its own, without those of its body.
    pub(in crate::cpu) fn vectors(&self) -> impl Iterator<Item = &Vector> {
        let pair = match self {
            Self::Uniform(..) | Self::Serial(..) => [None, None],
            Self::Let(.., only) | Self::Set(_, only) | Self::Fold(only) => [Some(only), None],
            Self::Store(_, value, store) => [Some(value), Some(store)],
        };
        pair.into_iter().flatten()
    }
}

/// A search for the greatest or least float, which each lane makes on its own.
///
/// Order matters only for a NaN or between zeros, and then the plain loop starts again.
pub(in crate::cpu) struct Search {
    pub variable: Variable,
    /// As intrinsics spell it.
    pub extreme: &'static str,
    pub keeps_nan: bool,
}

pub(in crate::cpu) struct Loop<'r> {
    pub counter: Variable,
    pub count: i64,
    pub lane: Lane,
    /// How many vectors a turn takes.
    pub vectors: i64,
    pub steps: Vec<Step<'r>>,
    pub search: Option<Search>,
    /// The flags of FPSCR after which a result may differ from the plain loop's.
    pub alarms: u32,
    /// Whether it has to read them before each store, which may overwrite an operand.
    pub is_wary: bool,
    /// Whether a turn may be done twice, so that the last vector can overlap the one before.
    pub is_repeatable: bool,
}

/// Some of the plain loop's turns, done `width` at a time.
pub(in crate::cpu) struct Pass {
    pub start: i64,
    pub end: i64,
    pub width: i64,
    /// How far the first lane of each vector is ahead of the counter.
    pub leads: Vec<i64>,
}

impl Loop<'_> {
    /// Its whole turns, and then a shorter one.
    pub(in crate::cpu) fn passes(&self) -> Vec<Pass> {
        let lanes = self.lane.count();
        let pass = |start, end, width: i64| {
            let leads = (0..width).step_by(lanes as usize).map(|lead| lead.min(width - lanes));
            Pass { start, end, width, leads: leads.collect() }
        };
        let width = self.vectors * lanes;
        let whole = self.count / width * width;
        let end = match (self.is_wary, self.is_repeatable) {
            (true, _) => whole,
            (_, true) => self.count,
            _ => self.count / lanes * lanes,
        };
        let passes = [pass(0, whole, width), pass(whole, end, end - whole)];
        passes.into_iter().filter(|pass| pass.start < pass.end).collect()
    }

    /// Whether the plain loop has to follow it.
    pub(in crate::cpu) fn ends_plainly(&self) -> bool {
        self.is_wary || self.search.is_some() || self.left_over() > 0
    }

    /// The turns that it leaves to the plain loop.
    pub(in crate::cpu) fn left_over(&self) -> i64 {
        self.count - self.passes().last().map_or(0, |pass| pass.end)
    }
}
