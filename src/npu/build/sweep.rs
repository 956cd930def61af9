//! Cuts the movement of a kernel along one axis into pieces that are within the NPU's limits.

use num_integer::gcd;

use super::grid::MAX_AXIS;

pub(super) const MAX_STRIDE: usize = 3;
const MAX_DILATION: usize = 2;
const MAX_PADDING: usize = 127;

/// Result `n` sees the input at `first + n * stride + tap * dilation`. Outside it lies padding.
#[derive(Clone, Copy, Debug)]
pub(in crate::npu) struct Sweep {
    pub first: i64,
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
}

/// Evenly spaced positions along an axis.
#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    pub start: usize,
    pub step: usize,
    pub count: usize,
}

/// One axis of one operation.
#[derive(Clone, Copy, Debug)]
pub(super) struct Piece {
    pub input: Run,
    pub output: Run,
    pub stride: usize,
    pub dilation: usize,
    pub padding: [usize; 2],
}

impl Piece {
    /// The same in `count` equal parts, for a kernel of one tap.
    pub(super) fn bands(self, count: usize) -> impl Iterator<Item = Self> {
        let length = self.output.count / count;
        (0..count).map(move |band| {
            let part = |run: Run, stride: usize| Run {
                start: run.start + band * length * stride * run.step,
                count: (length - 1) * stride + 1,
                ..run
            };
            Self { input: part(self.input, self.stride), output: part(self.output, 1), ..self }
        })
    }
}

impl Sweep {
    pub const POINT: Self = Self::whole(1);

    /// Without stride or padding.
    pub const fn whole(taps: usize) -> Self {
        Self { first: 0, taps, stride: 1, dilation: 1 }
    }

    pub(super) fn is_point(&self, outputs: usize) -> bool {
        self.taps == 1 && self.first == 0 && (self.stride == 1 || outputs == 1)
    }

    /// How far it leaves the input, before and after.
    pub(super) fn padding(&self, inputs: usize, outputs: usize) -> [usize; 2] {
        let span = (outputs - 1) * self.stride + (self.taps - 1) * self.dilation + 1;
        [-self.first, self.first + span as i64 - inputs as i64].map(|beyond| beyond.max(0) as usize)
    }

    /// The positions that the kernel spans in each operation.
    pub fn reach(&self) -> usize {
        (self.taps - 1) * if self.dilation > MAX_DILATION { 1 } else { self.dilation } + 1
    }

    /// `None` if a piece would need more padding than the NPU can add.
    pub(super) fn pieces(&self, inputs: usize, outputs: usize) -> Option<Vec<Piece>> {
        // Results that are `phases` apart see only every `step`th position of the input.
        let (step, phases) = match self.taps {
            1 if self.stride > MAX_STRIDE => (self.stride, 1),
            2.. if self.dilation > MAX_DILATION => {
                (self.dilation, self.dilation / gcd(self.stride, self.dilation))
            }
            _ => (1, 1),
        };
        let (stride, reach) = (self.stride * phases / step, self.reach());
        let longest =
            if stride > MAX_STRIDE { 1 } else { MAX_AXIS.saturating_sub(reach) / stride + 1 };
        let mut pieces = Vec::new();
        for phase in 0..phases.min(outputs) {
            let all = (outputs - phase).div_ceil(phases);
            for done in (0..all).step_by(longest) {
                let count = longest.min(all - done);
                let output = Run { start: phase + done * phases, step: phases, count };
                let first = self.first + (output.start * self.stride) as i64;
                let before = ((-first).max(0) as usize).div_ceil(step);
                let start = (first + (before * step) as i64) as usize;
                let span = (count - 1) * stride + reach;
                let there = inputs.saturating_sub(start).div_ceil(step);
                let input = Run { start, step, count: there.min(span.checked_sub(before)?) };
                let padding = [before, span - before - input.count];
                if input.count == 0 || padding.iter().any(|&pad| pad >= reach || pad > MAX_PADDING)
                {
                    return None;
                }
                let stride = if count == 1 { 1 } else { stride };
                let dilation = if reach == self.taps { 1 } else { self.dilation };
                pieces.push(Piece { input, output, stride, dilation, padding });
            }
        }
        Some(pieces)
    }
}
