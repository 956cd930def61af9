//! Reductions along one axis.

use super::integer::overflow;
use super::layout::axis;
use super::{Call, Computed};

pub(super) fn fold(call: &Call<'_>, f: impl Fn(i32, i32) -> i32) -> Computed {
    call.narrow(lines(call).filter_map(|line| line.reduce(&f)).collect())
}

/// Every partial sum has to fit, not just the last.
pub(super) fn sum(call: &Call<'_>) -> Computed {
    let add = |sum: i32, term| sum.checked_add(term).ok_or_else(|| overflow(sum, '+', term));
    call.try_collect(lines(call).map(|mut line| line.try_fold(0, add)))
}

/// The first of equal maxima wins.
pub(super) fn argmax(call: &Call<'_>) -> Computed {
    let better = |best: (i32, i32), next: (i32, i32)| if next.1 > best.1 { next } else { best };
    call.narrow(lines(call).filter_map(|line| Some((0..).zip(line).reduce(better)?.0)).collect())
}

/// The cells along the axis, for each cell of the result in turn.
pub(super) fn lines<'c>(
    call: &'c Call<'_>,
) -> impl Iterator<Item = impl Iterator<Item = i32> + 'c> {
    let from_axis = &call[0].shape()[axis(call)..];
    let stride: usize = from_axis[1..].iter().product();
    call[0].narrow().chunks(from_axis[0] * stride).flat_map(move |slab| {
        (0..stride).map(move |start| slab[start..].iter().step_by(stride).copied())
    })
}
