//! The inner tensors that two models have in common: the same name, shape and type.
//!
//! Twins that differ prove nothing, since later operators may hide the difference on every input.
//! They say where a mismatch starts. And while the outputs agree they are a *lead*: a reason to
//! search for longer, and a measure of how near an input comes to showing a difference.

use super::Difference;
use super::ports::common_type;
use crate::interp::Tensor;
use crate::interp::plan::Graph;
use crate::ir::{HashMap, OpView, ValueId};

pub(super) struct Twins {
    /// For each value of the first model, and of the second, its place in `twins`.
    places: [Vec<Option<usize>>; 2],
    /// In the first model's order of execution.
    twins: Vec<Twin>,
    /// Whether the two operators of some twin are alike but for a constant.
    pub has_edit: bool,
}

struct Twin {
    id: ValueId,
    name: String,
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
                || size > memory
            {
                continue;
            }
            memory -= size;
            has_edit |= is_edit(op, other_op);
            places[0][id.index()] = Some(twins.len());
            places[1][other.index()] = Some(twins.len());
            twins.push(Twin { id, name: value.name.to_string(), expected: None, differing: None });
        }
        Self { places, twins, has_edit }
    }

    pub(super) fn expect(&mut self, id: ValueId, tensor: &Tensor) {
        if let Some(place) = self.places[0][id.index()] {
            self.twins[place].expected = Some(tensor.clone());
        }
    }

    pub(super) fn compare(&mut self, id: ValueId, found: &Tensor) {
        let Some(twin) = self.places[1][id.index()].map(|at| &mut self.twins[at]) else { return };
        twin.differing = twin.expected.take().and_then(|expected| {
            let first = Difference::between(&twin.name, &expected, found)?;
            let differs = |&flat: &usize| expected.cell(flat) != found.cell(flat);
            Some(((0..found.count()).filter(differs).count(), first))
        });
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

fn is_edit(before: OpView<'_>, after: OpView<'_>) -> bool {
    let operands = || before.input_values().zip(after.input_values());
    let is_alike = (before.kind, before.inputs.len()) == (after.kind, after.inputs.len())
        && operands().all(|(a, b)| {
            (a.dtype, &a.dims, a.is_constant()) == (b.dtype, &b.dims, b.is_constant())
                && (a.is_constant() || a.name == b.name)
        });
    is_alike && operands().any(|(a, b)| a.data != b.data && !a.ints().eq(b.ints()))
}
