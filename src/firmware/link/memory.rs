//! Gives every buffer a place in the scratch memory, so that none is overwritten while it is alive.
//!
//! Vela plans the *arena* of a command stream itself, and fixes where in it the stream's ports lie.
//! A tensor can live right there, *anchored*, before and after the call, which saves a copy. So an
//! arena and the buffers anchored in it form a rigid group of rectangles in space and time. The
//! groups are placed largest first, each at the lowest address where it meets no other.

use std::ops::RangeInclusive;

use smallvec::SmallVec;

/// A step's number in the order of the source. The inputs are written at 0.
pub(super) type Time = u32;
pub(super) type BufferId = usize;

/// Of every buffer: the NPU's requirement, and more than any element's.
const ALIGNMENT: u64 = 16;
/// Placed rectangles are listed by spans of this many steps, to find those that may be in the way.
const SPAN: Time = 32;

#[derive(Clone, Debug, Default)]
pub(super) struct Buffer {
    pub size: u64,
    /// When its contents matter. Without any, the buffer needs no place.
    pub lives: SmallVec<[RangeInclusive<Time>; 2]>,
    /// The arena that it lies in, and where.
    pub anchor: Option<(BufferId, u64)>,
    pub is_arena: bool,
}

impl Buffer {
    pub(super) fn is_alive_with(&self, other: &Self) -> bool {
        self.lives.iter().any(|mine| other.lives.iter().any(|theirs| meet(mine, theirs)))
    }
}

fn meet(left: &RangeInclusive<Time>, right: &RangeInclusive<Time>) -> bool {
    left.start() <= right.end() && right.start() <= left.end()
}

struct Rectangle {
    start: u64,
    end: u64,
    life: RangeInclusive<Time>,
}

/// The offset of each buffer. An arena fills whole multiples of `line`, because the driver
/// invalidates it in the cache.
pub(super) fn allocate(buffers: &[Buffer], line: u64) -> Vec<u64> {
    let mut groups: Vec<Vec<(BufferId, u64)>> = vec![Vec::new(); buffers.len()];
    for (id, buffer) in buffers.iter().enumerate().filter(|(_, buffer)| !buffer.lives.is_empty()) {
        let (root, offset) = buffer.anchor.unwrap_or((id, 0));
        groups[root].push((id, offset));
    }
    let mut roots: Vec<BufferId> =
        (0..buffers.len()).filter(|&id| !groups[id].is_empty()).collect();
    roots.sort_by_key(|&root| std::cmp::Reverse(buffers[root].size));

    let mut offsets = vec![0; buffers.len()];
    let mut placed: Vec<Rectangle> = Vec::new();
    let mut by_span: Vec<Vec<usize>> = Vec::new();
    let spans =
        |life: &RangeInclusive<Time>| (life.start() / SPAN) as usize..=(life.end() / SPAN) as usize;
    let alignment = |id: BufferId| if buffers[id].is_arena { line } else { ALIGNMENT };
    for root in roots {
        let rectangles = groups[root].iter().flat_map(|&(id, start)| {
            let padding = if buffers[id].is_arena { line } else { 1 };
            let end = start + buffers[id].size.next_multiple_of(padding);
            buffers[id].lives.iter().map(move |life| Rectangle { start, end, life: life.clone() })
        });
        let rectangles: Vec<Rectangle> = rectangles.collect();

        // The bases at which a rectangle of the group would meet a placed one.
        let mut barred = Vec::new();
        for mine in &rectangles {
            let near = spans(&mine.life).filter_map(|span| by_span.get(span)).flatten();
            for other in near.map(|&at| &placed[at]).filter(|other| meet(&other.life, &mine.life)) {
                barred.push((
                    (other.start + 1).saturating_sub(mine.end),
                    other.end.saturating_sub(mine.start),
                ));
            }
        }
        barred.sort_unstable();
        let mut base = 0;
        for (start, end) in barred {
            if (start..end).contains(&base) {
                base = end.next_multiple_of(alignment(root));
            }
        }

        groups[root].iter().for_each(|&(id, offset)| offsets[id] = base + offset);
        for Rectangle { start, end, life } in rectangles {
            by_span.resize_with(by_span.len().max(spans(&life).end() + 1), Vec::new);
            by_span[spans(&life)].iter_mut().for_each(|list| list.push(placed.len()));
            placed.push(Rectangle { start: base + start, end: base + end, life });
        }
    }
    offsets
}

/// The bytes that are alive at each time up to `end`.
pub(super) fn occupancy(buffers: &[Buffer], end: Time) -> Vec<u64> {
    let mut changes = vec![0i64; end as usize + 2];
    for buffer in buffers {
        for life in &buffer.lives {
            changes[*life.start() as usize] += buffer.size as i64;
            changes[*life.end() as usize + 1] -= buffer.size as i64;
        }
    }
    let sums = changes.into_iter().scan(0, |sum, change| {
        *sum += change;
        Some(*sum as u64)
    });
    sums.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_that_are_alive_together_never_overlap() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..50 {
            let mut buffers = Vec::new();
            for call in (10..100).step_by(10) {
                let (arena, size) = (buffers.len(), random.u64(64..500));
                let lives = |life| [life].into_iter().collect();
                buffers.push(Buffer {
                    size,
                    lives: lives(call..=call),
                    anchor: None,
                    is_arena: true,
                });
                let port = |offset, life| Buffer {
                    size: 32,
                    lives: lives(life),
                    anchor: Some((arena, offset)),
                    is_arena: false,
                };
                buffers.push(port(32, random.u32(..call)..=call - 1));
                buffers.push(port(16, call + 1..=random.u32(call + 1..200)));
                let life = random.u32(..call)..=random.u32(call..200);
                buffers.push(Buffer {
                    size: random.u64(1..300),
                    lives: lives(life),
                    ..Buffer::default()
                });
            }
            let offsets = allocate(&buffers, 32);
            for (left, right) in itertools::iproduct!(0..buffers.len(), 0..buffers.len()) {
                let is_below = |a: usize, b: usize| offsets[a] + buffers[a].size <= offsets[b];
                let is_clash = left < right && buffers[left].is_alive_with(&buffers[right]);
                assert!(!is_clash || is_below(left, right) || is_below(right, left));
            }
            assert!(
                (0..buffers.len())
                    .all(|id| !buffers[id].is_arena || offsets[id].is_multiple_of(32))
            );
        }
    }

    #[test]
    fn memory_is_used_again() {
        let buffer =
            |life| Buffer { size: 64, lives: [life].into_iter().collect(), ..Buffer::default() };
        assert_eq!(allocate(&[buffer(0..=1), buffer(1..=2), buffer(2..=3)], 32), [0, 64, 0]);
    }
}
