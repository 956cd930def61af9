//! Expressions, which fold constants as they are built.
//!
//! An [`Operator`] is printed as it stands, so whoever builds one makes sure that it cannot
//! overflow, divide by zero or shift too far. Where the data could do that, call a [`Helper`].

use std::ops;

use super::helpers::Helper;
use super::word::{Cell, Type, Word, float, from_float};

/// A local variable, by its index in the routine.
pub(super) type Variable = usize;
/// A tensor in memory, by its index among the operators' inputs, the results and then tables.
pub(super) type Buffer = usize;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Expr {
    Constant(Type, Word),
    Variable(Type, Variable),
    Load(Cell, Buffer, Box<Expr>),
    /// Minus for a float, and "not" for a bool.
    Negate(Box<Expr>),
    /// Never from a float, nor to a bool.
    Convert(Type, Box<Expr>),
    /// Both operands have one type.
    Binary(Operator, Box<[Expr; 2]>),
    Select(Box<[Expr; 3]>),
    Call(Helper, Vec<Expr>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Operator {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Shl,
    /// Keeps the sign.
    Shr,
    And,
    Or,
    Xor,
    Equal,
    Unequal,
    Less,
    Greater,
    AtLeast,
}

impl Operator {
    pub(super) fn compares(self) -> bool {
        matches!(self, Self::Equal | Self::Unequal | Self::Less | Self::Greater | Self::AtLeast)
    }

    /// What it does to operands of type `on`.
    pub(super) fn function(self, on: Type) -> fn(Word, Word) -> Word {
        match (self, on) {
            (Self::Add, Type::F32) => |a, b| from_float(float(a) + float(b)),
            (Self::Sub, Type::F32) => |a, b| from_float(float(a) - float(b)),
            (Self::Mul, Type::F32) => |a, b| from_float(float(a) * float(b)),
            (Self::Div, Type::F32) => |a, b| from_float(float(a) / float(b)),
            (Self::Equal, Type::F32) => |a, b| (float(a) == float(b)).into(),
            (Self::Unequal, Type::F32) => |a, b| (float(a) != float(b)).into(),
            (Self::Less, Type::F32) => |a, b| (float(a) < float(b)).into(),
            (Self::Greater, Type::F32) => |a, b| (float(a) > float(b)).into(),
            (Self::AtLeast, Type::F32) => |a, b| (float(a) >= float(b)).into(),
            (Self::Add, _) => |a, b| a + b,
            (Self::Sub, _) => |a, b| a - b,
            (Self::Mul, _) => |a, b| a * b,
            (Self::Div, _) => |a, b| a / b,
            (Self::Rem, _) => |a, b| a % b,
            (Self::Shl, _) => |a, b| a << b,
            (Self::Shr, _) => |a, b| a >> b,
            (Self::And, _) => |a, b| a & b,
            (Self::Or, _) => |a, b| a | b,
            (Self::Xor, _) => |a, b| a ^ b,
            (Self::Equal, _) => |a, b| (a == b).into(),
            (Self::Unequal, _) => |a, b| (a != b).into(),
            (Self::Less, _) => |a, b| (a < b).into(),
            (Self::Greater, _) => |a, b| (a > b).into(),
            (Self::AtLeast, _) => |a, b| (a >= b).into(),
        }
    }
}

impl Expr {
    pub(super) fn float(value: f32) -> Self {
        Self::Constant(Type::F32, from_float(value))
    }

    pub(super) fn kind(&self) -> Type {
        match self {
            Self::Constant(kind, _) | Self::Variable(kind, _) | Self::Convert(kind, _) => *kind,
            Self::Load(cell, ..) => cell.loaded(),
            Self::Negate(operand) => operand.kind(),
            Self::Binary(operator, _) if operator.compares() => Type::Bool,
            Self::Binary(_, operands) => operands[0].kind(),
            Self::Select(operands) => operands[1].kind(),
            Self::Call(helper, _) => helper.result(),
        }
    }

    pub(super) fn constant(&self) -> Option<Word> {
        if let Self::Constant(_, word) = self { Some(*word) } else { None }
    }

    pub(super) fn operands(&self) -> &[Self] {
        match self {
            Self::Constant(..) | Self::Variable(..) => &[],
            Self::Load(.., only) | Self::Negate(only) | Self::Convert(_, only) => {
                std::slice::from_ref(only)
            }
            Self::Binary(_, operands) => &operands[..],
            Self::Select(operands) => &operands[..],
            Self::Call(_, operands) => operands,
        }
    }

    /// Visits this expression and all inside it.
    pub(super) fn walk(&self, visit: &mut impl FnMut(&Self)) {
        visit(self);
        self.operands().iter().for_each(|operand| operand.walk(visit));
    }

    /// As a constant plus multiples of `I32` variables, which nearly every index is.
    pub(super) fn affine(&self) -> Option<(i64, Vec<(Variable, i64)>)> {
        match self {
            Self::Constant(Type::I32, value) => Some((*value, Vec::new())),
            Self::Variable(Type::I32, variable) => Some((0, vec![(*variable, 1)])),
            Self::Binary(Operator::Mul, operands) => {
                let (factor, (offset, mut terms)) =
                    (operands[1].constant()?, operands[0].affine()?);
                terms.iter_mut().for_each(|term| term.1 *= factor);
                Some((offset * factor, terms))
            }
            Self::Binary(operator @ (Operator::Add | Operator::Sub), operands) => {
                let sign = if *operator == Operator::Add { 1 } else { -1 };
                let ((left, mut terms), (right, more)) =
                    (operands[0].affine()?, operands[1].affine()?);
                terms.extend(more.into_iter().map(|(variable, factor)| (variable, sign * factor)));
                Some((left + sign * right, terms))
            }
            _ => None,
        }
    }

    pub(super) fn to(self, kind: Type) -> Self {
        match self {
            _ if self.kind() == kind => self,
            _ if kind == Type::Bool => self.unequal(0),
            Self::Constant(_, word) => Self::Constant(kind, kind.converted(word)),
            _ if (self.kind(), kind) == (Type::Bool, Type::F32) => {
                self.select(Self::float(1.0), Self::float(0.0))
            }
            _ => Self::Convert(kind, self.into()),
        }
    }

    /// `other` is converted to the type of `self`.
    pub(super) fn binary(self, operator: Operator, other: impl Into<Self>) -> Self {
        use Operator::*;
        let kind = self.kind();
        let other = other.into().to(kind);
        match (self.constant(), operator, other.constant()) {
            (Some(a), _, Some(b)) => {
                let result = if operator.compares() { Type::Bool } else { kind };
                Self::Constant(result, operator.function(kind)(a, b))
            }
            _ if kind == Type::F32 => Self::Binary(operator, [self, other].into()),
            (_, Add | Sub | Shl | Shr | Or, Some(0)) | (_, Mul | Div, Some(1)) => self,
            (Some(0), Add | Or, _) | (Some(1), Mul, _) => other,
            (_, And, Some(1)) if kind == Type::Bool => self,
            (Some(1), And, _) if kind == Type::Bool => other,
            (_, And, Some(0)) | (Some(0), And, _) => Self::Constant(kind, 0),
            (_, Mul, Some(0)) | (_, Rem, Some(1)) => Self::Constant(kind, 0),
            (_, Add | Sub, Some(b)) if (-i64::from(i32::MAX)..0).contains(&b) => {
                self.binary(if operator == Add { Sub } else { Add }, -b)
            }
            _ => Self::Binary(operator, [self, other].into()),
        }
    }

    pub(super) fn equal(self, other: impl Into<Self>) -> Self {
        self.binary(Operator::Equal, other)
    }

    pub(super) fn unequal(self, other: impl Into<Self>) -> Self {
        self.binary(Operator::Unequal, other)
    }

    pub(super) fn less(self, other: impl Into<Self>) -> Self {
        self.binary(Operator::Less, other)
    }

    pub(super) fn greater(self, other: impl Into<Self>) -> Self {
        self.binary(Operator::Greater, other)
    }

    pub(super) fn at_least(self, other: impl Into<Self>) -> Self {
        self.binary(Operator::AtLeast, other)
    }

    pub(super) fn select(self, then: Self, otherwise: Self) -> Self {
        match self.constant() {
            Some(0) => otherwise,
            Some(_) => then,
            None => Self::Select([self, then, otherwise].into()),
        }
    }

    /// Each argument is converted to the type of its parameter.
    pub(super) fn call<const N: usize>(helper: Helper, arguments: [Self; N]) -> Self {
        debug_assert_eq!(helper.parameters().len(), N);
        let typed = arguments.into_iter().zip(helper.parameters());
        let arguments: Vec<_> = typed.map(|(argument, &kind)| argument.to(kind)).collect();
        match arguments.iter().map(Self::constant).collect::<Option<Vec<_>>>() {
            Some(words) => Self::Constant(helper.result(), helper.function()(&words)),
            None => Self::Call(helper, arguments),
        }
    }

    /// Of an integer. The result has its type.
    pub(super) fn clamp(self, (least, greatest): (i64, i64)) -> Self {
        let kind = self.kind();
        let helper = if kind == Type::I64 { Helper::ClampI64 } else { Helper::ClampI32 };
        Self::call(helper, [self, Self::Constant(kind, least), Self::Constant(kind, greatest)])
    }
}

/// An `I32` if it fits.
impl From<i64> for Expr {
    fn from(value: i64) -> Self {
        Self::Constant(if i32::try_from(value).is_ok() { Type::I32 } else { Type::I64 }, value)
    }
}

impl From<&Expr> for Expr {
    fn from(expr: &Expr) -> Self {
        expr.clone()
    }
}

impl ops::Neg for Expr {
    type Output = Self;

    fn neg(self) -> Self {
        match self {
            Self::Constant(kind, word) => Self::Constant(kind, kind.negated(word)),
            Self::Negate(operand) => *operand,
            _ => Self::Negate(self.into()),
        }
    }
}

impl ops::Not for Expr {
    type Output = Self;

    fn not(self) -> Self {
        if self.kind() == Type::Bool { -self } else { self ^ -1 }
    }
}

macro_rules! overload {
    ($($trait:ident $method:ident $operator:ident,)*) => {$(
        impl<Other: Into<Expr>> ops::$trait<Other> for Expr {
            type Output = Expr;

            fn $method(self, other: Other) -> Expr {
                self.binary(Operator::$operator, other)
            }
        }

        impl<Other: Into<Expr>> ops::$trait<Other> for &Expr {
            type Output = Expr;

            fn $method(self, other: Other) -> Expr {
                self.clone().binary(Operator::$operator, other)
            }
        }
    )*};
}

overload! {
    Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem,
    Shl shl Shl, Shr shr Shr, BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor,
}
