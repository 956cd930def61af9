//! An int8 ARGMAX over up to 128 classes, on any axis, as one maximum.
//!
//! The *key* of score `x` in class `c` is `128*x + 63 - c`. It fits int16, and orders by score and
//! then by falling class, so the greatest key belongs to the first maximum, as TOSA asks. Rounding
//! `key / 128` gives `x` back, and with it `c`. Vela does much the same in one of the NPU's eight
//! lanes. Here the lanes hold pixels: the classes go to the front, or else the convolution that
//! makes the keys sorts those of a few pixels by class.

use super::Rewrite;
use crate::edit::{Build, Pool, Rescale};
use crate::ir::{DType, OpKind, ValueId};
use crate::optimize::draft::Draft;
use crate::optimize::shorthand::around;
use crate::optimize::trial;
use crate::target::cost::BRICK;
use num_integer::gcd;

pub(super) const REWRITE: Rewrite = Rewrite {
    name: "keyed-argmax",
    summary: "ARGMAX taken as the maximum of keys, across pixels",
    is_early: true,
    apply,
};

const MAX_CLASSES: i32 = 128;
/// With so few, a key can be doubled, and one lookup gives its class.
const FEW_CLASSES: i32 = 64;
/// Keys take four bytes while they are transposed, so about this many are made at a time,
/// unless the back end can cut them into stripes itself.
const BAND: i32 = 1 << 14;
const MAX_BANDS: i32 = 32;
/// The most keys that one convolution sorts.
const MAX_LANES: i32 = 256;

fn apply(draft: &mut Draft<'_>, value: ValueId) -> bool {
    let Some(op) = draft.made_by(value, OpKind::ArgMax) else { return false };
    let (input, dims) = (op.inputs[0], op.input(0).dims.clone());
    let axis = op.attr.axis().unwrap_or(0);
    let [outer, classes, inner] = around(&dims, axis as usize);
    if draft.dtype(input) != DType::I8 || !(2..=MAX_CLASSES).contains(&classes) {
        return false;
    }
    let pixels = outer * inner;
    // So many pixels side by side fill whole bricks.
    let mut packings = vec![(1, false), (gcd(pixels, BRICK / gcd(classes, BRICK)), false)];
    packings.dedup();
    let few =
        [2, 4, 8, 16].into_iter().filter(|few| pixels % few == 0 && few * classes <= MAX_LANES);
    packings.extend(few.map(|few| (few, true)));
    trial::best_of(draft, value, packings, |draft, (packed, sorts)| {
        let others = (0..dims.len() as i32).filter(|&other| other != axis);
        let scores = draft.transposed(input, &others.chain([axis]).collect::<Vec<_>>())?;
        let (groups, lanes) = (pixels / packed, packed * classes);
        let width = gcd(groups, 64);
        let scores = draft.reshaped(scores, &[1, groups / width, width, lanes]);
        let height = match draft.setting.backend.has_views() {
            true => groups / width,
            false => (BAND / (width * lanes)).max(groups / width / MAX_BANDS).max(1),
        };
        let mut bands = Vec::new();
        for top in (0..groups / width).step_by(height as usize) {
            let size = [1, height.min(groups / width - top), width, lanes];
            let band = draft.sliced(scores, &[0, top, 0, 0], &size);
            bands.push(first_maxima(draft, band, [classes, width * packed], sorts)?);
        }
        let axis = if width * packed % BRICK == 0 { 2 } else { 3 };
        Some(if let [whole] = bands[..] { whole } else { draft.concat(&bands, axis) })
    })
}

/// The class of each pixel of `scores`, which has `pixels` in a row. They lie along the width in
/// bricks, or along the depth if a row is no whole number of bricks.
fn first_maxima(
    draft: &mut Draft<'_>,
    scores: ValueId,
    [classes, pixels]: [i32; 2],
    sorts: bool,
) -> Option<ValueId> {
    let (rows, lanes) = (draft[scores].dims[1], draft[scores].dims[3]);
    let how = Rescale::by(1 << 30, if classes <= FEW_CLASSES { 29 } else { 30 });
    let depth = if pixels % BRICK == 0 { BRICK } else { rows * pixels };
    let best = if sorts {
        let (packed, groups) = (lanes / classes, rows * pixels * classes / lanes);
        let places = (0..lanes).map(|lane| lane % packed * classes + lane / packed);
        let ties: Vec<i64> = (0..lanes).map(|lane| (63 - lane / packed).into()).collect();
        let line = draft.reshaped(scores, &[1, 1, groups, lanes]);
        let sums = draft.picked(line, &places.collect::<Vec<_>>(), 128, &ties);
        let keys = draft.rescale(sums, DType::I16, &how);
        let keys = draft.reshaped(keys, &[1, groups, classes, packed]);
        greatest(draft, keys, [1, classes])
    } else {
        let ties: Vec<i64> = (0..lanes).map(|lane| (63 - lane % classes).into()).collect();
        let sums = draft.weighted(scores, 0, &vec![128; ties.len()], &ties)?;
        let keys = draft.rescale(sums, DType::I16, &how);
        let keys = draft.reshaped(keys, &[rows, pixels, classes]);
        let planes = draft.transposed(keys, &[2, 0, 1])?;
        let planes = draft.reshaped(planes, &[1, classes, rows * pixels / depth, depth]);
        greatest(draft, planes, [classes, 1])
    };
    let best = draft.reshaped(best, &[1, 1, rows * pixels / depth, depth]);
    Some(if classes <= FEW_CLASSES { looked_up(draft, best) } else { computed(draft, best) })
}

fn greatest(draft: &mut Draft<'_>, image: ValueId, kernel: [i32; 2]) -> ValueId {
    draft.max_pool2d(image, Pool { kernel, stride: [1; 2], pad: [[0; 2]; 2] })
}

/// A doubled key lies `r = 126 - 2*c` into an even interval of the table, which falls by 64 from
/// 63. TOSA interpolates that to `128*63 - 64*r`, which is `128*c`.
fn looked_up(draft: &mut Draft<'_>, key: ValueId) -> ValueId {
    let class = draft.table_16(key, (0..513).map(|index| if index % 2 == 0 { 63 } else { -1 }));
    draft.times(class, 1)
}

fn computed(draft: &mut Draft<'_>, key: ValueId) -> ValueId {
    let score = draft.rescale(key, DType::I16, &Rescale::by(1 << 30, 37));
    let (base, key) = (draft.times(score, 128), draft.times(key, 1));
    let rest = draft.sub(base, key);
    draft.plus(rest, 63)
}
