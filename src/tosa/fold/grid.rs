//! Coordinates in row-major tensors.

use smallvec::{SmallVec, smallvec};

use crate::ir::{Value, element_count};

pub(super) type Point = SmallVec<[i64; 6]>;

/// Every coordinate of a tensor of shape `dims`, in storage order.
pub(super) fn points(dims: &[i32]) -> impl Iterator<Item = Point> + '_ {
    (0..element_count(dims).unwrap_or(0) as i64).map(move |mut rest| {
        let mut point = smallvec![0; dims.len()];
        for (coordinate, &dim) in point.iter_mut().zip(dims).rev() {
            (rest, *coordinate) = (rest / i64::from(dim), rest % i64::from(dim));
        }
        point
    })
}

/// Where `point` is stored, unless it lies outside `dims`.
pub(super) fn offset(dims: &[i32], point: &[i64]) -> Option<usize> {
    dims.iter().zip(point).try_fold(0, |offset, (&dim, &coordinate)| {
        let inside = (0..dim.into()).contains(&coordinate);
        inside.then(|| offset * dim as usize + coordinate as usize)
    })
}

/// The element of a constant at `point`, unless that lies outside it.
pub(super) fn read(value: &Value<'_>, point: &[i64]) -> Option<i64> {
    value.int(offset(&value.dims, point)?)
}

/// Reads as if `value` were repeated along every axis, which covers broadcasting.
pub(super) fn read_repeated(value: &Value<'_>, point: &[i64]) -> Option<i64> {
    let wrapped = point.iter().zip(&value.dims).map(|(&at, &dim)| at % i64::from(dim));
    read(value, &wrapped.collect::<Point>())
}

/// Builds a tensor like `result` from a function of its coordinates.
pub(super) fn generate(
    result: &Value<'_>,
    element: impl FnMut(Point) -> Option<i64>,
) -> Option<Vec<i64>> {
    points(&result.dims).map(element).collect()
}
