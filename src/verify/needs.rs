//! What values each input must take for a model to be defined.
//!
//! Indices, shifts and divisors state a need, which is carried back to the inputs through the
//! operators that only move, convert or offset values.

use itertools::Itertools;

use crate::interp::plan::{Action, Graph, Plan};
use crate::ir::{DType, OpKind, OpView};

/// A WHILE_LOOP's scalar operand is likely its trip count.
const TRIP_COUNTS: (i64, i64) = (-2, 40);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Need {
    pub least: i64,
    pub greatest: i64,
    /// A value that would become a zero divisor.
    pub avoid: Option<i64>,
    pub distinct: Option<Distinct>,
    /// The value that stands for zero, near which sums stay small.
    pub centre: Option<i64>,
}

/// Which elements have to differ, as SCATTER's indices do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Distinct {
    /// Those in each run of this length, in row-major order.
    Runs(usize),
    /// Those along any one axis, since a TRANSPOSE hides which.
    Lines,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Certainty {
    /// The model is undefined if any element fails the need, so a proof may skip such inputs.
    Certain,
    /// Also needs that bind only some elements, or only in some runs.
    Likely,
}

/// The need of each input of the main graph.
pub(super) fn of_inputs(plan: &Plan<'_>, certainty: Certainty) -> Vec<Need> {
    let mut by_graph: Vec<Vec<Need>> = Vec::new();
    for graph in &plan.graphs {
        by_graph.push(of_graph(graph, &by_graph, certainty));
    }
    by_graph.pop().unwrap_or_default()
}

fn of_graph(graph: &Graph<'_>, callees: &[Vec<Need>], certainty: Certainty) -> Vec<Need> {
    let mut needs = vec![Need::NONE; graph.block.values.len()];
    for (step, op) in graph.steps.iter().zip(graph.ops()).rev() {
        let of_result = op.outputs.first().map_or(Need::NONE, |id| needs[id.index()]);
        for (operand, id) in op.inputs.iter().enumerate() {
            let mut need = needs[id.index()].and(stated(op, operand));
            if let Some((carried, sure)) = carried(graph, op, operand, of_result)
                && (sure || certainty == Certainty::Likely)
                && !op.output().is_variable()
            {
                need = need.and(carried);
            }
            if certainty == Certainty::Likely {
                if (op.kind, operand, op.input(0).dtype) == (OpKind::Table, 0, DType::I16) {
                    need = need.and(without_gaps(op));
                }
                let is_loop = matches!(step.action, Action::Loop { .. });
                let argument = if is_loop { Some(operand) } else { operand.checked_sub(1) };
                let inner = step.action.callees().filter_map(|it| callees[it].get(argument?));
                need = inner.fold(need, |need, &inner| need.and(inner));
                if is_loop && op.input(operand).element_count() == Some(1) {
                    need = need.and(Need::within(TRIP_COUNTS.0, TRIP_COUNTS.1));
                }
            }
            needs[id.index()] = need;
        }
    }
    graph.block.inputs.iter().map(|id| needs[id.index()]).collect()
}

/// What `op` itself requires of an operand.
fn stated(op: OpView<'_>, operand: usize) -> Need {
    use OpKind::*;
    let (dtype, first) = (op.input(operand).dtype, op.input(0));
    let centred_on = |zero_point: usize| Need {
        centre: op.input(zero_point).int(0).filter(|_| dtype.is_integer()),
        ..Need::NONE
    };
    match (op.kind, operand) {
        (ArithmeticRightShift | LogicalLeftShift | LogicalRightShift, 1) => {
            Need::within(0, i64::from(dtype.bits()) - 1)
        }
        (IntDiv, 1) => Need { avoid: Some(0), ..Need::NONE },
        (Gather | Scatter, 1) => Need {
            distinct: (op.kind == Scatter).then(|| Distinct::Runs(op.input(1).dims[1] as usize)),
            ..Need::within(0, i64::from(first.dims[1]) - 1)
        },
        (Mul, 2) => Need::within(0, if first.dtype == DType::I32 { 63 } else { 0 }),
        (Pow, 0) | (Rescale, 1) => Need::within(0, i64::MAX),
        (Rescale, 2) => Need::within(2, 62),
        (Conv2d | Conv3d | DepthwiseConv2d | TransposeConv2d, 3 | 4)
        | (MatMul, 2 | 3)
        | (AvgPool2d | Negate, 1 | 2)
            if dtype != DType::I8 =>
        {
            Need::within(0, 0)
        }
        (Conv2d | Conv3d | DepthwiseConv2d | TransposeConv2d, 0 | 1) | (Rescale, 0) => {
            centred_on(operand + 3)
        }
        (MatMul, 0 | 1) => centred_on(operand + 2),
        (AvgPool2d, 0) => centred_on(1),
        _ => Need::NONE,
    }
}

/// The longest range of inputs on which an int16 TABLE is defined: its slopes must fit int16.
fn without_gaps(op: OpView<'_>) -> Need {
    let entries: Vec<i64> = op.input(1).ints().collect();
    let steep =
        (0..).zip(entries.windows(2)).filter(|(_, pair)| i16::try_from(pair[1] - pair[0]).is_err());
    let walls = [-1].into_iter().chain(steep.map(|(segment, _)| segment)).chain([512]);
    let (after, before) = walls.tuple_windows().max_by_key(|(a, b)| b - a).unwrap_or((-1, 512));
    Need::within((after + 1) * 128 - 32768, before * 128 - 32769)
}

/// What `need` of the result asks of an operand, and whether that is certain.
fn carried(graph: &Graph<'_>, op: OpView<'_>, operand: usize, need: Need) -> Option<(Need, bool)> {
    use OpKind::*;
    if need == Need::NONE {
        return None;
    }
    // The one value that all of a constant operand's elements have.
    let splat = |operand: usize| {
        let (value, first) = (op.input(operand), op.input(operand).int(0)?);
        (graph.is_constant(op.inputs[operand]) && value.ints().all(|it| it == first))
            .then_some(first)
    };
    let (from, to) = (op.input(operand).dtype, op.output().dtype);
    let shuffled = Need { distinct: need.distinct.map(|_| Distinct::Lines), ..need };
    Some(match (op.kind, operand) {
        (Identity | Reshape, 0) => (need, true),
        (Reverse | Transpose | Tile | Pad, 0) | (Concat, _) => (shuffled, true),
        (Slice | Gather, 0) | (Select, 1 | 2) => (shuffled, false),
        // A narrowing CAST maps many values to each, so keep to those it leaves alone.
        (Cast, 0) => {
            let (least, greatest) = to.bounds()?;
            let need = Need { centre: need.centre.filter(|_| !from.is_float()), ..need };
            let keeps_values = !from.is_float() && to.is_integer() && to.bits() >= from.bits();
            (need.and(Need::within(least, greatest)), keeps_values)
        }
        (Add, _) if to.is_integer() => (need.offset(splat(1 - operand)?.checked_neg()?), true),
        (Sub, 0) if to.is_integer() => (need.offset(splat(1)?), true),
        (Rescale, 0) => {
            let is_unit = splat(1)? == 1i64.checked_shl(splat(2)?.try_into().ok()?)?;
            let need = if is_unit { need } else { Need { avoid: need.avoid, ..Need::NONE } };
            (need.offset(splat(3)?.checked_sub(splat(4)?)?), false)
        }
        _ => return None,
    })
}

impl Need {
    pub(super) const NONE: Self = Self::within(i64::MIN, i64::MAX);

    pub(super) const fn within(least: i64, greatest: i64) -> Self {
        Self { least, greatest, avoid: None, distinct: None, centre: None }
    }

    /// Every value of an integer or bool type. TOSA's int4 has no -8.
    pub(super) fn of_type(dtype: DType) -> Self {
        match dtype.bounds() {
            Some((_, 7)) => Self::within(-7, 7),
            Some((least, greatest)) => Self::within(least, greatest),
            None => Self::NONE,
        }
    }

    /// Both needs, or just this one where they contradict each other.
    pub(super) fn and(self, other: Self) -> Self {
        let (least, greatest) = (self.least.max(other.least), self.greatest.min(other.greatest));
        if least > greatest {
            return self;
        }
        let (avoid, distinct) = (self.avoid.or(other.avoid), self.distinct.or(other.distinct));
        Self { least, greatest, avoid, distinct, centre: self.centre.or(other.centre) }
    }

    /// The bits of the narrowest signed integer that holds every value.
    pub(super) fn width(self) -> u32 {
        let magnitude = |bound: i64| if bound < 0 { !bound } else { bound };
        (65 - (magnitude(self.least) | magnitude(self.greatest)).leading_zeros()).max(2)
    }

    /// The values within `width` bits of the centre. A width of 1 leaves the centre alone.
    pub(super) fn narrowed(self, width: u32) -> Self {
        let centre = self.centre.unwrap_or(0).clamp(self.least, self.greatest);
        match width {
            _ if width >= self.width() => self,
            1 if self.avoid.is_none() => self.and(Self::within(centre, centre)),
            _ => {
                let half = 1 << (width.max(2) - 1);
                self.and(Self::within(-half, half - 1).offset(centre))
            }
        }
    }

    fn offset(self, by: i64) -> Self {
        let [least, greatest] = [self.least, self.greatest].map(|it| it.saturating_add(by));
        let [avoid, centre] = [self.avoid, self.centre].map(|value| value?.checked_add(by));
        Self { least, greatest, avoid, centre, ..self }
    }
}
