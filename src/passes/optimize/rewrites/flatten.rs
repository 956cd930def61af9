//! Gives a connected group of elementwise operators a shape that suits the NPU.
//!
//! Vela pads the last axis to a multiple of 16, so a depth of 8 doubles the work. With broadcasting
//! it also repeats an operator for each index of the axes before the last three. Axes are merged
//! only where every operand has or broadcasts both, so the same elements pair up.

use std::collections::BTreeSet;

use super::Rewrite;
use crate::edit::Build;
use crate::fold::Element;
use crate::ir::{Dims, HashMap, ValueId};
use crate::optimize::cone;
use crate::optimize::draft::Draft;
use crate::optimize::trial::{self, Replacements};
use crate::target::cost::BRICK;
use crate::target::limits::MAX_AXIS;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "flatten",
    summary: "group of elementwise operators reshaped",
    is_early: false,
    apply,
};

/// The most operators in one group.
const MAX_OPERATORS: usize = 4096;

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    let dims = draft[value].dims.clone();
    let is_padded = dims.last().is_some_and(|depth| depth % BRICK != 0);
    let is_repeated = dims.iter().rev().skip(3).any(|&dim| dim > 1);
    if !(is_padded || is_repeated) {
        return false;
    }
    let Some(group) = Group::ending_in(draft, value) else { return false };
    let Some(runs) = group.runs(draft, &dims).filter(|runs| sizes(runs, &dims) != dims) else {
        return false;
    };
    trial::best_of_many(draft, value, [()], |draft, ()| group.rebuild(draft, &runs))
}

/// Elementwise results of one shape, each after its operands.
struct Group(BTreeSet<ValueId>);

/// Neighbouring axes that every operand either has in full or broadcasts along, and the sizes
/// that they become.
struct Run {
    axes: std::ops::Range<usize>,
    sizes: Dims,
}

/// The new shape of a tensor of shape `dims`.
fn sizes(runs: &[Run], dims: &[i32]) -> Dims {
    let of_run = |run: &Run| {
        let is_broadcast = dims[run.axes.clone()].iter().all(|&dim| dim == 1);
        run.sizes.clone().into_iter().map(move |size| if is_broadcast { 1 } else { size })
    };
    runs.iter().flat_map(of_run).collect()
}

/// The operands of the operator that makes `value`, if it may join a group.
fn operands<'g>(draft: &'g Draft<'_>, value: ValueId) -> Option<&'g [ValueId]> {
    let op = draft.maker(value).filter(|op| Element::arity(op.kind).is_some())?;
    // Reshaping would part a RESCALE or activation from the operator that Vela merges it into.
    cone::lanes(op).filter(|_| !draft.ends_layer(value))
}

impl Group {
    /// The group of `last`, unless a later member has already had its turn.
    fn ending_in(draft: &Draft<'_>, last: ValueId) -> Option<Self> {
        let dims = &draft[last].dims;
        let belongs =
            |value: ValueId| draft[value].dims == *dims && operands(draft, value).is_some();
        let mut members = BTreeSet::from([last]);
        let mut pending = vec![last];
        while let Some(value) = pending.pop() {
            let operands = operands(draft, value)?;
            // Readers of a shared operand join too, or else Vela would copy it for the RESHAPE.
            let shared = operands.iter().filter(|&&operand| !draft[operand].is_constant());
            let results = shared.chain([&value]).flat_map(|&shared| draft.successors(shared));
            for next in operands.iter().copied().chain(results).filter(|&next| belongs(next)) {
                if next > last || members.len() > MAX_OPERATORS {
                    return None;
                }
                pending.extend(members.insert(next).then_some(next));
            }
        }
        Some(Self(members))
    }

    fn runs(&self, draft: &Draft<'_>, dims: &[i32]) -> Option<Vec<Run>> {
        let all = self.0.iter().filter_map(|&member| operands(draft, member)).flatten();
        let shapes: BTreeSet<&[i32]> = all.map(|&operand| &draft[operand].dims[..]).collect();
        let alike = |a: usize, b: usize| shapes.iter().all(|dims| (dims[a] == 1) == (dims[b] == 1));
        let mut runs: Vec<(std::ops::Range<usize>, i32)> = Vec::new();
        for axis in (0..dims.len()).filter(|&axis| dims[axis] != 1) {
            match runs.last_mut().filter(|(axes, _)| alike(axes.start, axis)) {
                Some((axes, size)) => (axes.end, *size) = (axis + 1, size.checked_mul(dims[axis])?),
                None => runs.push((axis..axis + 1, dims[axis])),
            }
        }
        let has_room = runs.len() < 3;
        let last = runs.len().checked_sub(1)?;
        let split = runs.into_iter().enumerate().map(|(place, (axes, size))| {
            let sizes = if size <= MAX_AXIS as i32 && !(place == last && has_room) {
                Dims::from_slice(&[size])
            } else {
                rows(size)
            };
            Run { axes, sizes }
        });
        Some(split.collect())
    }

    fn rebuild(&self, draft: &mut Draft<'_>, runs: &[Run]) -> Option<Replacements> {
        let mut flat: HashMap<ValueId, ValueId> = HashMap::default();
        let mut reads: HashMap<ValueId, usize> = HashMap::default();
        for &member in &self.0 {
            let mut inputs = operands(draft, member)?.to_vec();
            for input in &mut inputs {
                *reads.entry(*input).or_default() += 1;
                let dims = sizes(runs, &draft.dims(*input));
                *input = *flat.entry(*input).or_insert_with(|| draft.reshaped(*input, &dims));
            }
            let result = draft.repeat(member, &inputs);
            flat.insert(member, result);
        }
        let mut replacements = Vec::new();
        for &member in &self.0 {
            if draft.uses(member) > reads.get(&member).copied().unwrap_or(0) {
                replacements.push((member, draft.shaped_like(flat[&member], member)));
            }
        }
        Some(replacements)
    }
}

/// `size` as rows that waste little on padding: whole bricks, or else as long as possible.
fn rows(size: i32) -> Dims {
    let limit = MAX_AXIS as i32;
    let fits = |depth: &i32| size % depth == 0 && size / depth <= limit;
    let bricks = (BRICK..=size.min(limit)).step_by(BRICK as usize).find(fits);
    // Vela itself cuts up an axis that has no such factors.
    let depth = bricks.or_else(|| (1..=size.min(limit)).rev().find(fits)).unwrap_or(size);
    if depth == size { Dims::from_slice(&[size]) } else { Dims::from_slice(&[size / depth, depth]) }
}
