//! A value as a function of one tensor with few possible values, known for all of them.

use super::cone::{Cone, Constants};
use super::draft::Draft;
use crate::edit::Build;
use crate::ir::{DType, ValueId};
use crate::ranges::Range;
use num_integer::gcd;

/// The most values that a source may take. Beyond 256, the function has to be flat at the ends.
const MAX_CASES: u64 = 1024;

pub(super) struct Function {
    pub source: ValueId,
    pub domain: Range,
    /// One for each value of the domain. Where the original is undefined, a neighbour's.
    results: Vec<i64>,
}

impl Function {
    /// `root` in terms of its furthest small source, and of its furthest and nearest int8 ones.
    /// Only sources at least so many operators away count.
    pub(super) fn all_behind(draft: &Draft<'_>, root: ValueId, steps: usize) -> Vec<Self> {
        let cone = Cone::behind(draft, root, Constants::Uniform);
        let distant = cone.sources().filter(|&source| cone.after(source).len() >= steps);
        let mut small = distant.filter(|&source| {
            draft[source].dtype.is_integer() && draft.range(source).width() < MAX_CASES
        });
        let bytes = small.clone().filter(|&source| draft[source].dtype == DType::I8);
        let picks = [small.next_back(), bytes.clone().next_back(), bytes.clone().next()];
        let mut sources: Vec<ValueId> = picks.into_iter().flatten().collect();
        sources.dedup();
        sources.into_iter().filter_map(|source| Self::of(draft, &cone, source)).collect()
    }

    pub(super) fn of(draft: &Draft<'_>, cone: &Cone, source: ValueId) -> Option<Self> {
        let domain = draft.range(source);
        let cases = cone.tabulate(draft, source, domain, 0)?;
        let mut last = cases.iter().flatten().next().copied()?;
        let results = cases.into_iter().map(|case| {
            last = case.unwrap_or(last);
            last
        });
        Some(Self { source, domain, results: results.collect() })
    }

    /// The result for `x`, or for the nearest value of the domain.
    pub(super) fn at(&self, x: i64) -> i64 {
        self.results[(x.clamp(self.domain.lo, self.domain.hi) - self.domain.lo) as usize]
    }

    /// Each value of the domain with its result.
    pub(super) fn cases(&self) -> impl DoubleEndedIterator<Item = (i64, i64)> + Clone + '_ {
        (self.domain.lo..=self.domain.hi).map(|x| (x, self.at(x)))
    }

    pub(super) fn image(&self) -> Range {
        Range::spanning(self.results.iter().copied()).unwrap_or(Range::ANY)
    }

    /// The largest number that divides the difference of any two results, or 1.
    pub(super) fn step(&self) -> i64 {
        self.results.iter().map(|result| (result - self.results[0]).abs()).fold(0, gcd).max(1)
    }

    /// The part of the domain outside which the function is flat.
    fn slope(&self) -> Range {
        let Range { lo, hi } = self.domain;
        let first = self.cases().find(|&(_, y)| y != self.at(lo)).map_or(lo, |(x, _)| x - 1);
        let last = self.cases().rfind(|&(_, y)| y != self.at(hi)).map_or(lo, |(x, _)| x + 1);
        Range::new(first, last)
    }

    /// An int8 tensor to look the function up by: the source plus the returned offset. It
    /// saturates only where the function is flat.
    fn index(&self, draft: &mut Draft<'_>) -> Option<(ValueId, i64)> {
        if draft.dtype(self.source) == DType::I8 {
            return Some((self.source, 0));
        }
        let slope = Some(self.slope()).filter(|slope| slope.width() < 256)?;
        let offset = 0.clamp(-128 - slope.lo, 127 - slope.hi);
        let index = draft.converted(self.source, DType::I8, offset).or_else(|| {
            let fits =
                draft.dtype(self.source) == DType::I32 && Range::exactly(offset).fits(DType::I32);
            let moved = fits.then(|| draft.plus(self.source, offset))?;
            draft.converted(moved, DType::I8, 0)
        })?;
        Some((index, offset))
    }

    /// A TABLE of `entry(result)`, which has to fit int8, over an [`index`](Self::index) of its own:
    /// Vela makes one operation of the two.
    pub(super) fn look_up(
        &self,
        draft: &mut Draft<'_>,
        entry: impl Fn(i64) -> i64,
    ) -> Option<ValueId> {
        let (index, offset) = self.index(draft)?;
        Some(draft.table(index, (-128..=127).map(|x| entry(self.at(x - offset)))))
    }
}
