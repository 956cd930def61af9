//! Where the elements of a feature map lie.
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

use super::space::Space;

/// The channels in a brick.
pub(crate) const BRICK: usize = 16;

/// The type of a feature map's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Element {
    /// 1, 2, 4 or 8.
    pub bytes: u8,
    /// Whether it has a sign.
    pub signed: bool,
}

impl Element {
    /// A 16-bit register as a value of this type.
    pub(crate) fn widen(self, register: u16) -> i32 {
        if self.signed { i32::from(register as i16) } else { i32::from(register) }
    }

    /// The least and the greatest value. The simulator has nothing wider than an `i32`.
    pub(crate) fn limits(self) -> (i32, i32) {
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    pub(crate) zero_point: i32,
    pub(crate) bases: [i64; 4],
    pub(crate) width0: u32,
    pub(crate) heights: [u32; 2],
    /// In bytes, between rows, pixels and bricks. NHWC ignores the last, and NHCWB16 the second.
    pub(crate) strides: [i64; 3],
}

/// The rows and columns that one base address serves.
pub(crate) struct Tile {
    pub base: i64,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

impl FeatureMap {
    /// A whole tensor at `address`, in one tile and without a zero point.
    pub fn dense(
        space: Space,
        address: i64,
        element: Element,
        shape: [usize; 3],
        bricks: bool,
    ) -> Self {
        let ([height, width, depth], size) = (shape, usize::from(element.bytes));
        let strides = if bricks {
            [width * depth.next_multiple_of(BRICK), BRICK, width * BRICK]
        } else {
            [width * depth, depth, 1]
        };
        Self {
            space,
            element,
            shape,
            bricks,
            zero_point: 0,
            bases: [address, 0, 0, 0],
            width0: width as u32,
            heights: [height as u32; 2],
            strides: strides.map(|elements| (elements * size) as i64),
        }
    }

    /// Which of the four tiles hold any element.
    pub(crate) fn tiles_in_use(&self) -> [bool; 4] {
        let has_right = self.shape[1] > self.width0 as usize;
        let [left_wraps, right_wraps] = self.heights.map(|top| self.shape[0] > top as usize);
        [true, has_right, left_wraps, has_right && right_wraps]
    }

    /// What its addresses and strides have to be a multiple of.
    pub(crate) fn alignment(&self) -> i64 {
        if self.bricks { 16 } else { self.element.bytes.into() }
    }

    /// Its strides, with the usual value for the one that its format ignores.
    pub(crate) fn usual_strides(&self) -> [i64; 3] {
        let brick = if self.bricks { self.strides[2] } else { self.element.bytes.into() };
        [self.strides[0], self.pixel_stride(), brick]
    }

    /// The number of elements.
    pub fn count(&self) -> usize {
        self.shape.iter().fold(1, |count, &extent| count.saturating_mul(extent))
    }

    /// The address of the element at the origin.
    pub fn address(&self) -> i64 {
        self.bases[0]
    }

    pub(crate) fn tiles(&self) -> impl Iterator<Item = Tile> {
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

    pub(crate) fn pixel_stride(&self) -> i64 {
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
}
