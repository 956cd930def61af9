//! For one operator: what a range of its result along one axis needs, and how to compute just that.
//!
//! Rows 8 to 16 of a 3x3 convolution with a padding of 1 need rows 7 to 17 of its input, and no
//! padding above or below. Each element is the same sum of the same terms as before, so a band is
//! exact, and it is defined wherever the whole is.

use std::ops::Range;

use num_integer::Integer;

use super::{Editor, Sink};
use crate::ir::{OpId, OpKind, OpView, Value, ValueId};
use crate::spec::Window;

pub(crate) type Span = Range<i64>;

/// The operands that are read in part. The others are read whole.
pub(crate) struct Slicing {
    pub reads: Vec<Read>,
}

#[derive(Clone, Copy)]
pub(crate) struct Read {
    pub operand: usize,
    pub axis: usize,
    extent: i64,
    map: Map,
}

/// How positions in the result follow from those in an operand.
#[derive(Clone, Copy)]
enum Map {
    /// Result `r` reads `reach` positions from `r * stride - pad`.
    Window { stride: i64, pad: i64, reach: i64 },
    /// Operand `i` goes into `reach` positions from `i * stride + pad`.
    Spread { stride: i64, pad: i64, reach: i64 },
    /// Result `r` reads the two positions around `(r * step + offset) / unit`.
    Resize { unit: i64, step: i64, offset: i64 },
    /// One position holds this many elements, in the result and in the operand.
    Reshape { result: i64, operand: i64 },
}

const SAME: Map = shifted(0);

const fn shifted(by: i64) -> Map {
    Map::Window { stride: 1, pad: -by, reach: 1 }
}

impl Slicing {
    /// `None` if `op` cannot be computed in parts along this axis of its result.
    pub(crate) fn of(op: OpView<'_>, axis: usize) -> Option<Self> {
        use OpKind::*;
        let dims = &op.output_values().next()?.dims;
        let element = |operand: usize, index: usize| op.input(operand).int(index);
        let same =
            |operands: Range<usize>, axis| operands.map(|operand| (operand, axis, SAME)).collect();
        let reads: Vec<(usize, usize, Map)> = match (op.kind, axis) {
            (Rescale, _) if axis + 1 == dims.len() => {
                vec![(0, axis, SAME), (1, 0, SAME), (2, 0, SAME)]
            }
            (kind, _) if by_position(kind) > 0 => same(0..by_position(kind), axis),
            (ReduceAll | ReduceAny | ReduceMax | ReduceMin | ReduceSum | Reverse | Concat, _) => {
                (op.attr.axis()? as usize != axis).then(|| same(0..op.inputs.len(), axis))?
            }
            (ArgMax, _) => same(0..1, axis + usize::from(axis >= op.attr.axis()? as usize)),
            (Transpose, _) => same(0..1, op.attr.perms()[axis] as usize),
            (Tile, _) if element(1, axis)? == 1 => same(0..1, axis),
            (Slice, _) => vec![(0, axis, shifted(element(1, axis)?))],
            (Pad, _) => vec![(0, axis, shifted(-element(1, 2 * axis)?))],
            (Reshape, _) => return Self::of_reshape(op, axis),
            (MatMul | Gather, 0) => same(0..2, 0),
            (MatMul, _) => vec![(axis - 1, axis, SAME)],
            (Gather, _) => vec![(2 - axis, axis, SAME)],
            (Conv2d | TransposeConv2d, 3) | (Conv3d, 4) => same(1..3, 0),
            (DepthwiseConv2d, 3) if op.input(1).dims[3] == 1 => {
                vec![(0, 3, SAME), (1, 2, SAME), (2, 0, SAME)]
            }
            (AvgPool2d | MaxPool2d | Resize, 0 | 3) => same(0..1, axis),
            (Conv2d | DepthwiseConv2d | TransposeConv2d, 0) => same(0..1, 0),
            (Resize, _) => {
                let (unit, step) = (element(1, 2 * axis - 2)?, element(1, 2 * axis - 1)?);
                vec![(0, axis, Map::Resize { unit, step, offset: element(2, axis - 1)? })]
            }
            _ => vec![(0, axis, window(op, axis)?)],
        };
        let read = |(operand, axis, map): (usize, usize, Map)| {
            let extent = i64::from(op.input(operand).dims[axis]);
            // An axis of one is broadcast, unless it is padded or scaled up.
            let is_broadcast = extent == 1 && (operand > 0 || by_position(op.kind) > 0);
            (!is_broadcast).then_some(Read { operand, axis, extent, map })
        };
        let reads: Vec<Read> = reads.into_iter().filter_map(read).collect();
        (dims[axis] > 1).then_some(Self { reads })
    }

    /// The operand needs an axis with as many elements outside it.
    fn of_reshape(op: OpView<'_>, axis: usize) -> Option<Self> {
        let (from, to) = (&op.input(0).dims, &op.output().dims);
        let product = |dims: &[i32]| dims.iter().map(|&extent| i64::from(extent)).product::<i64>();
        let source = (0..from.len())
            .find(|&at| from[at] > 1 && product(&from[..at]) == product(&to[..axis]))?;
        let (result, operand) = (product(&to[axis + 1..]), product(&from[source + 1..]));
        let (extent, map) = (from[source].into(), Map::Reshape { result, operand });
        let granule = operand / operand.gcd(&result);
        let reads = vec![Read { operand: 0, axis: source, extent, map }];
        (granule < to[axis].into()).then_some(Self { reads })
    }

    /// Adds a copy of `op` that computes `span` of its result from `parts`, one for each read.
    pub(crate) fn copy(
        &self,
        graph: &mut Editor<'_>,
        op: OpId,
        (axis, span): (usize, &Span),
        parts: &[ValueId],
    ) -> Option<ValueId> {
        let view = graph.block().view(op);
        let (mut attr, mut operands) = (view.attr.clone(), view.inputs.clone());
        let mut shapes: Vec<(usize, Vec<i64>)> = Vec::new();
        let mut set = |operand: usize, at: usize, elements: &[i64]| {
            let mut shape: Vec<i64> = view.input(operand).ints().collect();
            shape[at..][..elements.len()].copy_from_slice(elements);
            shapes.push((operand, shape));
        };
        let length = span.end - span.start;
        if let Some(read) = self.reads.first() {
            let margins = read.margins(span, &read.needed(span)?);
            match (view.kind, read.map) {
                (OpKind::Slice, _) => {
                    set(1, axis, &[0]);
                    set(2, axis, &[length]);
                }
                (OpKind::Pad, _) => set(1, 2 * axis, &margins),
                (_, Map::Resize { .. }) => {
                    set(2, axis - 1, &margins[..1]);
                    set(3, axis - 1, &margins[1..]);
                }
                (_, Map::Reshape { .. }) => {
                    let mut dims: Vec<i64> =
                        view.output().dims.iter().map(|&dim| dim.into()).collect();
                    dims[axis] = length;
                    shapes.push((1, dims));
                }
                _ if window(view, axis).is_some() => {
                    let mut pad = attr.pad().to_vec();
                    pad[2 * axis - 2..][..2].copy_from_slice(&margins.map(|width| width as i32));
                    attr.set_pad(pad);
                }
                _ => {}
            }
        }
        self.reads.iter().zip(parts).for_each(|(read, &part)| operands[read.operand] = part);
        for (operand, shape) in shapes {
            operands[operand] = graph.literal(Value::shape("", &shape));
        }
        let result = graph.repeat(op, |copy| (copy.attr, copy.inputs) = (attr, operands));
        (graph.block()[result].dims.get(axis) == Some(&(length as i32))).then_some(result)
    }
}

impl Read {
    /// The range of the operand that `span` of the result needs. `None` if that is all padding.
    pub(crate) fn needed(&self, span: &Span) -> Option<Span> {
        let (first, last) = (span.start, span.end - 1);
        let (start, end) = match self.map {
            Map::Window { stride, pad, reach } => {
                (first * stride - pad, last * stride - pad + reach)
            }
            Map::Spread { stride, pad, reach } => {
                ((first - pad - reach).div_euclid(stride) + 1, (last - pad).div_euclid(stride) + 1)
            }
            Map::Resize { unit, step, offset } => {
                let [first, last] = [first, last].map(|at| (at * step + offset).div_euclid(unit));
                (first.min(self.extent - 1), last + 2)
            }
            Map::Reshape { result, operand } => {
                (span.start * result / operand, span.end * result / operand)
            }
        };
        Some(start.max(0)..end.min(self.extent)).filter(|needed| !needed.is_empty())
    }

    /// The padding, or RESIZE's offset and border, that turn `needed` into `span`.
    fn margins(&self, span: &Span, needed: &Span) -> [i64; 2] {
        let (first, last) = (span.start, span.end - 1);
        match self.map {
            Map::Window { stride, pad, reach } => {
                [needed.start - (first * stride - pad), last * stride - pad + reach - needed.end]
            }
            Map::Spread { stride, pad, reach } => [
                needed.start * stride + pad - first,
                span.end - ((needed.end - 1) * stride + pad + reach),
            ],
            Map::Resize { unit, step, offset } => [
                first * step + offset - needed.start * unit,
                last * step + offset - (needed.end - 1) * unit,
            ],
            Map::Reshape { .. } => [0, 0],
        }
    }
}

/// How many of an elementwise operator's operands, from the first, are read by position.
fn by_position(kind: OpKind) -> usize {
    use OpKind::*;
    match kind {
        Abs | BitwiseNot | Cast | Clamp | Clz | Identity | LogicalNot | Negate | Rescale
        | Table => 1,
        Add | Sub | Mul | IntDiv | Maximum | Minimum | Equal | Greater | GreaterEqual => 2,
        ArithmeticRightShift | LogicalLeftShift | LogicalRightShift => 2,
        BitwiseAnd | BitwiseOr | BitwiseXor | LogicalAnd | LogicalOr | LogicalXor => 2,
        Select => 3,
        _ => 0,
    }
}

/// The map along a spatial axis of a convolution or pool.
fn window(op: OpView<'_>, axis: usize) -> Option<Map> {
    let Window { kernel, stride, dilation, pad: [pad, _], .. } =
        Window::all(op).nth(axis.checked_sub(1)?)?;
    let reach = (kernel - 1) * dilation + 1;
    Some(match op.kind {
        OpKind::TransposeConv2d => Map::Spread { stride, pad, reach },
        _ => Map::Window { stride, pad, reach },
    })
}
