//! Computes one operator's result in pieces, and joins them.

use super::slicing::{Slicing, Span};
use super::{Build, Editor};
use crate::ir::{OpId, ValueId};

impl Editor<'_> {
    /// The result of the last of `chain`, from `count` equal pieces along `axis`. Each later
    /// operator reads just the result of the one before, position by position.
    ///
    /// `None` if an operator cannot be cut there.
    pub(crate) fn in_pieces(&mut self, chain: &[OpId], axis: usize, count: u64) -> Option<ValueId> {
        let extent = i64::from(self.dims(self.results(*chain.first()?)[0])[axis]);
        let size = (extent as u64).div_ceil(count);
        let mut pieces = Vec::new();
        for start in (0..extent).step_by(size as usize) {
            let (span, mut piece) = (start..extent.min(start + size as i64), None);
            for &op in chain {
                piece = Some(self.piece(op, axis, &span, piece)?);
            }
            pieces.extend(piece);
        }
        Some(self.concat(&pieces, axis))
    }

    /// `first` is the part of the first operand, if that is at hand.
    fn piece(
        &mut self,
        op: OpId,
        axis: usize,
        span: &Span,
        first: Option<ValueId>,
    ) -> Option<ValueId> {
        let (slicing, mut parts) = (Slicing::of(self.block().view(op), axis)?, Vec::new());
        for read in &slicing.reads {
            parts.push(match first.filter(|_| read.operand == 0) {
                Some(part) => part,
                None => self.part(self.operands(op)[read.operand], read.axis, &read.needed(span)?),
            });
        }
        slicing.copy(self, op, (axis, span), &parts)
    }

    /// A part of a constant is a constant, since it may be a parameter.
    fn part(&mut self, whole: ValueId, axis: usize, span: &Span) -> ValueId {
        let mut size = self.dims(whole);
        let mut start = vec![0; size.len()];
        let extent = std::mem::replace(&mut size[axis], (span.end - span.start) as i32);
        if !self.block()[whole].is_constant() {
            start[axis] = span.start as i32;
            return self.slice(whole, &start, &size);
        }
        let inner: i64 = size[axis + 1..].iter().map(|&dim| i64::from(dim)).product();
        let is_kept = |index: &i64| span.contains(&(index / inner % i64::from(extent)));
        let kept = (0..).zip(self.block()[whole].ints()).filter(|(index, _)| is_kept(index));
        let elements: Vec<i64> = kept.map(|(_, element)| element).collect();
        self.constant(self.dtype(whole), &size, elements)
    }
}
