//! Indexing as a product with a matrix of flags.

use super::Emitter;
use super::rule::Lowered;
use crate::ir::DType::{I8, I32};
use crate::ir::OpKind::MatMul;
use crate::ir::ValueId;
use crate::ranges::Range;

/// Up to this many rows, each index is compared with all of them at once.
const DIRECT_ROWS: i32 = 256;
/// Otherwise it is split into a block of 2^7 rows and a row within it.
const BLOCK_BITS: u32 = 7;

impl Emitter<'_> {
    /// `[N, W]` indices below `rows` as `[N, W, rows]` int8 flags.
    pub(in crate::passes::rewrite) fn one_hot(&self, indices: ValueId, rows: i32) -> Lowered {
        let (dims, count) = (self.dims(indices), self.count(indices));
        self.reserve(0, count.saturating_mul(rows as u64))?;
        let indices = self.assume(indices, Range::new(0, i64::from(rows) - 1));
        let flags = self.flags(self.reshape(indices, &[count as i32, 1]), rows);
        Ok(self.reshape(flags, &[dims[0], dims[1], rows]))
    }

    /// `[N, W, K]` one-hot flags times `[N, K, C]` values, which gives `[N, W, C]`.
    /// It is a MATMUL for each byte. A row of flags that are all 0 gives a meaningless result.
    pub(in crate::passes::rewrite) fn pick(&self, one_hot: ValueId, values: ValueId) -> ValueId {
        let flipped = |value| self.transpose(value, &[0, 2, 1]);
        let product = |a, b| {
            let zero = self.parameter(I8, 0);
            let sums = self.plain(MatMul, &[a, b, zero, zero], I32);
            self.to(self.assume(sums, Range::of_type(I8)), I8)
        };
        // Vela makes two NPU operations for each column of a product, so the fewer the better.
        let has_fewer_picks = 2 * self.dims(one_hot)[1] < self.dims(values)[2];
        let pick_byte = |bytes| match has_fewer_picks {
            true => flipped(product(flipped(bytes), flipped(one_hot))),
            false => product(one_hot, bytes),
        };
        let digits = self.digits(values, I8, Self::bytes_for(self.range(values)));
        self.join(&digits.into_iter().map(pick_byte).collect::<Vec<_>>(), I8)
    }

    /// `[W, 1]` indices as `[W, rows]` flags.
    fn flags(&self, indices: ValueId, rows: i32) -> ValueId {
        if rows <= DIRECT_ROWS {
            return self
                .to(self.equal(indices, self.constant(I32, &[1, rows], 0..rows.into())), I8);
        }
        // Two short rows of flags and their outer product are far less to read than a long ramp.
        let (count, block) = (self.dims(indices)[0], 1i32 << BLOCK_BITS);
        let blocks = (rows - 1) / block + 1;
        let high = self.floor_shift(indices, i64::from(BLOCK_BITS));
        let low = self
            .assume(self.sub(indices, self.mul(high, block)), Range::new(0, i64::from(block) - 1));
        let product = self.mul(
            self.reshape(self.flags(high, blocks), &[count, blocks, 1]),
            self.reshape(self.flags(low, block), &[count, 1, block]),
        );
        self.slice(self.reshape(self.to(product, I8), &[count, blocks * block]), 1, 0, rows)
    }
}
