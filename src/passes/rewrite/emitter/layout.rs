//! Operators that move or reduce elements.

use super::Emitter;
use crate::ir::DType::{I8, I32};
use crate::ir::{Attr, Dims, NanMode, OpKind, ValueId};
use crate::spec::level::MAX_TENSOR_LIST;

/// `dims` as three axes: everything before `axis`, `axis` itself, and everything after.
pub(in crate::passes::rewrite) fn around(dims: &[i32], axis: usize) -> [i32; 3] {
    let product = |dims: &[i32]| dims.iter().fold(1i32, |all, &dim| all.saturating_mul(dim));
    [product(&dims[..axis]), dims[axis], product(&dims[axis + 1..])]
}

impl Emitter<'_> {
    pub(in crate::passes::rewrite) fn reshape(&self, value: ValueId, dims: &[i32]) -> ValueId {
        if self.dims(value)[..] == *dims {
            return value;
        }
        match self.producer(value).filter(|it| it.kind == OpKind::Reshape) {
            Some(earlier) => self.assume(self.reshape(earlier.inputs[0], dims), self.range(value)),
            None => self.moved(OpKind::Reshape, &[value, self.shape(dims.iter().copied())]),
        }
    }

    /// `length` entries along `axis`, from `start`.
    pub(in crate::passes::rewrite) fn slice(
        &self,
        value: ValueId,
        axis: usize,
        start: i32,
        length: i32,
    ) -> ValueId {
        let mut sizes = self.dims(value);
        if sizes[axis] == length {
            return value;
        }
        sizes[axis] = length;
        // Vela lets a reader take one SLICE for free, but copies the first of two.
        let earlier = self.producer(value).filter(|it| it.kind == OpKind::Slice);
        let (whole, mut starts) = earlier
            .and_then(|it| Some((it.inputs[0], self.ints(it.inputs[1])?)))
            .unwrap_or_else(|| (value, vec![0; sizes.len()]));
        starts[axis] += i64::from(start);
        self.moved(OpKind::Slice, &[whole, self.shape(starts), self.shape(sizes)])
    }

    /// Any number of parts, of any widths.
    pub(in crate::passes::rewrite) fn concat(&self, parts: &[ValueId], axis: usize) -> ValueId {
        if let [whole] = *parts {
            return whole;
        }
        if parts.len() > MAX_TENSOR_LIST {
            let groups = parts.chunks(MAX_TENSOR_LIST).map(|group| self.concat(group, axis));
            return self.concat(&groups.collect::<Vec<_>>(), axis);
        }
        let dtype = parts.iter().map(|&it| self.dtype(it)).max_by_key(|it| it.bits()).unwrap_or(I8);
        let parts: Vec<ValueId> = parts.iter().map(|&part| self.to(part, dtype)).collect();
        self.op(OpKind::Concat, Attr::Axis { axis: axis as i32 }, &parts, dtype)
    }

    /// Axis `i` of the result is axis `perms[i]` of `value`.
    pub(in crate::passes::rewrite) fn transpose(&self, value: ValueId, perms: &[i32]) -> ValueId {
        let dims = self.dims(value);
        if perms.iter().filter(|&&axis| dims[axis as usize] != 1).is_sorted() {
            let moved: Dims = perms.iter().map(|&axis| dims[axis as usize]).collect();
            return self.reshape(value, &moved);
        }
        self.op(
            OpKind::Transpose,
            Attr::Transpose { perms: perms.into() },
            &[value],
            self.dtype(value),
        )
    }

    /// `value` with its axes of size 1 repeated to make `dims`, of the same rank.
    pub(in crate::passes::rewrite) fn broadcast(&self, value: ValueId, dims: &[i32]) -> ValueId {
        let own = self.dims(value);
        if own[..] == *dims {
            return value;
        }
        let multiples = dims.iter().zip(own).map(|(&wanted, own)| wanted / own);
        self.moved(OpKind::Tile, &[value, self.shape(multiples)])
    }

    /// REDUCE_MAX, REDUCE_MIN or REDUCE_SUM, of any width.
    pub(in crate::passes::rewrite) fn reduce(
        &self,
        kind: OpKind,
        value: ValueId,
        axis: usize,
    ) -> ValueId {
        if self.dims(value)[axis] == 1 {
            return value;
        }
        let axis = axis as i32;
        match kind {
            OpKind::ReduceSum => self.op(kind, Attr::Axis { axis }, &[self.to(value, I32)], I32),
            _ => {
                let attr = Attr::AxisNan { axis, nan_mode: NanMode::Propagate };
                self.op(kind, attr, &[value], self.dtype(value))
            }
        }
    }

    /// Each row of the int8 matrix `rows` times each row of the constant int8 matrix `weights`,
    /// as one 1x1 convolution.
    pub(in crate::passes::rewrite) fn dense(&self, rows: ValueId, weights: ValueId) -> ValueId {
        let (count, depth, width) = (self.dims(rows)[0], self.dims(rows)[1], self.dims(weights)[0]);
        let attr = Attr::Conv {
            pad: [0; 4].into(),
            stride: [1; 2].into(),
            dilation: [1; 2].into(),
            local_bound: false,
            acc_type: I32,
        };
        let operands = [
            self.reshape(rows, &[1, 1, count, depth]),
            self.reshape(weights, &[width, 1, 1, depth]),
            self.constant(I32, &[width], std::iter::repeat_n(0, width as usize)),
            self.parameter(I8, 0),
            self.parameter(I8, 0),
        ];
        self.reshape(self.op(OpKind::Conv2d, attr, &operands, I32), &[count, width])
    }

    fn moved(&self, kind: OpKind, operands: &[ValueId]) -> ValueId {
        self.plain(kind, operands, self.dtype(operands[0]))
    }
}
