//! What the registers say at the moment when an operation starts.

use std::hash::BuildHasher;
use std::mem::discriminant;
use std::ops::Range;

use foldhash::fast::FixedState;

use super::feature_map::FeatureMap;
use super::kernel::{Function, Kernel, Order, Pool};
use super::space::Space;

/// One kernel operation, copy or wait. It displays as one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operation(pub(crate) Action);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Kernel(Box<Kernel>),
    Copy(Box<Transfer>),
    /// Waits until at most this many kernel operations are running.
    KernelWait(usize),
    /// Waits until at most this many copies are running.
    CopyWait(usize),
}

/// A copy of `counts[0] * counts[1]` pieces of `length` bytes. Only the U65 has more than one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Transfer {
    pub from: End,
    pub to: End,
    pub length: i64,
    /// The outer and the inner count.
    pub counts: [i64; 2],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct End {
    pub space: Space,
    pub address: i64,
    pub strides: [i64; 2],
}

impl From<Kernel> for Operation {
    fn from(kernel: Kernel) -> Self {
        Self(Action::Kernel(Box::new(kernel)))
    }
}

impl From<Transfer> for Operation {
    fn from(transfer: Transfer) -> Self {
        Self(Action::Copy(Box::new(transfer)))
    }
}

impl Transfer {
    /// A copy in one piece, from one place to another.
    pub fn plain(from: (Space, i64), to: (Space, i64), length: i64) -> Self {
        let end = |(space, address)| End { space, address, strides: [length; 2] };
        Self { from: end(from), to: end(to), length, counts: [1, 1] }
    }

    pub fn bytes(&self) -> i64 {
        self.length.saturating_mul(self.counts[0] * self.counts[1])
    }

    /// The address of each piece at one end.
    pub fn pieces(&self, end: &End) -> impl Iterator<Item = i64> {
        let ([outer, inner], &End { address, strides, .. }) = (self.counts, end);
        let piece = move |n| address + n / inner * strides[0] + n % inner * strides[1];
        (0..if self.length == 0 { 0 } else { outer * inner }).map(piece)
    }

    /// From the lowest byte at one end to the highest.
    pub fn span(&self, end: &End) -> Range<i64> {
        let reach = |axis: usize| end.strides[axis].saturating_mul((self.counts[axis] - 1).max(0));
        let (low, high) = (reach(0).min(0), reach(0).max(0));
        low.saturating_add(end.address + reach(1).min(0))
            ..high.saturating_add(end.address + reach(1).max(0) + self.length)
    }
}

impl Operation {
    /// What a kernel operation writes.
    pub fn ofm(&self) -> Option<&FeatureMap> {
        match &self.0 {
            Action::Kernel(kernel) => Some(&kernel.ofm),
            _ => None,
        }
    }

    /// The feature maps that a kernel operation reads.
    pub fn ifms(&self) -> impl Iterator<Item = &FeatureMap> {
        let maps = match &self.0 {
            Action::Kernel(kernel) => [Some(&kernel.ifm), kernel.ifm2()],
            _ => [None, None],
        };
        maps.into_iter().flatten()
    }

    /// A number that all the stripes of rows of one layer share, and few other operations.
    pub fn layer(&self) -> u64 {
        let Action::Kernel(kernel) = &self.0 else { return 0 };
        let (window, weights) = match &kernel.function {
            Function::Convolution { window, weights, .. } => (Some(window), Some(&weights.streams)),
            Function::Pool { window, .. } => (Some(window), None),
            Function::Elementwise(_) => (None, None),
        };
        let map =
            |map: &FeatureMap| (map.shape[1], map.shape[2], map.element.bytes, map.zero_point);
        FixedState::default().hash_one((
            discriminant(&kernel.function),
            window.map(|window| (window.size, window.stride)),
            weights.map(|streams| (streams.space, &streams.ranges)),
            match &kernel.function {
                Function::Elementwise(function) => function.operator as u8,
                Function::Pool { mode, .. } => *mode as u8,
                Function::Convolution { weights, .. } => weights.order as u8,
            },
            kernel.scale.map(|factor| (factor.multiplier, factor.shift)),
            (map(&kernel.ifm), map(&kernel.ofm)),
        ))
    }

    /// What it costs to simulate: its multiplications, and the elements or bytes that it moves.
    pub fn work(&self) -> u64 {
        let kernel = match &self.0 {
            Action::Kernel(kernel) => kernel,
            Action::Copy(transfer) => return transfer.bytes() as u64,
            Action::KernelWait(_) | Action::CopyWait(_) => return 0,
        };
        let (window, over_depth) = match &kernel.function {
            Function::Convolution { window, weights, .. } => {
                (window, weights.order != Order::Depthwise)
            }
            Function::Pool { window, mode, .. } => (window, *mode == Pool::ReduceSum),
            Function::Elementwise(_) => return 2 * kernel.ofm.count() as u64,
        };
        let depth = if over_depth { kernel.ifm.shape[2] } else { 1 };
        let terms = (window.size[0] * window.size[1] * depth) as u64;
        terms.saturating_mul(kernel.ofm.count() as u64).saturating_add(kernel.ifm.count() as u64)
    }
}
