//! Operators that only move elements, and so work on any type.

use super::grid::{self, Point, generate, read, read_repeated};
use crate::ir::{OpKind, OpView};

pub(super) fn handles(kind: OpKind) -> bool {
    use OpKind::*;
    matches!(
        kind,
        Concat | Gather | Identity | Pad | Reshape | Reverse | Scatter | Slice | Tile | Transpose
    )
}

pub(super) fn evaluate(op: OpView<'_>) -> Option<Vec<i64>> {
    let (input, result) = (op.input(0), op.output());
    let axis = op.attr.axis().unwrap_or(0) as usize;
    match op.kind {
        OpKind::Identity | OpKind::Reshape => Some(input.ints().collect()),
        OpKind::Tile => generate(result, |at| read_repeated(input, &at)),
        OpKind::Reverse => generate(result, |mut at| {
            at[axis] = i64::from(input.dims[axis]) - 1 - at[axis];
            read(input, &at)
        }),
        OpKind::Slice => generate(result, |at| {
            let source = at.iter().zip(op.input(1).ints()).map(|(at, start)| at + start);
            read(input, &source.collect::<Point>())
        }),
        OpKind::Pad => generate(result, |at| {
            let before = op.input(1).ints().step_by(2);
            let source: Point = at.iter().zip(before).map(|(at, before)| at - before).collect();
            read(input, &source).or_else(|| op.input(2).int(0))
        }),
        OpKind::Transpose => generate(result, |at| {
            let mut source = at.clone();
            for (&axis, coordinate) in op.attr.perms().iter().zip(at) {
                source[axis as usize] = coordinate;
            }
            read(input, &source)
        }),
        OpKind::Concat => {
            let rows: i32 = result.dims[..axis].iter().product();
            let runs = (0..rows as usize).flat_map(|row| {
                op.input_values().flat_map(move |part| {
                    let length = part.ints().len() / rows as usize;
                    (row * length..(row + 1) * length).map(|index| part.int(index))
                })
            });
            runs.collect()
        }
        OpKind::Gather => {
            generate(result, |at| read(input, &[at[0], read(op.input(1), &at[..2])?, at[2]]))
        }
        OpKind::Scatter => {
            let mut elements: Vec<i64> = input.ints().collect();
            let mut written = vec![false; elements.len()];
            for (at, update) in grid::points(&op.input(2).dims).zip(op.input(2).ints()) {
                let row = read(op.input(1), &at[..2])?;
                let target = grid::offset(&result.dims, &[at[0], row, at[2]])?;
                if std::mem::replace(&mut written[target], true) {
                    return None;
                }
                elements[target] = update;
            }
            Some(elements)
        }
        _ => None,
    }
}
