//! Leaves out the channels that no input can change, and those that nothing reads.
//!
//! Training often leaves filters that are all zero, or that never pass their ReLU. A *bundle* is a
//! set of tensors that share their channels: CONV2Ds make and read them, and between those lie only
//! operators that keep the channels apart. No other operator and no port sees a bundle, so a
//! channel matters only by what it adds to the sums of the CONV2Ds that read it. That is a constant
//! if the weights for it are zero, or if its [bounds](spans) meet and the reader has no padding
//! that would stand for another number. The constant then moves to the reader's bias.

mod spans;

use itertools::Itertools;

use self::spans::{Filters, Spans, lanes};
use super::Rewrite;
use crate::edit::Build;
use crate::ir::{HashMap, HashSet, OpKind, ValueId};
use crate::optimize::draft::Draft;
use crate::ranges::Range;
use crate::target::cost::LANES;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "dead-channels",
    summary: "channels left out that are constant or unread",
    is_early: false,
    apply,
};

const MAX_TENSORS: usize = 128;

struct Bundle {
    depth: usize,
    tensors: HashSet<ValueId>,
    /// The results of the CONV2Ds that read it.
    readers: Vec<ValueId>,
}

/// Fewer channels never take longer, so this needs no trial.
fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    let Some(bundle) = Bundle::from(draft, value) else { return false };
    let mut spans = Spans::new(draft);
    let added = |&reader: &ValueId| {
        let filters = Filters::of(draft, reader)?;
        Some(filters.constant_terms(&spans.of(filters.input)))
    };
    let Some(terms) = bundle.readers.iter().map(added).collect::<Option<Vec<_>>>() else {
        return false;
    };
    let is_dead = |channel: &usize| terms.iter().all(|terms| terms[*channel].is_some());
    let (dead, mut kept): (Vec<usize>, Vec<usize>) = (0..bundle.depth).partition(is_dead);
    // The NPU makes so many channels at a time anyway.
    let count = kept.len().max(1).next_multiple_of(LANES as usize);
    if count >= bundle.depth {
        return false;
    }
    kept.extend(&dead[..count - kept.len()]);
    kept.sort_unstable();

    let mark = draft.mark();
    let mut picker = Picker { depth: bundle.depth, kept, made: HashMap::default() };
    let rebuilt =
        |(&old, terms): (&ValueId, &Vec<_>)| Some((old, picker.reader(draft, old, &dead, terms)?));
    let replacements: Option<Vec<_>> = bundle.readers.iter().zip(&terms).map(rebuilt).collect();
    let Some(replacements) = replacements else {
        draft.roll_back(mark);
        return false;
    };
    replacements.into_iter().for_each(|(old, new)| draft.replace_uses(old, new));
    let touched = draft.touched_since(mark).to_vec();
    draft.reopen(&touched);
    true
}

impl Bundle {
    /// The bundle that the CONV2D which makes `start` writes into.
    fn from(draft: &Draft<'_>, start: ValueId) -> Option<Self> {
        let depth = draft.made_by(start, OpKind::Conv2d)?.output().dims[3];
        let mut bundle =
            Self { depth: depth as usize, tensors: HashSet::default(), readers: Vec::new() };
        let mut pending = vec![start];
        while let Some(tensor) = pending.pop() {
            if !bundle.tensors.insert(tensor) {
                continue;
            }
            (depth > LANES && bundle.tensors.len() <= MAX_TENSORS).then_some(())?;
            let op = draft.maker(tensor)?;
            if op.kind != OpKind::Conv2d {
                let has_all = |operand: &&ValueId| draft[**operand].dims.last() == Some(&depth);
                let is_computed = |operand: &&ValueId| draft.elements(**operand).is_none();
                pending.extend(lanes(op)?.iter().filter(has_all).filter(is_computed));
            }
            let mut reads = 0;
            for result in draft.successors(tensor).unique() {
                let reader = draft.maker(result)?;
                let is_dense = reader.kind == OpKind::Conv2d;
                let operands = if is_dense { &reader.inputs[..1] } else { lanes(reader)? };
                reads += operands.iter().filter(|&&operand| operand == tensor).count();
                if is_dense { &mut bundle.readers } else { &mut pending }.push(result);
            }
            (reads == draft.uses(tensor)).then_some(())?;
        }
        // Round a residual block, a CONV2D can both read a bundle and make a part of it.
        bundle.readers.iter().all(|reader| !bundle.tensors.contains(reader)).then_some(bundle)
    }
}

/// Computes a bundle again, with only the channels that are `kept`.
struct Picker {
    depth: usize,
    kept: Vec<usize>,
    made: HashMap<ValueId, ValueId>,
}

impl Picker {
    /// The CONV2D that makes `old`, with the `terms` of the `dead` channels in its bias.
    fn reader(
        &mut self,
        draft: &mut Draft<'_>,
        old: ValueId,
        dead: &[usize],
        terms: &[Option<Vec<i64>>],
    ) -> Option<ValueId> {
        let Filters { input, mut weights, mut biases, weight_zp, .. } = Filters::of(draft, old)?;
        for &channel in dead {
            biases.iter_mut().zip(terms[channel].as_ref()?).for_each(|(bias, term)| *bias += term);
            weights[channel..].iter_mut().step_by(self.depth).for_each(|it| *it = weight_zp);
        }
        let (input, op) = (self.tensor(draft, input)?, draft.producer(old)?);
        draft.at(op);
        let [old_weights, old_biases] = [1, 2].map(|at| draft.operands(op)[at]);
        let dtype = draft.dtype(old_biases);
        Range::spanning(biases.iter().copied()).filter(|span| span.fits(dtype))?;
        let weights = self.constant(draft, old_weights, &weights, 3);
        let biases = draft.constant(dtype, &[biases.len() as i32], biases);
        Some(draft.repeat(old, &[input, weights, biases]))
    }

    fn tensor(&mut self, draft: &mut Draft<'_>, old: ValueId) -> Option<ValueId> {
        if let Some(&new) = self.made.get(&old) {
            return Some(new);
        }
        let mut dims = draft.dims(old);
        if dims.pop() != Some(self.depth as i32) {
            return Some(old);
        } else if draft[old].is_constant() {
            return self.along(draft, old, dims.len());
        }
        dims.push(self.kept.len() as i32);
        let op = draft.maker(old)?;
        let (kind, mut operands) = (op.kind, op.inputs.to_vec());
        let count = if kind == OpKind::Conv2d { 0 } else { lanes(op)?.len() };
        for operand in &mut operands[..count] {
            *operand = self.tensor(draft, *operand)?;
        }
        let op = draft.producer(old)?;
        draft.at(op);
        // The next two operands are the weights and biases, or the multipliers and shifts.
        let axes: &[usize] = match kind {
            OpKind::Conv2d | OpKind::Rescale => &[0, 0],
            OpKind::DepthwiseConv2d => &[2, 0],
            _ => &[],
        };
        for (operand, &axis) in operands[1..].iter_mut().zip(axes) {
            *operand = self.along(draft, *operand, axis)?;
        }
        let new = match kind {
            OpKind::Reshape => draft.reshape(operands[0], &dims),
            _ => draft.repeat(old, &operands),
        };
        self.made.insert(old, new);
        Some(new)
    }

    /// A constant that has an element for each channel along `axis`, or one for all.
    fn along(&self, draft: &mut Draft<'_>, old: ValueId, axis: usize) -> Option<ValueId> {
        match draft[old].dims[axis] {
            1 => Some(old),
            _ => draft.elements(old).map(|elements| self.constant(draft, old, &elements, axis)),
        }
    }

    fn constant(&self, draft: &mut Draft<'_>, like: ValueId, all: &[i64], axis: usize) -> ValueId {
        let mut dims = draft.dims(like);
        let inner = dims[axis + 1..].iter().product::<i32>() as usize;
        dims[axis] = self.kept.len() as i32;
        let kept = all.chunks(self.depth * inner).flat_map(|outer| {
            self.kept.iter().flat_map(move |channel| &outer[channel * inner..][..inner])
        });
        draft.constant(draft.dtype(like), &dims, kept.copied())
    }
}
