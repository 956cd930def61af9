//! The search for a tight placement.
//!
//! The buffers are taken in some order, each to the lowest offset where it meets no other. A few
//! orders are tried, and then those buffers move forward in the best that stick out at the top.

use std::cmp::Reverse;

use itertools::{Itertools, iproduct};

use super::{ALIGNMENT, Buffer, extent, lowest, occupancy};

/// How many neighbours are looked at in all the attempts together.
const EFFORT: usize = 1_500_000;
const MAX_ATTEMPTS: usize = 400;

/// For each buffer: another, and the open interval of offsets from that one's where they meet.
type Neighbours = Vec<Vec<(usize, i64, i64)>>;

/// The offset of each buffer. None but a pinned one lies below `floor`.
pub(crate) fn allocate(buffers: &[Buffer], floor: u64) -> Vec<u64> {
    let lives: Vec<_> = buffers.iter().map(Buffer::life).collect();
    let used = (0..buffers.len()).filter(|&id| buffers[id].is_used());
    let by_birth = used.sorted_by_key(|&id| lives[id]).collect_vec();
    let mut neighbours: Neighbours = vec![Vec::new(); buffers.len()];
    for (at, &early) in by_birth.iter().enumerate() {
        for &late in by_birth[at + 1..].iter().take_while(|&&id| lives[id][0] <= lives[early][1]) {
            for (low, high) in meetings(&buffers[early], &buffers[late]) {
                neighbours[late].push((early, low, high));
                neighbours[early].push((late, -high, -low));
            }
        }
    }
    let attempt = |order: Vec<usize>, follows_hints: bool| {
        let offsets = place(buffers, &neighbours, &order, floor, follows_hints);
        (extent(buffers, &offsets), order, offsets)
    };
    let sorted = |key: &dyn Fn(usize) -> (u64, u64)| {
        by_birth.iter().copied().sorted_by_key(|&id| Reverse(key(id))).collect_vec()
    };
    let hint = |id: usize| buffers[id].preferred.or(buffers[id].pinned);
    let mut best = attempt(sorted(&|id| (hint(id).map_or(0, |at| !at), buffers[id].size)), true);
    let end = lives.iter().map(|life| life[1]).max().unwrap_or(0);
    let least = floor + occupancy(buffers, end).into_iter().max().unwrap_or(0);
    let is_tight = |size: u64| size <= (least + least / 256).next_multiple_of(ALIGNMENT);
    if by_birth.iter().all(|&id| hint(id) == Some(best.2[id])) {
        return best.2;
    }
    let keys: [&dyn Fn(usize) -> (u64, u64); 4] = [
        &|id| (buffers[id].size, 0),
        &|id| (lives[id][1].into(), buffers[id].size),
        &|id| (!u64::from(lives[id][0]), buffers[id].size),
        &|id| (buffers[id].size * u64::from(lives[id][1] - lives[id][0] + 1), 0),
    ];
    for key in keys {
        best = std::cmp::min_by_key(best, attempt(sorted(key), false), |it| it.0);
    }

    let work = 1 + by_birth.len() + neighbours.iter().map(Vec::len).sum::<usize>();
    let (mut random, mut current) = (fastrand::Rng::with_seed(1), best.clone());
    for _ in 0..MAX_ATTEMPTS.min(EFFORT / work) {
        if is_tight(best.0) {
            break;
        }
        let (size, mut order, offsets) = current.clone();
        let top = order.iter().positions(|&id| offsets[id] + buffers[id].size == size);
        let Some(from) = random.choice(top.collect_vec()) else { break };
        // It goes before a neighbour, or that neighbour goes elsewhere.
        let Some(&(other, ..)) = random.choice(&neighbours[order[from]]) else { break };
        let to = order.iter().position(|&id| id == other).unwrap_or(0);
        let (from, to) = if random.bool() { (from, to) } else { (to, random.usize(..order.len())) };
        let moved = order.remove(from);
        order.insert(to.min(order.len()), moved);
        let next = attempt(order, false);
        if next.0 <= size + size / 128 {
            current = next;
        }
        if current.0 < best.0 {
            best = current.clone();
        }
    }
    best.2
}

/// The open intervals of `other`'s offset, less that of `base`, in which the two meet.
fn meetings(base: &Buffer, other: &Buffer) -> smallvec::SmallVec<[(i64, i64); 1]> {
    let together = iproduct!(&base.pieces, &other.pieces).filter(|(a, b)| a.is_alive_with(b));
    let intervals = together.map(|(a, b)| {
        (a.bytes.start as i64 - b.bytes.end as i64, a.bytes.end as i64 - b.bytes.start as i64)
    });
    // The steps of a staircase are too close for anything to fit between them.
    match base.pieces.len() * other.pieces.len() {
        ..=16 => intervals.collect(),
        _ => intervals.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).into_iter().collect(),
    }
}

fn place(
    buffers: &[Buffer],
    neighbours: &Neighbours,
    order: &[usize],
    floor: u64,
    follows_hints: bool,
) -> Vec<u64> {
    let mut offsets: Vec<Option<u64>> = buffers.iter().map(|buffer| buffer.pinned).collect();
    let mut barred = Vec::new();
    for &id in order.iter().filter(|&&id| buffers[id].pinned.is_none()) {
        barred.clear();
        barred.extend(neighbours[id].iter().filter_map(|&(other, low, high)| {
            offsets[other].map(|at| (at as i64 + low, at as i64 + high))
        }));
        let alignment = buffers[id].alignment;
        let hint = buffers[id].preferred.filter(|&at| follows_hints && at >= floor);
        let hint = hint.filter(|&at| lowest(at, alignment, &mut barred) == at);
        offsets[id] = Some(hint.unwrap_or_else(|| lowest(floor, alignment, &mut barred)));
    }
    offsets.into_iter().map(|offset| offset.unwrap_or(floor)).collect()
}
