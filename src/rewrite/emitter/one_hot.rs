//! Indexing as a product with a matrix of flags.

use super::Emitter;
use crate::ir::DType::{I8, I32};
use crate::ir::OpKind::ReduceSum;
use crate::ir::ValueId;
use crate::ranges::Range;
use crate::rewrite::rule::Lowered;

/// Up to this many rows, each index is compared with all of them at once.
const DIRECT_ROWS: i32 = 256;
/// Otherwise it is split into a block of 2^7 rows and a row within it.
const BLOCK_BITS: u32 = 7;

impl Emitter<'_> {
    /// `[N, W]` indices below `rows` as `[N, W, rows]` int8 flags.
    pub(in crate::rewrite) fn one_hot(&self, indices: ValueId, rows: i32) -> Lowered {
        let (dims, count) = (self.dims(indices), self.count(indices));
        self.reserve(0, count.saturating_mul(rows as u64))?;
        let indices = self.assume(indices, Range::new(0, i64::from(rows) - 1));
        let flags = self.flags(self.reshape(indices, &[count as i32, 1]), rows);
        Ok(self.reshape(flags, &[dims[0], dims[1], rows]))
    }

    /// `[N, W, K]` one-hot flags times `[N, K, C]` values, which gives `[N, W, C]`.
    pub(in crate::rewrite) fn pick(&self, one_hot: ValueId, values: ValueId) -> Lowered {
        let (dims, width) = (self.dims(one_hot), self.dims(values)[2]);
        let [batches, picks, rows] = [dims[0], dims[1], dims[2]];
        self.reserve(0, self.count(one_hot).saturating_mul(4 * width as u64))?;
        let columns = self.transpose(self.compact(values), &[0, 2, 1]);
        let terms = self.mul(
            self.reshape(one_hot, &[batches, picks, 1, rows]),
            self.reshape(columns, &[batches, 1, width, rows]),
        );
        let sums = self.reduce(ReduceSum, self.reshape(terms, &[batches * picks, width, rows]), 2);
        let sums = self.assume(sums, self.range(values).union(Range::exactly(0)));
        Ok(self.reshape(self.compact(sums), &[batches, picks, width]))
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
