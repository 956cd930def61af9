//! Strided walks over row-major data, which serve broadcasting and most data movement.

use std::borrow::Cow;

use smallvec::SmallVec;

use crate::interp::Tensor;

/// For each axis, outermost first: how many steps to take, and how far each moves.
pub(super) type Axes = SmallVec<[(usize, isize); 6]>;

/// The walk that visits `shape` in its own order.
pub(super) fn axes(shape: &[usize]) -> Axes {
    let mut axes: Axes = shape.iter().map(|&extent| (extent, 0)).collect();
    let mut stride = 1;
    for axis in axes.iter_mut().rev() {
        axis.1 = stride;
        stride *= axis.0 as isize;
    }
    axes
}

/// The cells met on a walk from `start`.
pub(super) fn read(cells: &[i32], start: usize, axes: &[(usize, isize)]) -> Vec<i32> {
    let mut result = Vec::with_capacity(axes.iter().map(|it| it.0).product());
    for_each_row(start, axes, &mut |at, (count, stride)| match stride {
        0 => result.resize(result.len() + count, cells[at]),
        1 => result.extend_from_slice(&cells[at..][..count]),
        _ => result.extend((0..count).map(|i| cells[at.wrapping_add_signed(i as isize * stride)])),
    });
    result
}

/// Calls `visit` with the start and the axis of each innermost run.
pub(super) fn for_each_row(
    start: usize,
    axes: &[(usize, isize)],
    visit: &mut impl FnMut(usize, (usize, isize)),
) {
    match *axes {
        [] => visit(start, (1, 1)),
        [row] => visit(start, row),
        [ref outer @ .., (1, _)] => for_each_row(start, outer, visit),
        [(count, stride), ref inner @ ..] => (0..count as isize)
            .for_each(|i| for_each_row(start.wrapping_add_signed(i * stride), inner, visit)),
    }
}

/// The cells of `tensor`, repeated along each axis where it has one and `shape` has more.
pub(super) fn broadcast<'t>(tensor: &'t Tensor, shape: &[usize]) -> Cow<'t, [i32]> {
    match tensor.narrow() {
        cells if tensor.shape() == shape => cells.into(),
        &[only] => vec![only; shape.iter().product()].into(),
        cells => {
            let stretch = |(axis, &to): ((usize, _), _)| if axis.0 == to { axis } else { (to, 0) };
            let axes: Axes = axes(tensor.shape()).into_iter().zip(shape).map(stretch).collect();
            read(cells, 0, &axes).into()
        }
    }
}
