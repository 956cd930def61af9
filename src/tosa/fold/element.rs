//! Elementwise operators as functions of one element of each operand.

use smallvec::SmallVec;

use super::{Scale, float, grid, require_fit, saturate};
use crate::ir::{Attr, DType, OpKind, OpView, RoundingMode, Value, data};

/// An elementwise operator with its parameters decoded.
#[derive(Clone)]
pub(crate) struct Element<'m> {
    kind: OpKind,
    from: DType,
    to: DType,
    parameters: Parameters<'m>,
}

#[derive(Clone)]
enum Parameters<'m> {
    None,
    Clamp { lo: i64, hi: i64 },
    Mul { shift: i64 },
    Negate { offset: i64 },
    Rescale(Rescale),
    Shift { round: bool },
    Table(&'m Value<'m>),
}

#[derive(Clone)]
struct Rescale {
    scales: SmallVec<[Scale; 1]>,
    scale32: bool,
    double_round: bool,
    input_unsigned: bool,
    output_unsigned: bool,
    input_zp: i64,
    output_zp: i64,
}

pub(super) fn evaluate(op: OpView<'_>) -> Option<Vec<i64>> {
    let element = Element::of(op)?;
    let tensors = op.input_values().take(Element::arity(op.kind)?);
    grid::generate(op.output(), |point| {
        let operands = tensors.clone().map(|tensor| grid::read_repeated(tensor, &point));
        let operands: SmallVec<[i64; 3]> = operands.collect::<Option<_>>()?;
        element.apply_in_channel(&operands, point.last().map_or(0, |&channel| channel as usize))
    })
}

impl<'m> Element<'m> {
    /// How many leading operands are read element by element; the rest are parameters.
    /// `None` if `kind` is not an elementwise operator on integers or bools.
    pub(crate) fn arity(kind: OpKind) -> Option<usize> {
        use OpKind::*;
        match kind {
            Abs | BitwiseNot | Cast | Clamp | Clz | LogicalNot | Negate | Rescale | Table => {
                Some(1)
            }
            Add | ArithmeticRightShift | BitwiseAnd | BitwiseOr | BitwiseXor | Equal | Greater
            | GreaterEqual | IntDiv | LogicalAnd | LogicalLeftShift | LogicalOr
            | LogicalRightShift | LogicalXor | Maximum | Minimum | Mul | Sub => Some(2),
            Select => Some(3),
            _ => None,
        }
    }

    /// `None` unless `op` is elementwise, with constant parameters and no float arithmetic.
    pub(crate) fn of(op: OpView<'m>) -> Option<Self> {
        let arity = Self::arity(op.kind)?;
        let (from, to) = (op.input(0).dtype, op.output().dtype);
        let is_float = from.is_float() || to.is_float();
        if is_float && op.kind != OpKind::Cast
            || !op.input_values().skip(arity).all(Value::is_constant)
        {
            return None;
        }
        let scalar = |index| op.input(index).int(0);
        let parameters = match (op.kind, &op.attr) {
            (OpKind::Mul, _) => Parameters::Mul { shift: scalar(2)? },
            (OpKind::Negate, _) => Parameters::Negate { offset: scalar(1)? + scalar(2)? },
            (OpKind::Table, _) => Parameters::Table(op.input(1)),
            (_, Attr::Cast { input_unsigned: true }) => return None,
            (_, &Attr::Shift { round }) => Parameters::Shift { round },
            (_, Attr::Clamp { min_val, max_val, .. }) => Parameters::Clamp {
                lo: data::element(to, min_val, 0)?,
                hi: data::element(to, max_val, 0)?,
            },
            (_, &Attr::Rescale { scale32, rounding_mode, input_unsigned, output_unsigned, .. }) => {
                let scales = op.input(1).ints().zip(op.input(2).ints());
                Parameters::Rescale(Rescale {
                    scales: scales.map(|(multiplier, shift)| Scale { multiplier, shift }).collect(),
                    scale32,
                    double_round: rounding_mode == RoundingMode::Double,
                    input_unsigned,
                    output_unsigned,
                    input_zp: scalar(3)?,
                    output_zp: scalar(4)?,
                })
            }
            _ => Parameters::None,
        };
        Some(Self { kind: op.kind, from, to, parameters })
    }

    /// Whether the function differs along the last axis, as a per-channel RESCALE may.
    pub(crate) fn is_per_channel(&self) -> bool {
        let Parameters::Rescale(Rescale { scales, .. }) = &self.parameters else { return false };
        scales.iter().any(|scale| *scale != scales[0])
    }

    /// The result for each case, given each operand's values in those cases. `None` stands for
    /// undefined, in both.
    pub(crate) fn tabulate(&self, operands: &[&[Option<i64>]]) -> Vec<Option<i64>> {
        let case = |index: usize| {
            let mut row = [0; 3];
            for (cell, column) in row.iter_mut().zip(operands) {
                *cell = column[index]?;
            }
            self.apply(&row[..operands.len()])
        };
        (0..operands[0].len()).map(case).collect()
    }

    /// The result for one element of each operand, in channel 0. `None` if a REQUIRE fails.
    pub(crate) fn apply(&self, operands: &[i64]) -> Option<i64> {
        self.apply_in_channel(operands, 0)
    }

    fn apply_in_channel(&self, operands: &[i64], channel: usize) -> Option<i64> {
        use OpKind::*;
        let (a, b, to) = (*operands.first()?, operands.get(1).copied().unwrap_or(0), self.to);
        let count = || (0..to.bits().into()).contains(&b).then_some(b);
        match (self.kind, &self.parameters) {
            (_, &Parameters::Clamp { lo, hi }) => Some(a.max(lo).min(hi)),
            (_, &Parameters::Mul { shift: 0 }) => Some(wrap(a.wrapping_mul(b), to)),
            (_, &Parameters::Mul { shift: shift @ 1..=63 }) if self.from == DType::I32 => {
                require_fit((((a * b) >> (shift - 1)) + 1) >> 1, to)
            }
            (_, &Parameters::Negate { offset }) => {
                saturate(require_fit(offset - a, DType::I32)?, to)
            }
            (_, Parameters::Rescale(rescale)) => rescale.apply(a, channel, self.from, to),
            (_, &Parameters::Shift { round }) => {
                let count = count()?;
                Some((a >> count) + if round && count > 0 { (a >> (count - 1)) & 1 } else { 0 })
            }
            (_, Parameters::Table(table)) => look_up(table, a),
            (Abs, _) => require_fit(a.checked_abs()?, to),
            (Add, _) => require_fit(a.checked_add(b)?, to),
            (Sub, _) => require_fit(a.checked_sub(b)?, to),
            (IntDiv, _) => require_fit(a.checked_div(b)?, to),
            (Maximum, _) => Some(a.max(b)),
            (Minimum, _) => Some(a.min(b)),
            (BitwiseAnd | LogicalAnd, _) => Some(a & b),
            (BitwiseOr | LogicalOr, _) => Some(a | b),
            (BitwiseXor | LogicalXor, _) => Some(a ^ b),
            (BitwiseNot, _) => Some(!a),
            (LogicalNot, _) => Some(a ^ 1),
            (LogicalLeftShift, _) => Some(wrap(a << count()?, to)),
            (LogicalRightShift, _) => Some(wrap(zero_extend(a, to) >> count()?, to)),
            (Clz, _) => Some((a as u32).leading_zeros().into()),
            (Equal, _) => Some((a == b).into()),
            (Greater, _) => Some((a > b).into()),
            (GreaterEqual, _) => Some((a >= b).into()),
            (Select, _) => operands.get(if a != 0 { 1 } else { 2 }).copied(),
            (Cast, _) => cast(a, self.from, to),
            _ => None,
        }
    }
}

impl Rescale {
    fn apply(&self, value: i64, channel: usize, from: DType, to: DType) -> Option<i64> {
        let scale = self.scales.get(channel).or(self.scales.first())?;
        let read = |value| if self.input_unsigned { zero_extend(value, from) } else { value };
        let centred = read(value) - read(self.input_zp);
        let scaled = if self.scale32 {
            scale.apply_32(centred, self.double_round)?
        } else {
            scale.apply_16(centred)?
        };
        if self.output_unsigned {
            let sum = require_fit(scaled + zero_extend(self.output_zp, to), DType::I32)?;
            Some(wrap(sum.clamp(0, zero_extend(-1, to)), to))
        } else {
            saturate(require_fit(scaled + self.output_zp, DType::I32)?, to)
        }
    }
}

fn look_up(table: &Value<'_>, value: i64) -> Option<i64> {
    if table.dtype == DType::I8 {
        return table.int((value + 128) as usize);
    }
    let index = ((value + 32768) >> 7) as usize;
    let base = table.int(index)?;
    let slope = require_fit(table.int(index + 1)? - base, DType::I16)?;
    Some(base * 128 + slope * (value & 127))
}

fn cast(value: i64, from: DType, to: DType) -> Option<i64> {
    if from == to {
        return Some(value);
    }
    if from.is_float() {
        let number = float::decode(value, from)?;
        return match to {
            DType::Bool => Some((number != 0.0).into()),
            _ if to.is_float() => float::encode(number, to),
            // The specification leaves the integer for NaN open.
            _ if number.is_nan() => None,
            _ => saturate(number.round_ties_even() as i64, to),
        };
    }
    from.bounds()?;
    match to {
        DType::Bool => Some((value != 0).into()),
        _ if to.is_integer() => Some(wrap(value, to)),
        _ => float::encode(require_fit(value, DType::I48)? as f64, to),
    }
}

/// The low bits, as a signed number.
fn wrap(value: i64, dtype: DType) -> i64 {
    let unused = 64 - dtype.bits();
    value << unused >> unused
}

/// The low bits, as an unsigned number.
fn zero_extend(value: i64, dtype: DType) -> i64 {
    value & (u64::MAX >> (64 - dtype.bits())) as i64
}
