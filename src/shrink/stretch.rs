//! Computes a tensor in bands, so that the wide tensors before it never exist whole.
//!
//! A *stretch* is a *root* tensor, one of its axes, and the operators before it that are computed
//! band by band. In `a -> resize -> b -> conv -> c -> argmax -> y`, with `y` as the root and the
//! height as the axis, each band slices a few rows from `a`, and has its own small `b` and `c`. One
//! CONCAT joins the bands of `y`. Rows that two bands need are computed by both. If the axis is
//! the last one, the bands are groups of channels.
//!
//! Each band takes two passes: backwards to find the range of every tensor that it needs, and
//! forwards to add the operators.

use super::memory::{self, is_folded};
use crate::edit::{Build, Editor, Slicing, Span};
use crate::ir::{HashMap, OpId, OpKind, ValueId};
use crate::target::cost::BRICK;

/// More would only lengthen the search, since the overlap of the bands grows with each window.
const MOST_OPERATORS: usize = 96;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Stretch {
    /// Each with the axis of its result, from the root's producer backwards.
    ops: Vec<(OpId, usize)>,
}

/// Where a stretch starts.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    /// A tensor of at most this many bytes stays whole.
    pub small: u64,
    /// Whether to compute again, in bands, a tensor that others read whole.
    pub recomputes: bool,
}

impl Stretch {
    /// `earlier` are the operators that run before `root` is complete, its producer last.
    pub(super) fn find(
        graph: &Editor<'_>,
        earlier: &[OpId],
        (root, axis): (ValueId, usize),
        bounds: Bounds,
    ) -> Option<Self> {
        // For each tensor: the axis on which all its readers so far agree, and how many they are.
        let mut demands: HashMap<ValueId, (Option<usize>, usize)> = HashMap::default();
        demands.insert(root, (Some(axis), graph.uses(root)));
        let mut ops = Vec::new();
        for &op in earlier.iter().rev() {
            let &[result] = graph.results(op) else { continue };
            let Some((Some(axis), readers)) = demands.remove(&result) else { continue };
            let stays_whole = result != root && is_small(graph, result, bounds.small);
            if stays_whole || readers < graph.uses(result) && !bounds.recomputes {
                continue;
            }
            let Some(slicing) = Slicing::of(graph.block().view(op), axis) else { continue };
            for (index, &operand) in graph.operands(op).iter().enumerate() {
                let axis =
                    slicing.reads.iter().find(|read| read.operand == index).map(|read| read.axis);
                let demand = demands.entry(operand).or_insert((axis, 0));
                *demand = (demand.0.filter(|_| demand.0 == axis), demand.1 + 1);
            }
            ops.push((op, axis));
        }
        (1..=MOST_OPERATORS).contains(&ops.len()).then_some(Self { ops })
    }

    pub(super) fn contains(&self, op: OpId) -> bool {
        self.ops.iter().any(|&(member, _)| member == op)
    }

    /// Replaces the root by at most `count` bands, or else gives `None`, after which the
    /// graph has to be rolled back.
    pub(super) fn cut(&self, graph: &mut Editor<'_>, count: i64) -> Option<()> {
        let (last, axis) = self.ops[0];
        let root = graph.results(last)[0];
        let dims = graph.dims(root);
        let (extent, brick) = (i64::from(dims[axis]), BRICK as i64);
        let unit = if axis + 1 == dims.len() && extent > brick { brick } else { 1 };
        let height = (extent + unit * count - 1) / (unit * count) * unit;
        let slicings: Vec<Slicing> = (self.ops.iter())
            .map(|&(op, axis)| Slicing::of(graph.block().view(op), axis))
            .collect::<Option<_>>()?;
        let spans =
            (0..extent).step_by(height as usize).map(|start| start..extent.min(start + height));
        let bands: Vec<ValueId> =
            spans.map(|span| self.band(graph, &slicings, span)).collect::<Option<_>>()?;
        graph.at(last);
        let joined = graph.concat(&bands, axis);
        graph.replace_uses(root, joined);
        Some(())
    }

    fn band(&self, graph: &mut Editor<'_>, slicings: &[Slicing], wanted: Span) -> Option<ValueId> {
        let (last, root_axis) = self.ops[0];
        let root = graph.results(last)[0];
        let mut spans: HashMap<ValueId, Span> = [(root, wanted.clone())].into_iter().collect();
        for (&(op, _), slicing) in self.ops.iter().zip(slicings) {
            let (span, granule) = (spans.get_mut(&graph.results(op)[0])?, slicing.granule);
            *span = span.start / granule * granule..(span.end + granule - 1) / granule * granule;
            let span = span.clone();
            for read in &slicing.reads {
                let needed = read.needed(&span)?;
                let hull = spans.entry(graph.operands(op)[read.operand]).or_insert(needed.clone());
                *hull = hull.start.min(needed.start)..hull.end.max(needed.end);
            }
        }
        // For each tensor of the stretch: its band, and where that starts.
        let mut made: HashMap<ValueId, (ValueId, i64)> = HashMap::default();
        for (&(op, axis), slicing) in self.ops.iter().zip(slicings).rev() {
            graph.at(op);
            let result = graph.results(op)[0];
            let span = &spans[&result];
            let mut parts = Vec::new();
            for read in &slicing.reads {
                let whole = graph.operands(op)[read.operand];
                let source = made.get(&whole).copied().unwrap_or((whole, 0));
                parts.push(part(graph, source, read.axis, &read.needed(span)?));
            }
            made.insert(result, (slicing.copy(graph, op, (axis, span), &parts)?, span.start));
        }
        Some(part(graph, made[&root], root_axis, &wanted))
    }
}

/// Whether a stretch may start at `value`. It must not part operators that Vela would merge.
fn is_small(graph: &Editor<'_>, value: ValueId, limit: u64) -> bool {
    let is_view = |op| matches!(graph.kind(op), OpKind::Reshape | OpKind::Slice);
    memory::bytes(graph, value) <= limit
        && (!is_folded(graph, value) || graph.producer(value).is_some_and(is_view))
}

/// `span` along `axis` of a tensor, of which `source` holds the positions from `first`.
fn part(
    graph: &mut Editor<'_>,
    (source, first): (ValueId, i64),
    axis: usize,
    span: &Span,
) -> ValueId {
    let (mut size, from) = (graph.dims(source), span.start - first);
    let extent = i64::from(std::mem::replace(&mut size[axis], (span.end - span.start) as i32));
    if extent == span.end - span.start {
        return source;
    }
    let whole = &graph.block()[source];
    if whole.is_constant() {
        let inner: i64 = size[axis + 1..].iter().map(|&dim| i64::from(dim)).product();
        let kept = from..from + i64::from(size[axis]);
        let elements =
            (0..).zip(whole.ints()).filter(|(flat, _)| kept.contains(&(flat / inner % extent)));
        let elements: Vec<i64> = elements.map(|(_, element)| element).collect();
        return graph.constant(whole.dtype, &size, elements);
    }
    let mut start = vec![0; size.len()];
    start[axis] = from as i32;
    graph.slice(source, &start, &size)
}
