//! Moves the elements of a feature map in and out of memory.

use super::fault::FaultKind;
use super::memory::Bus;
use crate::isa::FeatureMap;

/// The most elements in one operand of one operation.
pub(super) const MAX_ELEMENTS: usize = 1 << 28;

impl FeatureMap {
    /// Refuses what the simulator cannot move, before any memory is set aside for it.
    pub(super) fn check(&self) -> Result<(), FaultKind> {
        if self.element.bytes > 4 {
            return Err(FaultKind::Unknown("a feature map of 64-bit elements"));
        }
        if self.tiles().any(|tile| tile.base % self.alignment() != 0) {
            return Err(FaultKind::Unknown("a feature map at an address that is not aligned"));
        }
        if self.count() > MAX_ELEMENTS {
            return Err(FaultKind::TooLarge(MAX_ELEMENTS));
        }
        Ok(())
    }

    /// Replaces `values` by the elements less their zero point.
    pub(super) fn load(&self, bus: &Bus<'_>, values: &mut Vec<i32>) -> Result<(), FaultKind> {
        let view = bus.view(self.space);
        let size = usize::from(self.element.bytes);
        let span = view.bound(self.span())?;
        // A thin slice of a large tensor should not pay for looking at all of it.
        if span.len() / 16 > self.count() * size || view.has_junk(span) {
            let mut outcome = Ok(());
            self.for_each_run(|address, run| {
                if outcome.is_ok() {
                    outcome = view.read(address..address + (run.len() * size) as i64).map(drop);
                }
            });
            outcome?;
        }
        values.resize(self.count(), 0);
        let (bytes, zero) = (view.bytes, self.zero_point);
        match (size, self.element.signed) {
            (1, true) => self.gather(bytes, values, |[byte]| i32::from(byte as i8) - zero),
            (1, false) => self.gather(bytes, values, |[byte]| i32::from(byte) - zero),
            (2, true) => self.gather(bytes, values, |le| i32::from(i16::from_le_bytes(le)) - zero),
            (2, false) => self.gather(bytes, values, |le| i32::from(u16::from_le_bytes(le)) - zero),
            // A 32-bit operand has no zero point.
            _ => self.gather(bytes, values, i32::from_le_bytes),
        }
        Ok(())
    }

    fn gather<const N: usize>(
        &self,
        bytes: &[u8],
        values: &mut [i32],
        decode: impl Fn([u8; N]) -> i32,
    ) {
        self.for_each_run(|address, run| {
            let cells = bytes[address as usize..][..run.len() * N].as_chunks().0;
            for (value, &cell) in values[run].iter_mut().zip(cells) {
                *value = decode(cell);
            }
        });
    }

    /// Writes `values`, which fit the type.
    pub(super) fn store(&self, bus: &mut Bus<'_>, values: &[i32]) -> Result<(), FaultKind> {
        match self.element.bytes {
            1 => self.scatter(bus, values, |value| [value as u8]),
            2 => self.scatter(bus, values, |value| (value as u16).to_le_bytes()),
            _ => self.scatter(bus, values, i32::to_le_bytes),
        }
    }

    fn scatter<const N: usize>(
        &self,
        bus: &mut Bus<'_>,
        values: &[i32],
        encode: impl Fn(i32) -> [u8; N],
    ) -> Result<(), FaultKind> {
        let region = bus.target(self.space, self.span())?;
        self.for_each_run(|address, run| {
            let start = address as usize;
            let cells = region.overwrite(start..start + run.len() * N).as_chunks_mut().0;
            for (cell, &value) in cells.iter_mut().zip(&values[run]) {
                *cell = encode(value);
            }
        });
        Ok(())
    }
}
