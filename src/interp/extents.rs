//! Static shapes, and positions in them.

use smallvec::SmallVec;

use crate::ir::Value;

/// The dimensions of a tensor, outermost first.
pub(crate) type Extents = SmallVec<[usize; 6]>;

/// The dimensions of a value that is known to be static.
pub(super) fn extents(value: &Value<'_>) -> Extents {
    value.dims.iter().map(|&dim| dim as usize).collect()
}

/// Where row-major element `flat` lies in `shape`.
pub(crate) fn coordinates(shape: &[usize], mut flat: usize) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for (coordinate, &extent) in index.iter_mut().zip(shape).rev() {
        (flat, *coordinate) = (flat / extent, flat % extent);
    }
    index
}
