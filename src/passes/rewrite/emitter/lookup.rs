//! Any function from int8 to int8.

use super::Emitter;
use crate::ir::DType::I8;
use crate::ir::{OpKind, ValueId};
use crate::ranges::Range;

impl Emitter<'_> {
    /// `function` of each element of `value`. Both have to fit int8, and `function` is asked only
    /// about the range of `value`. A TABLE is the last resort, because the NPU has to load it.
    pub(in crate::passes::rewrite) fn lookup(
        &self,
        value: ValueId,
        function: impl Fn(i64) -> i64,
    ) -> ValueId {
        let value = self.to(value, I8);
        let domain = self.range(value);
        let is =
            |other: &dyn Fn(i64) -> i64| (domain.lo..=domain.hi).all(|x| function(x) == other(x));
        let (first, last) = (function(domain.lo), function(domain.hi));
        let ends = Range::new(first.min(last), first.max(last));
        // A ramp of slope 1 or -1 between two flat stretches, which includes every threshold.
        let foot = (domain.lo..domain.hi).find(|&x| function(x + 1) != first).unwrap_or(domain.lo);
        if is(&|x| x) {
            value
        } else if is(&|x| (x - foot + first).clamp(ends.lo, ends.hi)) {
            let moved = if foot == first { value } else { self.shifted(value, foot, I8, first) };
            self.clip(moved, ends)
        } else if is(&|x| (first + foot - x).clamp(ends.lo, ends.hi)) {
            self.clip(self.reflect(first + foot, value), ends)
        } else {
            let entries = (-128..=127).map(|x: i64| function(x.clamp(domain.lo, domain.hi)));
            self.plain(OpKind::Table, &[value, self.constant(I8, &[256], entries)], I8)
        }
    }
}
