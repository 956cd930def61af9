//! Any rearrangement by RESHAPEs and TRANSPOSEs, as the cheapest sequence of swaps.
//!
//! The NPU swaps two axes of a three-axis view in one pass. Vela sorts the axes one pair at a time,
//! which takes up to five passes a pair: six for a pixel shuffle, where two are enough.
//!
//! A *run* is a size and a stride in the source tensor, and a [`Permutation`] lists the runs in the
//! order of the result. NCHW to NHWC of `[1,3,4,5]` is `[(20, 1), (3, 20)]`: height and width stay
//! together, so they are one run.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::{SmallVec, smallvec};

use super::draft::Draft;
use crate::edit::Build;
use crate::ir::{DType, HashSet, OpKind, ValueId};
use crate::target::transposition::Transposition;
use crate::target::{cost, limits::MAX_AXIS};

/// Their orders are searched, and six have 720.
const MAX_RUNS: usize = 6;
/// The most operators that are looked through.
const MAX_CHAIN: usize = 8;
const SWAPS: [[usize; 3]; 3] = [[0, 2, 1], [1, 0, 2], [2, 1, 0]];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Run {
    stride: i32,
    size: i32,
}

type Runs = SmallVec<[Run; MAX_RUNS]>;
/// A view, and the permutation of its axes.
type Swap = ([i32; 3], [usize; 3]);

pub(super) struct Permutation {
    source: ValueId,
    runs: Runs,
}

impl Permutation {
    fn identity(draft: &Draft<'_>, source: ValueId) -> Self {
        Self {
            source,
            runs: smallvec![Run { stride: 1, size: draft[source].dims.iter().product() }],
        }
    }

    /// From the size and stride of each run.
    pub(super) fn of(source: ValueId, runs: impl Iterator<Item = (i32, i32)>) -> Self {
        Self { source, runs: joined(runs.map(|(size, stride)| Run { stride, size })) }
    }

    pub(super) fn source(&self) -> ValueId {
        self.source
    }

    pub(super) fn runs(&self) -> impl DoubleEndedIterator<Item = (i32, i32)> + '_ {
        self.runs.iter().map(|run| (run.size, run.stride))
    }

    /// `value` as a rearrangement of the furthest tensor before it. A TRANSPOSE whose result has
    /// other readers is looked through only if `repeats_work`.
    pub(super) fn behind(draft: &Draft<'_>, value: ValueId, repeats_work: bool) -> Self {
        let mut chain = Vec::new();
        let (mut source, mut is_shared) = (value, false);
        while let Some(op) = draft.maker(source).filter(|_| chain.len() < MAX_CHAIN) {
            is_shared |= source != value && draft.uses(source) > 1 && !repeats_work;
            if is_shared || !matches!(op.kind, OpKind::Reshape | OpKind::Transpose) {
                break;
            }
            chain.push(op);
            source = op.inputs[0];
        }
        let mut whole = Self::identity(draft, source);
        for op in chain.into_iter().rev().filter(|op| op.kind == OpKind::Transpose) {
            whole = whole.then(draft, op.inputs[0], op.attr.perms());
        }
        whole
    }

    /// This, which gives `value`, and then a TRANSPOSE. It starts anew from `value` if the axes of
    /// that cut through the runs.
    fn then(self, draft: &Draft<'_>, value: ValueId, perms: &[i32]) -> Self {
        let dims = &draft[value].dims;
        let permuted = |whole: Self| {
            let axes = split(&whole.runs, dims)?;
            let runs = joined(perms.iter().flat_map(|&axis| axes[axis as usize].clone()));
            (runs.len() <= MAX_RUNS).then_some(Self { runs, ..whole })
        };
        let anew = || permuted(Self::identity(draft, value)).expect("one run splits into any axes");
        permuted(self).unwrap_or_else(anew)
    }

    /// The elements in their new order, in some shape. `None` if no swaps within the NPU's limits
    /// get them there.
    pub(super) fn build(&self, draft: &mut Draft<'_>) -> Option<ValueId> {
        if draft.setting.backend.has_views() {
            return self.in_one_pass(draft);
        }
        let mut value = self.source;
        for (view, perms) in self.plan(draft.dtype(value))? {
            let viewed = draft.reshaped(value, &view);
            let swapped = draft.transpose(viewed, &perms.map(|axis| axis as i32));
            value = draft.folded(swapped).unwrap_or(swapped);
        }
        Some(value)
    }

    /// The same by at most one TRANSPOSE.
    pub(super) fn in_one_pass(&self, draft: &mut Draft<'_>) -> Option<ValueId> {
        let start = self.in_source();
        if start == self.runs {
            return Some(self.source);
        }
        let place = |run: &Run| Some(start.iter().position(|other| other == run)? as i32);
        let perms: Vec<i32> = self.runs.iter().map(place).collect::<Option<_>>()?;
        let view: Vec<i32> = start.iter().map(|run| run.size).collect();
        let viewed = (view.len() <= MAX_RUNS).then(|| draft.reshaped(self.source, &view))?;
        let moved = draft.transpose(viewed, &perms);
        Some(draft.folded(moved).unwrap_or(moved))
    }

    fn in_source(&self) -> Runs {
        let mut runs = self.runs.clone();
        runs.sort_unstable_by_key(|&run| Reverse(run));
        runs
    }

    /// Dijkstra's search over the orders of the runs.
    fn plan(&self, dtype: DType) -> Option<Vec<Swap>> {
        let mut seen = HashSet::default();
        let mut queue = BinaryHeap::from([Reverse((0, self.in_source(), Vec::new()))]);
        while let Some(Reverse((cycles, runs, swaps))) = queue.pop() {
            if runs == self.runs {
                return Some(swaps);
            } else if !seen.insert(runs.clone()) {
                continue;
            }
            let cuts = (0..runs.len()).flat_map(|a| (a + 1..=runs.len()).map(move |b| (a, b)));
            for ((a, b), perms) in cuts.flat_map(|cut| SWAPS.map(|perms| (cut, perms))) {
                let parts = [&runs[..a], &runs[a..b], &runs[b..]];
                let next: Runs = perms.iter().flat_map(|&part| parts[part]).copied().collect();
                let view = parts.map(|part| part.iter().map(|run| run.size).product::<i32>());
                let dims = view.map(i64::from)[..].into();
                let swap = Transposition { dims, perms: perms[..].into(), dtype };
                if !seen.contains(&next) && swap.oversized().is_none() {
                    let cycles = cycles + cost::of_transposition(&swap) as u64;
                    queue.push(Reverse((cycles, next, [&swaps[..], &[(view, perms)]].concat())));
                }
            }
        }
        None
    }
}

/// The runs of each axis of `dims`, unless an axis ends in the middle of one.
fn split(runs: &[Run], dims: &[i32]) -> Option<Vec<Runs>> {
    let mut rest = Runs::from_slice(runs);
    let mut axes = vec![Runs::new(); dims.len()];
    for (axis, &dim) in axes.iter_mut().zip(dims).rev() {
        let mut missing = dim;
        while missing > 1 {
            let run = rest.pop()?;
            let size = missing.min(run.size);
            if missing % size != 0 || run.size % size != 0 {
                return None;
            }
            rest.extend(
                (size < run.size).then(|| Run { stride: run.stride * size, size: run.size / size }),
            );
            axis.insert(0, Run { size, ..run });
            missing /= size;
        }
    }
    Some(axes)
}

/// With neighbours in the source made one run, as far as that still fits an axis of the NPU.
fn joined(runs: impl Iterator<Item = Run>) -> Runs {
    let mut all = Runs::new();
    for run in runs {
        let continues = |last: &&mut Run| {
            last.stride == run.stride * run.size && i64::from(last.size * run.size) <= MAX_AXIS
        };
        match all.last_mut().filter(continues) {
            Some(last) => *last = Run { size: last.size * run.size, ..run },
            None => all.push(run),
        }
    }
    all
}

impl Draft<'_> {
    /// A TRANSPOSE of `value`, merged with whatever rearranged that and done by the cheapest swaps.
    pub(super) fn transposed(&mut self, value: ValueId, perms: &[i32]) -> Option<ValueId> {
        let dims: Vec<i32> = perms.iter().map(|&axis| self[value].dims[axis as usize]).collect();
        let moved = Permutation::behind(self, value, true).then(self, value, perms).build(self)?;
        Some(self.reshaped(moved, &dims))
    }
}
