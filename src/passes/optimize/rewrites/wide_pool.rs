//! Gives a pool over a whole image more than one pixel to work on.
//!
//! The pooling unit computes two or four neighbouring pixels at once, and a global pool has one.
//! With the image's pixels as rows and its channels spread over the width, each result still pools
//! the same elements, and an average divides by the same number.

use super::Rewrite;
use crate::ir::{Attr, ValueId};
use crate::optimize::draft::Draft;
use crate::optimize::trial;
use crate::spec::typed::Pool;
use crate::target::cost::{BRICK, LANES};

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "wide-pool",
    summary: "global pool spread over several pixels",
    is_early: false,
    apply,
};

/// The tallest kernel of a pool.
const MAX_ROWS: i32 = 256;

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    let Some((pool, tail)) = draft.host_and_tail(value) else { return false };
    let Some(op) = draft.maker(pool).and_then(Pool::of) else { return false };
    let (input, &[1, height, width, channels]) = (op.input.id, &op.input.dims[..]) else {
        return false;
    };
    let is_global = op.attr.kernel() == [height, width] && op.attr.pad() == [0; 4];
    if !is_global
        || height * width > MAX_ROWS
        || tail.iter().any(|&step| draft.is_per_channel(step))
    {
        return false;
    }
    let depths =
        [BRICK, LANES].into_iter().filter(|depth| channels % depth == 0 && channels > *depth);
    trial::best_of(draft, value, depths, |draft, depth| {
        let rows = draft.reshaped(input, &[1, height * width, channels / depth, depth]);
        let pooled = draft.repeat_with(pool, |op| {
            op.inputs[0] = rows;
            if let Attr::AvgPool { kernel, stride, .. } | Attr::MaxPool { kernel, stride, .. } =
                &mut op.attr
            {
                (*kernel, *stride) = ([height * width, 1].into(), [1, 1].into());
            }
        });
        draft.repeat_tail(&tail, pooled, 1)
    })
}
