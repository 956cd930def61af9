//! RESIZE.

use super::{Call, Computed};
use crate::interp::float::{load, store};
use crate::interp::{Data, Tensor};
use crate::ir::{Attr, ResizeMode};

pub(super) fn resize(call: &Call<'_>) -> Computed {
    let (input, &[batches, height, width, channels]) = (call[0].narrow(), call[0].shape()) else {
        unreachable!("`check` demands rank 4")
    };
    let (rows, columns) = (&sources(call, 0), &sources(call, 1));
    let pixels = (0..batches).flat_map(|n| rows.iter().map(move |row| (n, row)));
    let pixels = pixels.flat_map(|(n, row)| columns.iter().map(move |column| (n, row, column)));
    // The limits on the scale keep the weighted sum within the result's type.
    let cells = pixels.flat_map(|(n, row, column)| {
        (0..channels).map(move |channel| {
            let cell = |y, x| i64::from(input[((n * height + y) * width + x) * channels + channel]);
            let along_row = |y| column.iter().map(|&(x, weight)| cell(y, x) * weight).sum::<i64>();
            row.iter().map(|&(y, weight)| along_row(y) * weight).sum()
        })
    });
    Ok(Tensor::new(call.dtype(), call.shape, Data::collect(call.dtype(), cells)))
}

pub(super) fn floats(call: &Call<'_>) -> Computed {
    let (input, &[batches, height, width, channels]) = (call[0].narrow(), call[0].shape()) else {
        unreachable!("`check` demands rank 4")
    };
    let bilinear = matches!(call.op.attr, Attr::Resize { mode: ResizeMode::Bilinear });
    let (format, columns) = (call.format(), sources(call, 1));
    let mut cells = Vec::with_capacity(call.count());
    for (n, row) in itertools::iproduct!(0..batches, sources(call, 0)) {
        for (column, channel) in itertools::iproduct!(&columns, 0..channels) {
            let (mut sum, mut total) = (-0.0, 0.0);
            for (&(y, down), &(x, across)) in itertools::iproduct!(&row, column) {
                // An infinity that NEAREST passes over must not become NaN.
                if bilinear || down * across != 0 {
                    let cell = input[((n * height + y) * width + x) * channels + channel];
                    sum += load(cell) * (down * across) as f64;
                    total += (down * across) as f64;
                }
            }
            cells.push(store(format.round(sum / total)));
        }
    }
    call.narrow(cells)
}

/// For each position along `axis` (0 for y, 1 for x): two input positions and their weights.
fn sources(call: &Call<'_>, axis: usize) -> Vec<[(usize, i64); 2]> {
    let bilinear = matches!(call.op.attr, Attr::Resize { mode: ResizeMode::Bilinear });
    let (unit, step) = (call[1].cell(2 * axis), call[1].cell(2 * axis + 1));
    let last = call[0].shape()[axis + 1] as i64 - 1;
    let source = |output: i64| {
        let position = output * step + call[2].cell(axis);
        let (whole, part) = (position.div_euclid(unit), position.rem_euclid(unit));
        let [before, after] = [whole, whole + 1].map(|it| it.clamp(0, last) as usize);
        let (share, total) = if bilinear { (part, unit) } else { ((2 * part >= unit).into(), 1) };
        [(before, total - share), (after, share)]
    };
    (0..call.shape[axis + 1] as i64).map(source).collect()
}
