//! A sum of int8 or int16 values along axes other than the last, as in a mean over an image, is a
//! depthwise convolution with weights of 1. Vela would transpose the tensor for each axis, and hold
//! int32 sums between them. No sum of so few narrow terms overflows.

use super::Rewrite;
use crate::edit::{Build, Convolution, Rescale};
use crate::ir::{DType, OpKind, ValueId};
use crate::optimize::draft::Draft;
use crate::optimize::trial;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "sum-by-kernel",
    summary: "REDUCE_SUM run as a convolution with ones",
    is_early: false,
    apply,
};

/// The most taps along the height, and in all.
const MAX_HEIGHT: i32 = 64;
const MAX_TAPS: i32 = 4096;

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    let Some((total, tail)) = draft.host_and_tail(value) else { return false };
    let before = |&value: &ValueId| Some(draft.made_by(value, OpKind::ReduceSum)?.inputs[0]);
    let Some(terms) = std::iter::successors(before(&total), before).take(3).last() else {
        return false;
    };
    let (source, offset) = draft.before_widening(terms);
    let (dims, kept) = (draft.dims(source), draft.dims(total));
    let mut summed = (0..dims.len()).filter(|&axis| dims[axis] != kept[axis]);
    let Some(first) = summed.next().filter(|_| source != terms) else { return false };
    let last = summed.next_back().unwrap_or(first);
    let size = |dims: &[i32]| dims.iter().product::<i32>();
    let [outer, taps, depth] = [&dims[..first], &dims[first..=last], &dims[last + 1..]].map(size);
    if size(&kept[first..=last]) > 1
        || taps > MAX_TAPS
        || depth == 1
        || tail.iter().any(|&step| draft.is_per_channel(step))
    {
        return false;
    }
    // The image's height, width and depth, and the kernel.
    let mut views = vec![([outer, taps, depth], [1, taps])];
    if outer == 1 && dims[first] <= MAX_HEIGHT && first < last {
        let kernel = [dims[first], taps / dims[first]];
        views.push(([kernel[0], kernel[1], depth], kernel));
    }
    if outer == 1 && taps <= MAX_HEIGHT && last + 2 < dims.len() {
        let channels = dims[dims.len() - 1];
        views.push(([taps, depth / channels, channels], [taps, 1]));
    }
    trial::best_of(draft, value, views, |draft, ([height, width, depth], kernel)| {
        let image = draft.reshaped(source, &[1, height, width, depth]);
        let ones = std::iter::repeat_n(1, (taps * depth) as usize);
        let ones = draft.constant(DType::I8, &[kernel[0], kernel[1], depth, 1], ones);
        let is_wide = draft.dtype(source) == DType::I16;
        let bias = draft.constant(if is_wide { DType::I48 } else { DType::I32 }, &[1], [0]);
        let how = Convolution { input_zp: -offset, ..Convolution::default() };
        let mut sums = draft.depthwise_conv2d(image, ones, bias, how);
        if is_wide {
            sums = draft.rescale(
                sums,
                DType::I32,
                &Rescale { scale32: false, ..Rescale::by(1 << 14, 14) },
            );
        }
        draft.repeat_tail(&tail, sums, 1)
    })
}
