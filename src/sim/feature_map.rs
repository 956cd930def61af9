//! Where the elements of a feature map lie, and moving them in and out of memory.
//!
//! A map has a height, a width and a depth, and up to four *tiles*, each with its own base
//! address. That is how a rolling buffer wraps round:
//!
//! ```text
//!            width0
//!          +--------+--------+
//!  height0 | tile 0 | tile 1 | height1
//!          +--------+        |
//!          | tile 2 +--------+
//!          |        | tile 3 |
//!          +--------+--------+
//! ```
//!
//! In the NHWC format a pixel's channels are adjacent. In NHCWB16 they come in *bricks* of 16,
//! and one brick of all the pixels in a row lies before the next.

use std::ops::Range;

use super::fault::FaultKind;
use super::memory::Bus;
use super::space::Space;

/// The most elements in one operand of one operation.
pub(super) const MAX_ELEMENTS: usize = 1 << 28;
const BRICK: usize = 16;

/// The type of a feature map's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Element {
    /// 1, 2, 4 or 8.
    pub bytes: u8,
    /// Whether it has a sign.
    pub signed: bool,
}

impl Element {
    /// A 16-bit register as a value of this type.
    pub(super) fn widen(self, register: u16) -> i32 {
        if self.signed { i32::from(register as i16) } else { i32::from(register) }
    }

    /// The least and the greatest value. The simulator has nothing wider than an `i32`.
    pub(super) fn limits(self) -> (i32, i32) {
        match (self.bytes, self.signed) {
            (1, true) => (-128, 127),
            (1, false) => (0, 255),
            (2, true) => (-32768, 32767),
            (2, false) => (0, 65535),
            _ => (i32::MIN, i32::MAX),
        }
    }
}

/// An operand or result of a kernel operation: a tensor, or one stripe or slice of it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FeatureMap {
    /// The memory that it is in.
    pub space: Space,
    /// Its type.
    pub element: Element,
    /// The height, width and depth.
    pub shape: [usize; 3],
    /// Whether the format is NHCWB16.
    pub bricks: bool,
    pub(super) zero_point: i32,
    pub(super) bases: [i64; 4],
    pub(super) width0: u32,
    pub(super) heights: [u32; 2],
    /// In bytes, between rows, pixels and bricks.
    pub(super) strides: [i64; 3],
}

/// The rows and columns that one base address serves.
struct Tile {
    base: i64,
    rows: Range<usize>,
    columns: Range<usize>,
}

impl FeatureMap {
    /// The number of elements.
    pub fn count(&self) -> usize {
        self.shape.iter().fold(1, |count, &extent| count.saturating_mul(extent))
    }

    /// The address of the element at the origin.
    pub fn address(&self) -> i64 {
        self.bases[0]
    }

    fn tiles(&self) -> impl Iterator<Item = Tile> {
        let [height, width, _] = self.shape;
        let left = width.min(self.width0 as usize);
        let tile = move |index: usize| {
            let top = height.min(self.heights[index % 2] as usize);
            let rows = if index < 2 { 0..top } else { top..height };
            let columns = if index.is_multiple_of(2) { 0..left } else { left..width };
            Tile { base: self.bases[index], rows, columns }
        };
        (0..4).map(tile).filter(|tile| !tile.rows.is_empty() && !tile.columns.is_empty())
    }

    fn pixel_stride(&self) -> i64 {
        if self.bricks { BRICK as i64 * i64::from(self.element.bytes) } else { self.strides[1] }
    }

    /// From the lowest byte to the highest. Other data may lie in between.
    pub fn span(&self) -> Range<i64> {
        let (size, depth) = (i64::from(self.element.bytes), self.shape[2] as i64);
        let brick = if self.bricks { BRICK as i64 } else { depth };
        let last = (depth - 1) / brick;
        let to_last = last * self.strides[2];
        let full_bricks = ((last - 1).max(0) * self.strides[2]).max(0) + brick.min(depth) * size;
        let pixel = to_last.min(0)..(to_last + (depth - last * brick) * size).max(full_bricks);
        let spans = self.tiles().map(|tile| {
            let down = (tile.rows.len() as i64 - 1) * self.strides[0];
            let across = (tile.columns.len() as i64 - 1) * self.pixel_stride();
            tile.base + down.min(0) + across.min(0) + pixel.start
                ..tile.base + down.max(0) + across.max(0) + pixel.end
        });
        spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0)
    }

    /// Calls `visit` for each run of adjacent elements, with its address and with the positions
    /// of its elements in row-major order.
    #[inline]
    pub fn for_each_run(&self, mut visit: impl FnMut(i64, Range<usize>)) {
        let [_, width, depth] = self.shape;
        let across = self.pixel_stride();
        let brick = if self.bricks { BRICK } else { depth };
        let packed = depth <= brick && across == depth as i64 * i64::from(self.element.bytes);
        for Tile { base, rows, columns } in self.tiles() {
            for y in rows.clone() {
                let mut pixel = base + (y - rows.start) as i64 * self.strides[0];
                let mut first = (y * width + columns.start) * depth;
                if packed {
                    visit(pixel, first..first + columns.len() * depth);
                    continue;
                }
                for _ in columns.clone() {
                    let (mut address, end) = (pixel, first + depth);
                    while first < end {
                        let next = end.min(first + brick);
                        visit(address, first..next);
                        (address, first) = (address + self.strides[2], next);
                    }
                    pixel += across;
                }
            }
        }
    }

    /// Refuses what the simulator cannot move, before any memory is set aside for it.
    pub(super) fn check(&self) -> Result<(), FaultKind> {
        if self.element.bytes > 4 {
            return Err(FaultKind::Unknown("a feature map of 64-bit elements"));
        }
        let alignment = if self.bricks { 16 } else { i64::from(self.element.bytes) };
        if self.tiles().any(|tile| tile.base % alignment != 0) {
            return Err(FaultKind::Unknown("a feature map at an address that is not aligned"));
        }
        if self.count() > MAX_ELEMENTS {
            return Err(FaultKind::TooLarge(MAX_ELEMENTS));
        }
        Ok(())
    }

    /// Replaces `values` by the elements less their zero point.
    pub(super) fn load(&self, bus: &Bus<'_>, values: &mut Vec<i32>) -> Result<(), FaultKind> {
        let view = bus.view(self.space);
        let size = usize::from(self.element.bytes);
        let span = view.bound(self.span())?;
        // A thin slice of a large tensor should not pay for looking at all of it.
        if span.len() / 16 > self.count() * size || view.has_junk(span) {
            let mut outcome = Ok(());
            self.for_each_run(|address, run| {
                if outcome.is_ok() {
                    outcome = view.read(address..address + (run.len() * size) as i64).map(drop);
                }
            });
            outcome?;
        }
        values.resize(self.count(), 0);
        let (bytes, zero) = (view.bytes, self.zero_point);
        match (size, self.element.signed) {
            (1, true) => self.gather(bytes, values, |[byte]| i32::from(byte as i8) - zero),
            (1, false) => self.gather(bytes, values, |[byte]| i32::from(byte) - zero),
            (2, true) => self.gather(bytes, values, |le| i32::from(i16::from_le_bytes(le)) - zero),
            (2, false) => self.gather(bytes, values, |le| i32::from(u16::from_le_bytes(le)) - zero),
            // A 32-bit operand has no zero point.
            _ => self.gather(bytes, values, i32::from_le_bytes),
        }
        Ok(())
    }

    fn gather<const N: usize>(
        &self,
        bytes: &[u8],
        values: &mut [i32],
        decode: impl Fn([u8; N]) -> i32,
    ) {
        self.for_each_run(|address, run| {
            let cells = bytes[address as usize..][..run.len() * N].as_chunks().0;
            for (value, &cell) in values[run].iter_mut().zip(cells) {
                *value = decode(cell);
            }
        });
    }

    /// Writes `values`, which fit the type.
    pub(super) fn store(&self, bus: &mut Bus<'_>, values: &[i32]) -> Result<(), FaultKind> {
        match self.element.bytes {
            1 => self.scatter(bus, values, |value| [value as u8]),
            2 => self.scatter(bus, values, |value| (value as u16).to_le_bytes()),
            _ => self.scatter(bus, values, i32::to_le_bytes),
        }
    }

    fn scatter<const N: usize>(
        &self,
        bus: &mut Bus<'_>,
        values: &[i32],
        encode: impl Fn(i32) -> [u8; N],
    ) -> Result<(), FaultKind> {
        let region = bus.target(self.space, self.span())?;
        self.for_each_run(|address, run| {
            let start = address as usize;
            let cells = region.overwrite(start..start + run.len() * N).as_chunks_mut().0;
            for (cell, &value) in cells.iter_mut().zip(&values[run]) {
                *cell = encode(value);
            }
        });
        Ok(())
    }
}
