//! Operators that move cells without looking at them.

use super::walk::{self, Axes};
use super::{Call, Computed};

pub(super) fn reshape(call: &Call<'_>) -> Computed {
    Ok(call[0].recast(call.dtype(), call.shape))
}

pub(super) fn concat(call: &Call<'_>) -> Computed {
    let rows: usize = call.shape[..axis(call)].iter().product();
    let mut cells = Vec::with_capacity(call.count());
    for row in 0..rows {
        for part in call.iter().map(|it| it.narrow()) {
            let width = part.len() / rows;
            cells.extend_from_slice(&part[row * width..][..width]);
        }
    }
    call.narrow(cells)
}

pub(super) fn pad(call: &Call<'_>) -> Computed {
    let mut cells = vec![call[2].narrow()[0]; call.count()];
    let (start, axes) = window(call.shape, call[0].shape(), |axis| call[1].cell(2 * axis));
    let mut source = call[0].narrow().iter();
    walk::for_each_row(start, &axes, &mut |at, (count, stride)| {
        let row = cells[at..].iter_mut().step_by(stride as usize).take(count);
        row.zip(&mut source).for_each(|(cell, &value)| *cell = value);
    });
    call.narrow(cells)
}

pub(super) fn slice(call: &Call<'_>) -> Computed {
    let (start, axes) = window(call[0].shape(), call.shape, |axis| call[1].cell(axis));
    call.narrow(walk::read(call[0].narrow(), start, &axes))
}

pub(super) fn reverse(call: &Call<'_>) -> Computed {
    let mut axes = walk::axes(call.shape);
    let (count, stride) = &mut axes[axis(call)];
    let start = (*count - 1) * *stride as usize;
    *stride = -*stride;
    call.narrow(walk::read(call[0].narrow(), start, &axes))
}

pub(super) fn tile(call: &Call<'_>) -> Computed {
    let axes = walk::axes(call[0].shape()).into_iter().zip(call.shape);
    let axes: Axes = axes.flat_map(|(axis, extent)| [(extent / axis.0, 0), axis]).collect();
    call.narrow(walk::read(call[0].narrow(), 0, &axes))
}

pub(super) fn transpose(call: &Call<'_>) -> Computed {
    let source = walk::axes(call[0].shape());
    let axes: Axes = call.op.attr.perms().iter().map(|&it| source[it as usize]).collect();
    call.narrow(walk::read(call[0].narrow(), 0, &axes))
}

pub(super) fn select(call: &Call<'_>) -> Computed {
    let [flags, a, b] = [0, 1, 2].map(|i| walk::broadcast(&call[i], call.shape));
    let choices = flags.iter().zip(a.iter().zip(b.iter()));
    call.narrow(choices.map(|(&flag, (&a, &b))| if flag != 0 { a } else { b }).collect())
}

pub(super) fn axis(call: &Call<'_>) -> usize {
    call.op.attr.axis().unwrap_or(0) as usize
}

/// The walk over a box of shape `inner` that lies in `outer`, `corner` cells along each axis.
fn window(outer: &[usize], inner: &[usize], corner: impl Fn(usize) -> i64) -> (usize, Axes) {
    let mut axes = walk::axes(outer);
    let mut start = 0;
    for (axis, (count, stride)) in axes.iter_mut().enumerate() {
        start += corner(axis) as usize * *stride as usize;
        *count = inner[axis];
    }
    (start, axes)
}
