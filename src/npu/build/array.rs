//! A tensor of any rank as an offset and strides, so that slicing, transposing and most reshaping
//! move nothing.

use std::ops::Range;

use itertools::Itertools;
use smallvec::SmallVec;

use crate::isa::Element;
use crate::npu::graph::{TensorId, View};

pub(in crate::npu) type Shape = SmallVec<[usize; 6]>;

/// An element stands for what is stored less `zero_point`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::npu) struct Array {
    pub tensor: TensorId,
    pub offset: i64,
    pub dims: Shape,
    /// In bytes. It is 0 along an axis that is broadcast.
    pub strides: SmallVec<[i64; 6]>,
    pub element: Element,
    pub zero_point: i32,
}

impl Array {
    /// All of a tensor, whose axes lie in `order`, outermost first.
    pub fn packed(tensor: TensorId, dims: &[usize], order: &[usize], element: Element) -> Self {
        let mut strides = SmallVec::from_elem(0, dims.len());
        let mut stride = i64::from(element.bytes);
        for &axis in order.iter().rev() {
            strides[axis] = stride;
            stride *= dims[axis] as i64;
        }
        Self { tensor, offset: 0, dims: dims.into(), strides, element, zero_point: 0 }
    }

    pub fn count(&self) -> usize {
        self.dims.iter().product()
    }

    pub fn bytes(&self) -> usize {
        self.count() * usize::from(self.element.bytes)
    }

    /// The same with `zero_point` taken from each element as well.
    pub fn less(mut self, zero_point: i64) -> Self {
        self.zero_point += zero_point as i32;
        self
    }

    pub fn typed(self, element: Element) -> Self {
        Self { element, ..self }
    }

    pub fn cut(&self, axis: usize, range: Range<usize>) -> Self {
        self.stepped(axis, range.start, 1, range.len())
    }

    /// `count` positions along `axis`, `step` apart.
    pub fn stepped(&self, axis: usize, start: usize, step: i64, count: usize) -> Self {
        let mut part = self.clone();
        part.offset += start as i64 * self.strides[axis];
        part.strides[axis] *= step;
        part.dims[axis] = count;
        part
    }

    /// The box of `dims` at `start`.
    pub fn slice(&self, start: &[usize], dims: &[usize]) -> Self {
        let skipped = start.iter().zip(&self.strides).map(|(&at, stride)| at as i64 * stride);
        Self { offset: self.offset + skipped.sum::<i64>(), dims: dims.into(), ..self.clone() }
    }

    /// Axis `n` of the result is axis `axes[n]` of this.
    pub fn permuted(&self, axes: &[usize]) -> Self {
        let dims = axes.iter().map(|&axis| self.dims[axis]).collect();
        let strides = axes.iter().map(|&axis| self.strides[axis]).collect();
        Self { dims, strides, ..self.clone() }
    }

    /// With one more axis, before `axis`.
    pub fn with_axis(mut self, axis: usize, size: usize, stride: i64) -> Self {
        self.dims.insert(axis, size);
        self.strides.insert(axis, stride);
        self
    }

    /// Repeated along its axes of 1, to `dims`.
    pub fn broadcast(&self, dims: &[usize]) -> Self {
        let stride = |axis: usize| if self.dims[axis] == 1 { 0 } else { self.strides[axis] };
        Self { dims: dims.into(), strides: (0..dims.len()).map(stride).collect(), ..self.clone() }
    }

    /// The same elements in the same order, unless no strides can say that.
    pub fn reshaped(&self, dims: &[usize]) -> Option<Self> {
        let mut old = self.dims.iter().zip(&self.strides).filter(|(size, _)| **size > 1).rev();
        let mut strides = SmallVec::from_elem(0, dims.len());
        // What is left of the old axes that have been joined so far.
        let (mut left, mut stride) = (1, i64::from(self.element.bytes));
        for (axis, &size) in dims.iter().enumerate().rev() {
            while left % size != 0 {
                let (&more, &next) = old.next()?;
                if left == 1 {
                    stride = next;
                } else if next != stride * left as i64 {
                    return None;
                }
                left *= more;
            }
            strides[axis] = stride;
            (left, stride) = (left / size, stride * size as i64);
        }
        Some(Self { dims: dims.into(), strides, ..self.clone() })
    }

    /// Its axes as they lie in memory, outermost first.
    pub fn order(&self) -> Shape {
        let long = (0..self.dims.len()).filter(|&axis| self.dims[axis] > 1);
        let mut long = long.sorted_by_key(|&axis| -self.strides[axis].abs());
        let pick = |axis| if self.dims[axis] > 1 { long.next().unwrap_or(axis) } else { axis };
        (0..self.dims.len()).map(pick).collect()
    }

    /// The axis along which elements are adjacent, which can serve as the NPU's depth.
    pub fn packed_axis(&self) -> Option<usize> {
        (0..self.dims.len()).rfind(|&axis| self.dims[axis] > 1 && self.is_packed_along(axis))
    }

    pub fn is_packed_along(&self, axis: usize) -> bool {
        self.dims[axis] == 1 || self.strides[axis] == i64::from(self.element.bytes)
    }

    /// The last three axes, at the first position of the others.
    pub fn view(&self) -> View {
        let (rank, &Self { tensor, offset, element, zero_point, .. }) = (self.dims.len(), self);
        debug_assert!(self.is_packed_along(rank - 1));
        let shape = [3, 2, 1].map(|back| self.dims[rank - back]);
        let strides = [3, 2].map(|back| self.strides[rank - back]);
        View { tensor, offset, shape, strides, element, zero_point }
    }
}

/// The axes of so many dimensions in their own order.
pub(in crate::npu) fn in_order(rank: usize) -> Shape {
    (0..rank).collect()
}

/// The permutation that undoes `axes`.
pub(in crate::npu) fn inverse(axes: &[usize]) -> Shape {
    (0..axes.len()).sorted_by_key(|&at| axes[at]).collect()
}
