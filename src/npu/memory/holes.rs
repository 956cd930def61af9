//! Finds memory that stands idle among buffers that have their places.

use std::ops::RangeInclusive;

use super::{Buffer, Piece, Time, lowest};

/// Pieces are listed by spans of this many steps, to find those that may be in the way.
const SPAN: Time = 16;

pub(in crate::npu) struct Holes {
    /// Each piece at its place, with its buffer.
    by_span: Vec<Vec<(usize, Piece)>>,
}

fn spans(life: [Time; 2]) -> RangeInclusive<usize> {
    (life[0] / SPAN) as usize..=(life[1] / SPAN) as usize
}

impl Holes {
    pub fn among(buffers: &[Buffer], offsets: &[u64], end: Time) -> Self {
        let mut holes = Self { by_span: vec![Vec::new(); (end / SPAN) as usize + 1] };
        for (id, (buffer, &offset)) in buffers.iter().zip(offsets).enumerate() {
            buffer.pieces.iter().for_each(|piece| holes.add(id, piece, offset));
        }
        holes
    }

    fn add(&mut self, id: usize, piece: &Piece, offset: u64) {
        let bytes = offset + piece.bytes.start..offset + piece.bytes.end;
        for list in &mut self.by_span[spans(piece.life)] {
            list.push((id, Piece { bytes: bytes.clone(), life: piece.life }));
        }
    }

    /// Moves buffer `id` to where it can be the longer-lived `piece`, if that is within `room`.
    pub fn relocate(
        &mut self,
        id: usize,
        piece: &Piece,
        room: &std::ops::Range<u64>,
    ) -> Option<u64> {
        let near = self.by_span[spans(piece.life)].iter().flatten();
        let size = piece.bytes.end as i64;
        let mut barred: Vec<_> = near
            .filter(|(other, theirs)| *other != id && theirs.is_alive_with(piece))
            .map(|(_, theirs)| (theirs.bytes.start as i64 - size, theirs.bytes.end as i64))
            .collect();
        let offset =
            Some(lowest(room.start, 0, &mut barred)).filter(|at| at + size as u64 <= room.end)?;
        for list in &mut self.by_span[spans(piece.life)] {
            list.retain(|(other, _)| *other != id);
        }
        self.add(id, piece, offset);
        Some(offset)
    }
}
