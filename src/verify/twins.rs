//! The inner tensors that two models have in common: the same name, shape and type.
//!
//! Twins that differ prove nothing, since later operators may hide the difference on every input.
//! They say where a mismatch starts. And while the outputs agree they are a *lead*: a reason to
//! search for longer, and a measure of how near an input comes to showing a difference.

use itertools::Itertools;

use super::Difference;
use super::ports::common_type;
use crate::interp::plan::{Graph, Step};
use crate::interp::{Observer, Tensor};
use crate::ir::{HashMap, OpView, ValueId};

pub(super) struct Twins {
    /// For each value of the first model, and of the second, its place in `twins`.
    places: [Vec<Option<usize>>; 2],
    /// In the first model's order of execution.
    twins: Vec<Twin>,
    /// Whether the two operators of some twin are alike but for a constant.
    pub has_edit: bool,
    /// Whether the second model skips what the first has computed from the same values. That halves
    /// the work of a long search, in which a difference soon dies out.
    pub shares_results: bool,
}

struct Twin {
    id: ValueId,
    name: String,
    same_function_of: Option<Vec<usize>>,
    expected: Option<Tensor>,
    /// In the last run: how many elements differed, and the first of them.
    differing: Option<(usize, Difference)>,
}

/// How far a difference got in one run. A greater one is nearer to an output.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Reach {
    last_twin: usize,
    elements: usize,
}

impl Twins {
    /// As many as fit in `memory` bytes, since each is kept from one model's run to the other's.
    pub(super) fn new(before: &Graph<'_>, after: &Graph<'_>, mut memory: u64) -> Self {
        let computed = after.ops().flat_map(|op| op.op.outputs.iter().map(move |&id| (id, op)));
        let by_name: HashMap<&str, _> =
            computed.map(|(id, op)| (&*after.block[id].name, (id, op))).collect();
        let mut places = [before, after].map(|graph| vec![None; graph.block.values.len()]);
        let (mut twins, mut has_edit) = (Vec::new(), false);
        for (op, &id) in before.ops().flat_map(|op| op.op.outputs.iter().map(move |id| (op, id))) {
            let value = &before.block[id];
            let Some(&(other, other_op)) = by_name.get(&*value.name) else { continue };
            let size = value.element_count().unwrap_or(u64::MAX).saturating_mul(4);
            if value.dims != after.block[other].dims
                || common_type(value.dtype, after.block[other].dtype).is_none()
                || value.is_variable()
                || after.block[other].is_variable()
                || size > memory
            {
                continue;
            }
            memory -= size;
            has_edit |= is_edit(op, other_op);
            let same_function_of = same_function([before, after], [op, other_op], &places);
            places[0][id.index()] = Some(twins.len());
            places[1][other.index()] = Some(twins.len());
            twins.push(Twin {
                id,
                name: value.name.to_string(),
                same_function_of,
                expected: None,
                differing: None,
            });
        }
        Self { places, twins, has_edit, shares_results: true }
    }

    pub(super) fn expect(&mut self, id: ValueId, tensor: &Tensor) {
        if let Some(place) = self.places[0][id.index()] {
            self.twins[place].expected = Some(tensor.clone());
        }
    }

    /// The earliest difference of the last run among the first model's values that are `relevant`.
    pub(super) fn first_difference(&self, relevant: &[bool]) -> Option<(ValueId, Difference)> {
        let mut twins = self.twins.iter().filter(|twin| relevant[twin.id.index()]);
        twins.find_map(|twin| Some((twin.id, twin.differing.as_ref()?.1.clone())))
    }

    /// Of the last run, if any twins differed in it.
    pub(super) fn reach(&self) -> Option<Reach> {
        let mut twins = self.twins.iter().enumerate().rev();
        twins.find_map(|(last_twin, twin)| {
            Some(Reach { last_twin, elements: twin.differing.as_ref()?.0 })
        })
    }

    /// The name of the first twin that differed in the last run.
    pub(super) fn first_differing(&self) -> Option<&str> {
        self.twins.iter().find(|twin| twin.differing.is_some()).map(|twin| &*twin.name)
    }
}

/// Follows the second model.
impl Observer for Twins {
    fn computed(&mut self, _: &Step, id: ValueId, found: &Tensor) {
        let Some(twin) = self.places[1][id.index()].map(|at| &mut self.twins[at]) else { return };
        twin.differing = twin.expected.take().and_then(|expected| {
            let first = Difference::between(&twin.name, &expected, found)?;
            let differs = |&flat: &usize| expected.cell(flat) != found.cell(flat);
            Some(((0..found.count()).filter(differs).count(), first))
        });
    }

    fn recall(&mut self, result: ValueId) -> Option<Tensor> {
        let twin = &self.twins[self.places[1][result.index()].filter(|_| self.shares_results)?];
        let agree =
            twin.same_function_of.as_ref()?.iter().all(|&at| self.twins[at].differing.is_none());
        twin.expected.clone().filter(|_| agree)
    }
}

/// The twins that two operators read, if they are the same function of those and of the inputs.
fn same_function(
    graphs: [&Graph<'_>; 2],
    [before, after]: [OpView<'_>; 2],
    places: &[Vec<Option<usize>>; 2],
) -> Option<Vec<usize>> {
    let outline = |op: OpView<'_>| (op.kind, op.inputs.len(), op.outputs.len(), op.output().dtype);
    if outline(before) != outline(after)
        || before.attr != after.attr
        || before.attr.graphs().is_some()
    {
        return None;
    }
    let mut twins = Vec::new();
    for (&a, &b) in before.inputs.iter().zip(&after.inputs) {
        let (first, second) = (&before.block[a], &after.block[b]);
        let place = places[0][a.index()].filter(|&at| places[1][b.index()] == Some(at));
        let is_constant = graphs[0].is_constant(a) && graphs[1].is_constant(b);
        let is_input = || before.block.inputs.iter().zip(&after.block.inputs).contains(&(&a, &b));
        let is_same = place.is_some() || is_constant && first.data == second.data || is_input();
        if !is_same
            || first.is_variable()
            || second.is_variable()
            || (first.dtype, &first.dims) != (second.dtype, &second.dims)
        {
            return None;
        }
        twins.extend(place);
    }
    Some(twins)
}

fn is_edit(before: OpView<'_>, after: OpView<'_>) -> bool {
    let operands = || before.input_values().zip(after.input_values());
    let is_alike = (before.kind, before.inputs.len()) == (after.kind, after.inputs.len())
        && operands().all(|(a, b)| {
            (a.dtype, &a.dims, a.is_constant()) == (b.dtype, &b.dims, b.is_constant())
                && (a.is_constant() || a.name == b.name)
        });
    is_alike && operands().any(|(a, b)| a.data != b.data && !a.ints().eq(b.ints()))
}
