//! Axes, broadcasting, and moves that are left out where they would change nothing.

use super::prelude::*;
use crate::tflite::file::MAX_RANK;

/// The number of elements of some of a tensor's axes.
pub(super) fn product(dims: &[i32]) -> i32 {
    dims.iter().fold(1, |count, &dim| count.saturating_mul(dim))
}

/// An axis of `rank`, where -1 is the last.
pub(super) fn resolve_axis(axis: i32, rank: usize) -> Result<usize> {
    let resolved = i64::from(axis) + if axis < 0 { rank as i64 } else { 0 };
    ensure!((0..rank as i64).contains(&resolved), "there is no axis {axis} in a rank of {rank}");
    Ok(resolved as usize)
}

/// `dims` behind as many ones as make up `rank`.
pub(super) fn extended(dims: &[i32], rank: usize) -> Vec<i32> {
    std::iter::repeat_n(1, rank.saturating_sub(dims.len())).chain(dims.iter().copied()).collect()
}

/// The shape that two shapes broadcast to.
pub(super) fn broadcast(left: &[i32], right: &[i32]) -> Result<Vec<i32>> {
    let pairs = extended(left, right.len()).into_iter().zip(extended(right, left.len()));
    let fits = pairs.clone().all(|(left, right)| left == right || left == 1 || right == 1);
    ensure!(fits, "the shapes {left:?} and {right:?} do not broadcast");
    Ok(pairs.map(|(left, right)| left.max(right)).collect())
}

pub(super) fn same_type(left: &Encoding, right: &Encoding) -> Result<()> {
    let (left, right) = (left.stored, right.stored);
    if left == right { Ok(()) } else { Err(unsupported(format!("mixing {left:?} and {right:?}"))) }
}

impl Graph<'_> {
    /// An operand that holds one axis of `rank`.
    pub(super) fn axis_operand(&mut self, place: usize, rank: usize) -> Result<usize> {
        let [axis] = self.sizes(place)?[..] else { return Err(malformed("one axis is needed")) };
        resolve_axis(axis, rank)
    }

    /// An operand that holds a shape.
    pub(super) fn shape_operand(&mut self, place: usize) -> Result<Vec<i32>> {
        let dims = self.sizes(place)?;
        ensure!(dims.len() <= MAX_RANK, "a shape has {} dimensions", dims.len());
        Ok(dims)
    }

    /// The first two operands, of one type and one rank.
    pub(super) fn pair(&mut self) -> Result<[Operand; 2]> {
        let operands = [self.operand(0)?, self.operand(1)?];
        same_type(&operands[0], &operands[1])?;
        self.aligned(operands)
    }

    /// The operands with one rank, as TOSA's broadcasting needs them.
    pub(super) fn aligned<const N: usize>(
        &mut self,
        operands: [Operand; N],
    ) -> Result<[Operand; N]> {
        let common = operands.iter().try_fold(vec![], |dims, next| broadcast(&dims, &next.dims))?;
        Ok(operands.map(|operand| {
            let dims = extended(&operand.dims, common.len());
            Operand { value: self.shaped(operand.value, &dims), dims: dims.into(), ..operand }
        }))
    }

    pub(super) fn shaped(&mut self, value: ValueId, dims: &[i32]) -> ValueId {
        if self.dims(value) == dims {
            return value;
        }
        let earlier = self.scope.editor.made_by(value, crate::ir::OpKind::Reshape);
        let source = earlier.map_or(value, |reshape| reshape.inputs[0]);
        if self.dims(source) == dims { source } else { self.reshape(source, dims) }
    }

    pub(super) fn permuted(&mut self, value: ValueId, perms: &[i32]) -> ValueId {
        let dims = self.dims(value);
        let dim = |&axis: &i32| dims.get(axis as usize).copied().unwrap_or(1);
        if perms.iter().filter(|axis| dim(axis) > 1).is_sorted() {
            return self.shaped(value, &perms.iter().map(dim).collect::<Vec<_>>());
        }
        self.transpose(value, perms)
    }

    pub(super) fn sliced(&mut self, value: ValueId, start: &[i32], size: &[i32]) -> ValueId {
        if self.dims(value) == size { value } else { self.slice(value, start, size) }
    }

    /// `count` places of `axis`, from `first` on.
    pub(super) fn part(&mut self, value: ValueId, axis: usize, first: i32, count: i32) -> ValueId {
        let mut size = self.dims(value);
        let mut start = vec![0; size.len()];
        if axis < size.len() {
            (start[axis], size[axis]) = (first, count);
        }
        self.sliced(value, &start, &size)
    }

    pub(super) fn padded(&mut self, value: ValueId, padding: &[[i32; 2]], fill: i64) -> ValueId {
        if padding.iter().all(|&pad| pad == [0, 0]) {
            value
        } else {
            self.pad(value, padding, fill)
        }
    }

    /// Repeats `value` along its axes of one element until it has the shape `dims`.
    pub(super) fn spread(&mut self, value: ValueId, dims: &[i32]) -> ValueId {
        let from = extended(&self.dims(value), dims.len());
        let value = self.shaped(value, &from);
        let multiples: Vec<i32> =
            dims.iter().zip(&from).map(|(to, from)| to / from.max(&1)).collect();
        if from == dims { value } else { self.tile(value, &multiples) }
    }

    pub(super) fn joined(&mut self, values: &[ValueId], axis: usize) -> ValueId {
        // TOSA's level 8K allows no longer list.
        const LONGEST: usize = 64;
        match values {
            [only] => *only,
            _ if values.len() <= LONGEST => self.concat(values, axis),
            _ => {
                let groups: Vec<_> =
                    values.chunks(LONGEST).map(|group| self.joined(group, axis)).collect();
                self.joined(&groups, axis)
            }
        }
    }

    /// A constant whose elements are all the same.
    pub(super) fn filled(&mut self, dtype: DType, dims: &[i32], element: i64) -> Result<ValueId> {
        ensure!(dims.iter().all(|&dim| dim > 0), "a tensor would have the shape {dims:?}");
        let count = product(dims) as usize;
        self.spend(count)?;
        Ok(self.constant(dtype, dims, std::iter::repeat_n(element, count)))
    }
}
