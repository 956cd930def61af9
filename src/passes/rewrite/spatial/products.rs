//! Matrix products from MUL and REDUCE_SUM, for operands that no convolution can take as weights.

use super::{Wide, split};
use crate::ir::DType::I16;
use crate::ir::{OpKind, ValueId};
use crate::ranges::Range;
use crate::rewrite::emitter::{Decline, Emitter, Lowered};

/// Each row of `rows: [N, H, C]` times each row of `columns: [N, W, C]`, which gives `[N, H, W]`.
/// Both are int16.
#[derive(Clone, Copy)]
pub(in crate::passes::rewrite) struct Products {
    pub rows: ValueId,
    pub columns: ValueId,
}

impl Products {
    /// From int8 or int16 operands, each with its zero point.
    pub(in crate::passes::rewrite) fn centred(
        e: &Emitter<'_>,
        operands: [(ValueId, i64); 2],
    ) -> Self {
        let [rows, columns] = operands.map(|(value, zero_point)| centre(e, value, zero_point));
        Self { rows, columns }
    }

    /// For operands of nine bits. The partial sums are among those that TOSA requires to fit.
    pub(in crate::passes::rewrite) fn narrow(self, e: &Emitter<'_>) -> Lowered {
        let parts = self.partial_sums(e)?;
        Ok(parts[1..].iter().fold(parts[0], |sum, &part| e.add(sum, part)))
    }

    /// A product of two int16 values nearly fills int32, so `columns` goes in a byte at a time.
    pub(in crate::passes::rewrite) fn wide<'e, 'a>(
        self,
        e: &'e Emitter<'a>,
    ) -> Result<Wide<'e, 'a>, Decline> {
        let mut digits = vec![(self.columns, 0)];
        if !e.range(self.columns).within(Range::new(-255, 255)) {
            let [upper, lower] = split(e, self.columns, 8).map(|it| e.to(it, I16));
            digits = vec![(lower, 0), (upper, 8)];
        }
        let mut total = Wide::zero(e, 3);
        for (columns, shift) in digits {
            let parts = Self { columns, ..self }.partial_sums(e)?;
            parts.into_iter().for_each(|part| total.add(part, shift));
        }
        Ok(total)
    }

    /// The sums over successive stretches of C, each short enough to stay within ±2^30.
    fn partial_sums(self, e: &Emitter<'_>) -> Result<Vec<ValueId>, Decline> {
        let ([batch, height, depth], width) = (dims(e, self.rows), dims(e, self.columns)[1]);
        let greatest = (e.range(self.rows) * e.range(self.columns)).abs().hi.max(1 << 14);
        let stretch = ((1 << 30) / greatest) as i32;
        let stretches = (depth as u64).div_ceil(stretch as u64);
        e.reserve(3 * stretches * height.min(width) as u64, 0)?;
        let sums = |start: i32| {
            let [rows, columns] = [self.rows, self.columns]
                .map(|it| e.slice(it, 2, start, stretch.min(depth - start)));
            // One line of the shorter operand at a time, which keeps the products small.
            let (all, each, axis) =
                if width <= height { (rows, columns, 2) } else { (columns, rows, 1) };
            let line = |at| e.reduce(OpKind::ReduceSum, e.mul(all, e.slice(each, 1, at, 1)), 2);
            let lines: Vec<ValueId> = (0..height.min(width)).map(line).collect();
            e.reshape(e.concat(&lines, axis), &[batch, height, width])
        };
        Ok((0..depth).step_by(stretch as usize).map(sums).collect())
    }
}

/// `value` less its zero point, as int16.
pub(super) fn centre(e: &Emitter<'_>, value: ValueId, zero_point: i64) -> ValueId {
    if zero_point == 0 { e.to(value, I16) } else { e.shifted(value, zero_point, I16, 0) }
}

fn dims(e: &Emitter<'_>, matrices: ValueId) -> [i32; 3] {
    let dims = e.dims(matrices);
    [dims[0], dims[1], dims[2]]
}
