//! Places buffers in one block of memory. The NPU's tensors and the CPU's go through this alike.
//!
//! A buffer is a rigid shape in space and time. A tensor that is written and read in stripes is a
//! staircase, so a result can move into the rows of an operand that are done with.

mod allocate;
mod holes;
mod shadow;

use std::ops::Range;

pub(crate) use allocate::allocate;
pub(super) use holes::Holes;
pub(crate) use shadow::{Label, Shadow};
use smallvec::SmallVec;

/// A step's number. The inputs are written at 0.
pub(crate) type Time = u32;

/// Of every buffer: the NPU's requirement, and more than any element's.
pub(crate) const ALIGNMENT: u64 = 16;
/// A buffer has at most about so many pieces.
const MAX_PIECES: u64 = 512;

#[derive(Clone, Debug, Default)]
pub(crate) struct Buffer {
    pub size: u64,
    /// The bytes whose contents matter, and when. Without any, the buffer needs no place.
    pub pieces: SmallVec<[Piece; 1]>,
    /// What its offset has to be a multiple of, if that is more than usual.
    pub alignment: u64,
    /// Where it has to be.
    pub pinned: Option<u64>,
    /// Where it fitted well in an earlier allocation.
    pub preferred: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Piece {
    pub bytes: Range<u64>,
    /// The first and the last time.
    pub life: [Time; 2],
}

impl Piece {
    fn is_alive_with(&self, other: &Self) -> bool {
        self.life[0] <= other.life[1] && other.life[0] <= self.life[1]
    }
}

impl Buffer {
    pub fn new(size: u64) -> Self {
        Self { size, ..Self::default() }
    }

    pub fn is_used(&self) -> bool {
        !self.pieces.is_empty()
    }

    /// Keeps all of it alive from its first use until `time`, or from `time` on.
    pub fn touch(&mut self, time: Time) {
        self.touch_bytes(0..self.size, time);
    }

    /// The same for some of its bytes. The pieces are kept in order and apart.
    pub fn touch_bytes(&mut self, bytes: Range<u64>, time: Time) {
        let grain = self.size.div_ceil(MAX_PIECES).next_multiple_of(ALIGNMENT).max(1);
        let (start, end) = (bytes.start / grain * grain, bytes.end.next_multiple_of(grain));
        let end = end.min(self.size);
        let first = self.pieces.partition_point(|piece| piece.bytes.end < start);
        let last = self.pieces.partition_point(|piece| piece.bytes.start <= end);
        let (mut new, mut done) = (SmallVec::<[Piece; 4]>::new(), start);
        let mut add = |bytes: Range<u64>, life: [Time; 2]| match new.last_mut() {
            _ if bytes.is_empty() => {}
            Some(last) if last.life == life && last.bytes.end == bytes.start => {
                last.bytes.end = bytes.end;
            }
            _ => new.push(Piece { bytes, life }),
        };
        for Piece { bytes, life } in self.pieces.drain(first..last) {
            add(bytes.start..bytes.end.min(start), life);
            add(done..bytes.start.min(end), [time; 2]);
            add(bytes.start.max(start)..bytes.end.min(end), [life[0].min(time), life[1].max(time)]);
            add(bytes.start.max(end)..bytes.end, life);
            done = done.max(bytes.end);
        }
        add(done..end, [time; 2]);
        self.pieces.insert_many(first, new);
    }

    /// Whether the two would overwrite each other if `other` lay `distance` bytes further on.
    pub fn clashes(&self, other: &Self, distance: u64) -> bool {
        itertools::iproduct!(&self.pieces, &other.pieces).any(|(mine, theirs)| {
            mine.is_alive_with(theirs)
                && mine.bytes.start < theirs.bytes.end + distance
                && theirs.bytes.start + distance < mine.bytes.end
        })
    }

    fn life(&self) -> [Time; 2] {
        let lives = self.pieces.iter().map(|piece| piece.life);
        lives.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]).unwrap_or_default()
    }
}

/// The bytes that are alive at each time up to `end`.
pub(crate) fn occupancy<'b>(buffers: impl IntoIterator<Item = &'b Buffer>, end: Time) -> Vec<u64> {
    let mut changes = vec![0i64; end as usize + 2];
    for Piece { bytes, life } in buffers.into_iter().flat_map(|buffer| &buffer.pieces) {
        changes[life[0] as usize] += (bytes.end - bytes.start) as i64;
        changes[life[1] as usize + 1] -= (bytes.end - bytes.start) as i64;
    }
    let sums = changes.into_iter().scan(0, |sum, change| {
        *sum += change;
        Some(*sum as u64)
    });
    sums.collect()
}

/// Where the highest of `buffers` ends.
pub(crate) fn extent(buffers: &[Buffer], offsets: &[u64]) -> u64 {
    let placed = buffers.iter().zip(offsets).filter(|(buffer, _)| buffer.is_used());
    placed.map(|(buffer, offset)| offset + buffer.size).max().unwrap_or(0)
}

/// The lowest aligned offset from `floor` on that lies in none of the open intervals.
fn lowest(floor: u64, alignment: u64, barred: &mut [(i64, i64)]) -> u64 {
    barred.sort_unstable();
    let alignment = alignment.max(ALIGNMENT);
    let mut offset = floor.next_multiple_of(alignment);
    for &(low, high) in &*barred {
        if low >= offset as i64 {
            break;
        }
        offset = offset.max((high.max(0) as u64).next_multiple_of(alignment));
    }
    offset
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_piece_lives_from_the_first_touch_of_its_bytes_to_the_last() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (mut buffer, mut lives) = (Buffer::new(160), [None::<[Time; 2]>; 10]);
            for _ in 0..6 {
                let (start, time) = (random.usize(..10), random.u32(..5));
                let end = random.usize(start + 1..=10);
                buffer.touch_bytes(16 * start as u64..16 * end as u64, time);
                for life in &mut lives[start..end] {
                    *life = Some(life.map_or([time; 2], |[a, b]| [a.min(time), b.max(time)]));
                }
            }
            let life = |at: u64| buffer.pieces.iter().find(|it| it.bytes.contains(&(16 * at)));
            assert_eq!(lives.to_vec(), (0..10).map(|at| Some(life(at)?.life)).collect::<Vec<_>>());
        }
    }

    #[test]
    fn buffers_that_are_alive_together_never_overlap() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..50 {
            let buffer = |_| {
                let (mut buffer, born) = (Buffer::new(random.u64(1..900)), random.u32(..40));
                for time in born..born + random.u32(1..12) {
                    let start = random.u64(..buffer.size);
                    buffer.touch_bytes(start..random.u64(start + 1..=buffer.size), time);
                }
                buffer
            };
            let buffers: Vec<Buffer> = (0..30).map(buffer).collect();
            let offsets = allocate(&buffers, 32);
            for (low, high) in itertools::iproduct!(0..30, 0..30).filter(|(a, b)| a != b) {
                let distance = offsets[high].checked_sub(offsets[low]);
                assert!(!distance.is_some_and(|by| buffers[low].clashes(&buffers[high], by)));
            }
            assert!(offsets.iter().all(|&offset| offset >= 32 && offset % ALIGNMENT == 0));
        }
    }

    #[test]
    fn a_result_moves_into_the_rows_that_its_operand_is_done_with() {
        let [mut operand, mut result] = [Buffer::new(640), Buffer::new(640)];
        operand.touch(0);
        for row in 0..10 {
            operand.touch_bytes(64 * row..64 * (row + 1), 1 + row as Time);
            result.touch_bytes(64 * row..64 * (row + 1), 1 + row as Time);
        }
        result.touch(11);
        assert_eq!(allocate(&[operand, result], 0), [64, 0]);
    }
}
