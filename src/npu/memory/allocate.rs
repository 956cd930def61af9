//! The search for a tight placement.
//!
//! The buffers are taken in some order, each to the lowest offset where it meets no other, or to
//! the highest below the size that is aimed at. A few orders are tried. Then the best is changed at
//! random, near a buffer that sticks out, for as long as that leaves no more sticking out.

use std::cmp::Reverse;

use itertools::{Itertools, iproduct};

use super::{ALIGNMENT, Buffer, lowest, occupancy};

/// How many neighbours are looked at in all the attempts together.
const EFFORT: usize = 3_000_000;
const MAX_ATTEMPTS: usize = 3000;

struct Problem<'b> {
    buffers: &'b [Buffer],
    /// For each buffer: another, and the open interval of offsets from that one's where they meet.
    neighbours: Vec<Vec<(usize, i64, i64)>>,
    floor: u64,
    /// The most bytes that are alive at once, and a little.
    aim: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Low,
    High,
    /// Where it is preferred, if that is free.
    Hinted,
}

#[derive(Clone)]
struct Attempt {
    order: Vec<(usize, Side)>,
    offsets: Vec<u64>,
    extent: u64,
    /// By how much the buffers reach past the aim, all together.
    excess: u64,
}

/// The offset of each buffer. None but a pinned one lies below `floor`.
pub(crate) fn allocate(buffers: &[Buffer], floor: u64) -> Vec<u64> {
    let lives: Vec<_> = buffers.iter().map(Buffer::life).collect();
    let used = (0..buffers.len()).filter(|&id| buffers[id].is_used());
    let by_birth = used.sorted_by_key(|&id| lives[id]).collect_vec();
    let mut neighbours = vec![Vec::new(); buffers.len()];
    for (at, &early) in by_birth.iter().enumerate() {
        for &late in by_birth[at + 1..].iter().take_while(|&&id| lives[id][0] <= lives[early][1]) {
            for (low, high) in meetings(&buffers[early], &buffers[late]) {
                neighbours[late].push((early, low, high));
                neighbours[early].push((late, -high, -low));
            }
        }
    }
    let end = lives.iter().map(|life| life[1]).max().unwrap_or(0);
    let least = floor + occupancy(buffers, end).into_iter().max().unwrap_or(0);
    let aim = (least + least / 256).next_multiple_of(ALIGNMENT);
    let problem = Problem { buffers, neighbours, floor, aim };

    let sorted = |side: Side, key: &dyn Fn(usize) -> (u64, u64)| {
        let order = by_birth.iter().sorted_by_key(|&&id| Reverse(key(id)));
        problem.attempt(order.map(|&id| (id, side)).collect(), None)
    };
    let (size, hint) =
        (|id: usize| buffers[id].size, |id: usize| buffers[id].preferred.or(buffers[id].pinned));
    let hinted = sorted(Side::Hinted, &|id| (hint(id).map_or(0, |at| !at), size(id)));
    if by_birth.iter().all(|&id| hint(id) == Some(hinted.offsets[id])) {
        return hinted.offsets;
    }
    let death = |id: usize| u64::from(lives[id][1]);
    // A result lies below the operand that it moves into, so the later of the two goes first.
    let keys: [&dyn Fn(usize) -> (u64, u64); 5] = [
        &|id| (size(id), 0),
        &|id| (death(id), size(id)),
        &|id| if size(id) > aim / 6 { (aim + death(id), 0) } else { (size(id), 0) },
        &|id| (!u64::from(lives[id][0]), size(id)),
        &|id| (size(id) * u64::from(lives[id][1] - lives[id][0] + 1), 0),
    ];
    let starts = keys.map(|key| sorted(Side::Low, key)).into_iter().chain([hinted]);
    problem.improve(starts.min_by_key(|it| (it.extent, it.excess)).expect("there are six")).offsets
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

impl Problem<'_> {
    /// `near` is an attempt whose order differs only in one buffer, and that buffer. The others
    /// then stay where they were unless a neighbour has moved.
    fn attempt(&self, order: Vec<(usize, Side)>, near: Option<(&Attempt, usize)>) -> Attempt {
        let mut offsets: Vec<Option<u64>> = self.buffers.iter().map(|it| it.pinned).collect();
        let mut is_stirred = vec![near.is_none(); offsets.len()];
        let stir = |is_stirred: &mut [bool], id: usize| {
            self.neighbours[id].iter().for_each(|neighbour| is_stirred[neighbour.0] = true);
        };
        if let Some((_, changed)) = near {
            is_stirred[changed] = true;
            stir(&mut is_stirred, changed);
        }
        let (mut barred, mut extent, mut excess) = (Vec::new(), 0, 0);
        for &(id, side) in &order {
            let old = near.map(|(attempt, _)| attempt.offsets[id]);
            let kept = old.filter(|_| !is_stirred[id]);
            let offset = kept.unwrap_or_else(|| self.place(id, side, &offsets, &mut barred));
            if old.is_some_and(|old| old != offset) {
                stir(&mut is_stirred, id);
            }
            offsets[id] = Some(offset);
            extent = extent.max(offset + self.buffers[id].size);
            excess += (offset + self.buffers[id].size).saturating_sub(self.aim);
        }
        let offsets = offsets.into_iter().map(|offset| offset.unwrap_or(self.floor)).collect();
        Attempt { order, offsets, extent, excess }
    }

    /// Where `id` goes among the buffers that have `offsets`. `barred` is only room to work in.
    fn place(
        &self,
        id: usize,
        side: Side,
        offsets: &[Option<u64>],
        barred: &mut Vec<(i64, i64)>,
    ) -> u64 {
        let &Buffer { size, alignment, preferred, pinned, .. } = &self.buffers[id];
        barred.clear();
        barred.extend(self.neighbours[id].iter().filter_map(|&(other, low, high)| {
            offsets[other].map(|at| (at as i64 + low, at as i64 + high))
        }));
        let wanted = match side {
            Side::Low => None,
            Side::High => highest(self.aim.saturating_sub(size), barred),
            Side::Hinted => preferred,
        };
        let wanted = wanted.filter(|&at| at >= self.floor && lowest(at, alignment, barred) == at);
        pinned.or(wanted).unwrap_or_else(|| lowest(self.floor, alignment, barred))
    }

    fn improve(&self, mut best: Attempt) -> Attempt {
        let work = 1 + best.order.len() + self.neighbours.iter().map(Vec::len).sum::<usize>();
        let (mut random, mut current) = (fastrand::Rng::with_seed(1), best.clone());
        for _ in 0..MAX_ATTEMPTS.min(EFFORT / work) {
            let ids = current.order.iter().map(|it| it.0);
            let sticking_out =
                ids.filter(|&id| current.offsets[id] + self.buffers[id].size > self.aim);
            let Some(mut id) = random.choice(sticking_out.collect_vec()) else { break };
            // Of two neighbours, the larger is more likely to be in the way.
            let mut neighbour = |id: usize| {
                let two =
                    [(); 2].map(|()| random.choice(&self.neighbours[id]).map_or(id, |it| it.0));
                two.into_iter().max_by_key(|&it| self.buffers[it].size).unwrap_or(id)
            };
            let path = [id, neighbour(id)];
            let path = [path[0], path[1], neighbour(path[1])];
            id = path[random.usize(..3)];
            let (other, mut order) = (path[random.usize(..3)], current.order.clone());
            let from = order.iter().position(|it| it.0 == id).unwrap_or(0);
            let (_, mut side) = order.remove(from);
            let beside = order.iter().position(|it| it.0 == other);
            if random.u8(..3) == 0 {
                side = if side == Side::High { Side::Low } else { Side::High };
            }
            let to = random.usize(beside.map_or(0..=order.len(), |at| at..=at + 1));
            order.insert(to, (id, side));
            let next = self.attempt(order, Some((&current, id)));
            let cost = |it: &Attempt| it.excess / 4 + it.extent;
            if cost(&next) <= cost(&current) + random.u64(..=self.aim / 200) {
                current = next;
            }
            if current.extent < best.extent {
                best = current.clone();
            }
        }
        best
    }
}

/// The highest aligned offset up to `ceiling` that lies in none of the open intervals.
fn highest(ceiling: u64, barred: &mut [(i64, i64)]) -> Option<u64> {
    barred.sort_unstable_by_key(|&(_, high)| -high);
    let mut offset = ceiling / ALIGNMENT * ALIGNMENT;
    for &(low, high) in &*barred {
        if low < offset as i64 && (offset as i64) < high {
            offset = u64::try_from(low).ok()? / ALIGNMENT * ALIGNMENT;
        }
    }
    Some(offset)
}
