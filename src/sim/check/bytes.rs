//! Sets of bytes, and whether two have a byte in common.
//!
//! Slices of one tensor interleave, so spans that overlap prove nothing. A set is kept as a few
//! grids, and two grids meet where a linear equation has a solution within bounds. For views of
//! one tensor that takes a few steps, however many pixels they have.

use std::cmp::Reverse;
use std::ops::Range;

use num_integer::Integer;
use smallvec::SmallVec;

use crate::isa::{BRICK, End, FeatureMap, Space, Transfer};

/// After so many steps two grids are taken to meet, which errs on the safe side.
const MAX_STEPS: u32 = 1 << 18;

/// Rows, columns and channels of a feature map.
pub(super) type Part = [Range<usize>; 3];

#[derive(Clone, Debug)]
pub(super) struct Bytes {
    pub space: Space,
    grids: SmallVec<[Grid; 2]>,
}

/// A run of bytes, repeated along three axes.
#[derive(Clone, Copy, Debug)]
struct Grid {
    lowest: i64,
    highest: i64,
    run: i64,
    axes: [Axis; 3],
}

/// From 0 to `most` times `stride`, which is not negative.
#[derive(Clone, Copy, Debug, Default)]
struct Axis {
    stride: i64,
    most: i64,
}

impl Bytes {
    pub fn of_range(space: Space, range: &Range<i64>) -> Self {
        let grid = Grid::new(range.start, range.end - range.start, [(0, 1); 3]);
        Self { space, grids: grid.into_iter().collect() }
    }

    pub fn of_copy(transfer: &Transfer, end: &End) -> Self {
        let [outer, inner] = [0, 1].map(|n| (end.strides[n], transfer.counts[n] as usize));
        let grid = Grid::new(end.address, transfer.length, [outer, inner, (0, 1)]);
        Self { space: end.space, grids: grid.into_iter().collect() }
    }

    pub fn of_map(map: &FeatureMap) -> Self {
        Self::of_part(map, &map.shape.map(|size| 0..size))
    }

    /// What of `part` lies outside the map is left out. Channels start at a whole brick.
    pub fn of_part(map: &FeatureMap, [rows, columns, channels]: &Part) -> Self {
        let (size, mut grids) = (i64::from(map.element.bytes), SmallVec::new());
        let (first, end) = (channels.start, channels.end.min(map.shape[2]));
        for tile in map.tiles().filter(|_| first < end) {
            let along = |wanted: &Range<usize>, held: &Range<usize>, stride: i64| {
                let inside = wanted.start.max(held.start)..wanted.end.min(held.end);
                ((inside.start - held.start) as i64 * stride, (stride, inside.len()))
            };
            let (above, down) = along(rows, &tile.rows, map.strides[0]);
            let (left, across) = along(columns, &tile.columns, map.pixel_stride());
            let mut add = |offset: i64, channels: usize, bricks: usize| {
                let axes = [down, across, (map.strides[2], bricks)];
                let start = tile.base + above + left + offset;
                grids.extend(Grid::new(start, channels as i64 * size, axes));
            };
            if map.bricks {
                let (first, last) = (first / BRICK, end / BRICK);
                add(first as i64 * map.strides[2], BRICK, last - first);
                add(last as i64 * map.strides[2], end % BRICK, 1);
            } else {
                add(first as i64 * size, end - first, 1);
            }
        }
        Self { space: map.space, grids }
    }

    pub fn meets(&self, other: &Self) -> bool {
        self.space == other.space
            && self.grids.iter().any(|mine| other.grids.iter().any(|theirs| mine.meets(theirs)))
    }
}

impl Grid {
    /// Each of `axes` is a stride and a count. There is no empty grid.
    fn new(start: i64, run: i64, axes: [(i64, usize); 3]) -> Option<Self> {
        let mut grid = Self { lowest: start, highest: start + run - 1, run, axes: <_>::default() };
        for (axis, (stride, count)) in grid.axes.iter_mut().zip(axes) {
            let most = count.checked_sub(1)? as i64;
            grid.lowest += stride.min(0) * most;
            grid.highest += stride.max(0) * most;
            *axis = Axis { stride: stride.abs(), most };
        }
        (run > 0).then_some(grid)
    }

    /// Steps up from the lowest byte of one and steps down from the highest of the other have to
    /// add up to the distance between the two.
    fn meets(&self, other: &Self) -> bool {
        if self.highest < other.lowest || other.highest < self.lowest {
            return false;
        }
        let mut all = [self.axes, other.axes];
        let all = all.as_flattened_mut();
        all.sort_unstable_by_key(|axis| axis.stride);
        let mut slack = self.run + other.run - 2;
        let mut axes = SmallVec::<[Axis; 6]>::new();
        for &axis in all.iter().filter(|axis| axis.most > 0) {
            match axes.last_mut() {
                None if axis.stride <= slack + 1 => slack += axis.stride * axis.most,
                Some(last) if last.stride == axis.stride => last.most += axis.most,
                _ => axes.push(axis),
            }
        }
        axes.sort_unstable_by_key(|axis| Reverse(axis.stride));
        reaches(&axes, slack, other.highest - self.lowest, &mut { MAX_STEPS })
    }
}

/// Whether steps along `axes`, longest first, can come to `distance` or up to `slack` short of it.
fn reaches(axes: &[Axis], slack: i64, distance: i64, steps_left: &mut u32) -> bool {
    let Some((axis, rest)) = axes.split_first() else { return (0..=slack).contains(&distance) };
    *steps_left = steps_left.saturating_sub(1);
    if *steps_left == 0 {
        return true;
    }
    let divisor = axes.iter().fold(0, |divisor, axis| divisor.gcd(&axis.stride));
    if distance % divisor > slack {
        return false;
    }
    let rest_reaches = slack + rest.iter().map(|axis| axis.stride * axis.most).sum::<i64>();
    let fewest = Integer::div_ceil(&(distance - rest_reaches).max(0), &axis.stride);
    (fewest..=axis.most.min(distance / axis.stride))
        .any(|count| reaches(rest, slack, distance - count * axis.stride, steps_left))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use fastrand::Rng;

    use super::*;
    use crate::isa::Element;

    /// A part of a map with any tiles and strides, and its addresses one by one.
    fn random_part(rng: &mut Rng) -> (Bytes, BTreeSet<i64>) {
        let element = Element { bytes: 1 << rng.u8(..3), signed: true };
        let shape = [rng.usize(1..6), rng.usize(1..6), rng.usize(1..40)];
        let mut map = FeatureMap::dense(Space::Scratch, 0, element, shape, rng.bool());
        map.bases = [(); 4].map(|()| rng.i64(0..1500));
        (map.width0, map.heights) = (rng.u32(1..7), [rng.u32(1..7), rng.u32(1..7)]);
        map.strides = map.strides.map(|stride| stride * rng.i64(-2..4) + rng.i64(0..3));
        let mut part = shape.map(|size| rng.usize(..size)).map(|at| at..at + rng.usize(1..20));
        part[2].start -= part[2].start % BRICK;
        let (mut addresses, size) = (BTreeSet::new(), i64::from(element.bytes));
        map.for_each_run(|address, run| {
            for (n, at) in run.enumerate() {
                let place = [at / shape[2] / shape[1], at / shape[2] % shape[1], at % shape[2]];
                if (0..3).all(|axis| part[axis].contains(&place[axis])) {
                    addresses.extend((0..size).map(|byte| address + n as i64 * size + byte));
                }
            }
        });
        (Bytes::of_part(&map, &part), addresses)
    }

    #[test]
    fn parts_meet_exactly_where_their_addresses_do() {
        let (mut rng, mut met) = (Rng::with_seed(3), 0);
        for _ in 0..5000 {
            let [a, b] = [(); 2].map(|()| random_part(&mut rng));
            assert_eq!(a.0.meets(&b.0), !a.1.is_disjoint(&b.1), "{:?} {:?}", a.0, b.0);
            met += usize::from(a.0.meets(&b.0));
        }
        assert!((300..4700).contains(&met), "{met}");
    }
}
