//! How a kernel moves along one axis, and the ways to cut that movement into smaller ones.

use std::ops::Range;

use super::pick::lanes;
use crate::ir::{OpKind, ValueId};
use crate::rewrite::emitter::{Call, Emitter, Lowered};
use crate::target::limits::MAX_STRIDE;
use crate::target::window::{KernelLimit, extent_of};

/// Tap `k` of output `o` reads the input at `origin + o * stride + k * dilation`. Whatever lies
/// outside the input is padding.
#[derive(Clone, Copy, Debug)]
pub(in crate::passes::rewrite) struct Slide {
    pub input: i32,
    pub output: i32,
    pub taps: i32,
    pub stride: i32,
    pub dilation: i32,
    pub origin: i32,
}

impl Slide {
    /// One for each spatial axis of a pool or convolution. For a transposed convolution, `origin`
    /// is the negated `out_pad`.
    pub(in crate::passes::rewrite) fn all(call: &Call, e: &Emitter<'_>) -> Vec<Self> {
        let input = e.dims(call.inputs[0]);
        let slide = |axis: usize| Self {
            input: input[axis + 1],
            output: call.dims[axis + 1],
            taps: match call.kind {
                OpKind::AvgPool2d | OpKind::MaxPool2d => call.attr.kernel()[axis],
                OpKind::DepthwiseConv2d => e.dims(call.inputs[1])[axis],
                _ => e.dims(call.inputs[1])[axis + 1],
            },
            stride: call.attr.stride()[axis],
            dilation: call.attr.dilation().get(axis).copied().unwrap_or(1),
            origin: -call.attr.pad()[2 * axis],
        };
        (0..input.len() - 2).map(slide).collect()
    }

    /// `taps` neighbouring taps that move by one.
    pub(in crate::passes::rewrite) fn dense(
        input: i32,
        output: i32,
        taps: i32,
        origin: i32,
    ) -> Self {
        Self { input, output, taps, stride: 1, dilation: 1, origin }
    }

    /// Whether one operation of `kind` can apply the kernel of these rows and columns.
    pub(in crate::passes::rewrite) fn fit(kind: OpKind, slides: [Self; 2]) -> bool {
        let axes = slides.map(|slide| (slide.taps.into(), slide.dilation.into()));
        KernelLimit::of(kind).admits(extent_of(axes))
    }

    /// How many positions the kernel spans.
    pub(super) fn reach(self) -> i32 {
        (self.taps - 1) * self.dilation + 1
    }

    /// How many positions all the outputs span.
    pub(super) fn span(self) -> i32 {
        (self.output - 1) * self.stride + self.reach()
    }

    /// Before and after.
    pub(in crate::passes::rewrite) fn padding(self) -> [i32; 2] {
        [-self.origin, self.origin + self.span() - self.input].map(|it| it.max(0))
    }

    /// The part of `value` that is read along `axis`, of which there must be some.
    pub(in crate::passes::rewrite) fn read(
        self,
        e: &Emitter<'_>,
        value: ValueId,
        axis: usize,
    ) -> ValueId {
        let [before, after] = self.padding();
        e.slice(value, axis, self.origin + before, self.span() - before - after)
    }

    pub(in crate::passes::rewrite) fn strides_far(self) -> bool {
        self.output > 1 && i64::from(self.stride) > MAX_STRIDE
    }

    fn meets_input(self, tap: i32) -> bool {
        let start = self.origin + tap * self.dilation;
        let skipped = ((-start).max(0) + self.stride - 1) / self.stride;
        skipped < self.output && start + skipped * self.stride < self.input
    }

    /// Whether every tap of every output lies in the padding.
    pub(super) fn misses_input(self) -> bool {
        !(0..self.taps).any(|tap| self.meets_input(tap))
    }

    /// The taps that meet the input at some output. If none does, the first stands in.
    pub(super) fn live_taps(self) -> Vec<i32> {
        let taps: Vec<i32> = (0..self.taps).filter(|&tap| self.meets_input(tap)).collect();
        if taps.is_empty() { vec![0] } else { taps }
    }

    /// Without the taps at either end that only ever meet padding, and without a stride or
    /// dilation that has no effect. Also, the first tap that is kept.
    pub(in crate::passes::rewrite) fn trimmed(self) -> (Self, i32) {
        let live = self.live_taps();
        let (first, taps) = (live[0], live[live.len() - 1] - live[0] + 1);
        let slide = Self {
            taps,
            stride: if self.output == 1 { 1 } else { self.stride },
            dilation: if taps == 1 { 1 } else { self.dilation },
            origin: self.origin + first * self.dilation,
            ..self
        };
        (slide, first)
    }

    /// Has `compute` work out each of the consecutive `pieces` of the output, and joins them.
    pub(in crate::passes::rewrite) fn in_pieces(
        self,
        e: &Emitter<'_>,
        axis: usize,
        pieces: impl Iterator<Item = Range<i32>>,
        compute: impl Fn(Self) -> Lowered,
    ) -> Lowered {
        let parts = pieces.filter(|piece| !piece.is_empty()).map(|piece| {
            e.reserve(1, 0)?;
            let origin = self.origin + piece.start * self.stride;
            compute(Self { origin, output: piece.end - piece.start, ..self })
        });
        Ok(e.concat(&parts.collect::<Result<Vec<_>, _>>()?, axis))
    }

    /// Gets a large stride from `compute`, which is only asked for strides that the NPU has.
    ///
    /// A few outputs are computed one at a time. Otherwise the kernel moves by a divisor of the
    /// stride, and the surplus outputs are dropped.
    pub(in crate::passes::rewrite) fn in_short_strides(
        self,
        e: &Emitter<'_>,
        axis: usize,
        compute: impl Fn(Self) -> Lowered,
    ) -> Lowered {
        if self.output <= self.stride {
            return self.in_pieces(e, axis, (0..self.output).map(|it| it..it + 1), compute);
        }
        let stride = (1..=MAX_STRIDE as i32).rfind(|it| self.stride % it == 0).unwrap_or(1);
        let every = self.stride / stride;
        let surplus = compute(Self { stride, output: (self.output - 1) * every + 1, ..self })?;
        lanes(e, surplus, axis, &[0], (every, self.output), 0)
    }
}
