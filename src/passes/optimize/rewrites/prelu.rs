//! Respells a PReLU, however it was exported, with no int32 tensor.
//!
//! It is a function of one int8 tensor and the channel. From the *knee* up, all channels agree on
//! a function `above`. Below it, the result is a function `below` of the rescaled product with the
//! channel's slope, which a depthwise convolution gives. With a TABLE for each, the result is their
//! maximum if no slope is above 1. Otherwise it is their sum less the result at the knee, with the
//! input held at the knee for the product. The form that is used has been compared with the old
//! operators on all 256 inputs in every channel.

use super::Rewrite;
use crate::edit::{Build, Rescale};
use crate::ir::{DType, OpKind, ValueId};
use crate::optimize::cone::{Cone, Constants};
use crate::optimize::draft::Draft;
use crate::optimize::gain::Gain;
use crate::optimize::rescaling::Rescaling;
use crate::optimize::trial;
use crate::ranges::Range;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "prelu",
    summary: "PReLU respelled as two int8 branches",
    is_early: true,
    apply,
};

const BYTES: Range = Range::new(-128, 127);
const MAX_CHANNELS: usize = 4096;

/// The result for each int8, from the least.
type Table = [i64; 256];

#[derive(Clone, Copy, PartialEq)]
enum Join {
    Maximum,
    Sum,
}

struct Prelu {
    source: ValueId,
    gain: Gain,
    scaling: Rescaling,
    /// For each channel and input: the input, the rescaled product, and the result.
    cases: Vec<[i64; 3]>,
}

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    let Some(prelu) = Prelu::behind(draft, value) else { return false };
    let forms = [Join::Maximum, Join::Sum].map(|join| Some((join, prelu.tables(join)?)));
    trial::best_of(draft, value, forms.iter().flatten(), |draft, (join, [above, below])| {
        let (source, knee) = (prelu.source, prelu.gain.zero_point);
        let mut held = source;
        if *join == Join::Sum {
            let knee = draft.scalar_like(source, knee);
            held = draft.extreme(OpKind::Minimum, [source, knee]);
        }
        let products = draft.weighted(held, knee, &prelu.gain.weights, &[0])?;
        let mut low = draft.rescale(products, DType::I8, &prelu.scaling.parameters());
        if !below.iter().copied().eq(-128..=127) {
            low = draft.table(low, *below);
        }
        let (low, high) = (draft.shaped_like(low, source), draft.table(source, *above));
        if *join == Join::Maximum {
            return Some(draft.extreme(OpKind::Maximum, [high, low]));
        }
        let level = above[place(knee)];
        let [high, low] = [high, low].map(|branch| draft.converted(branch, DType::I32, -level));
        let sum = draft.add(high?, low?);
        Some(draft.rescale(sum, DType::I8, &Rescale { output_zp: level, ..Rescale::default() }))
    })
}

fn place(byte: i64) -> usize {
    (byte + 128) as usize
}

impl Prelu {
    fn behind(draft: &Draft<'_>, value: ValueId) -> Option<Self> {
        let is_join = |kind| {
            matches!(kind, OpKind::Select | OpKind::Rescale | OpKind::Clamp | OpKind::Maximum)
        };
        draft.maker(value).filter(|op| is_join(op.kind) && op.output().dtype == DType::I8)?;
        let cone = Cone::behind(draft, value, Constants::PerChannel);
        let source = cone.sources().find(|&source| draft.dtype(source) == DType::I8)?;
        // The branch with the slopes is only part of the result.
        let (gain, scaling) = cone.after(source)[1..].iter().find_map(|&inner| {
            let rescale = draft.maker(inner).filter(|op| op.output().dtype == DType::I8)?;
            Some((Gain::of(draft, *rescale.inputs.first()?)?, Rescaling::of(rescale)?))
        })?;
        // With one slope for all, a TABLE is enough.
        gain.weights.iter().find(|&&weight| weight != gain.weights[0])?;
        let mut cases = Vec::new();
        for (channel, weight) in gain.weights.iter().enumerate() {
            let results =
                cone.tabulate(draft, source, BYTES, channel).filter(|_| channel < MAX_CHANNELS)?;
            for (input, result) in (-128..).zip(results) {
                let product = scaling.apply((input - gain.zero_point) * weight)?;
                cases.push([input, product.clamp(-128, 127), result?]);
            }
        }
        Some(Self { source, gain, scaling, cases })
    }

    /// `above` and `below`, if `join` of them gives every result.
    fn tables(&self, join: Join) -> Option<[Table; 2]> {
        let knee = self.gain.zero_point;
        let level = self.cases[place(knee)][2];
        let neutral = if join == Join::Sum { level } else { -128 };
        let [mut above, mut below] = [[neutral; 256]; 2];
        for &[input, product, result] in &self.cases {
            match input < knee {
                true => below[place(product)] = result,
                false => above[place(input)] = result,
            }
        }
        let at_knee = self.scaling.output_zp;
        let gives_all = |below: &Table| {
            self.cases.iter().all(|&[input, product, result]| {
                let high = above[place(input)];
                let product = if join == Join::Sum && input > knee { at_knee } else { product };
                result
                    == match join {
                        Join::Maximum => high.max(below[place(product)]),
                        Join::Sum => (high + below[place(product)] - level).clamp(-128, 127),
                    }
            })
        };
        let unchanged = std::array::from_fn(|place| place as i64 - 128);
        [unchanged, below].into_iter().find(gives_all).map(|below| [above, below])
    }
}
