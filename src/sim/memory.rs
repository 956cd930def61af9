//! Memory that knows which of its bytes have been written.

use std::ops::Range;

use super::fault::FaultKind;
use crate::isa::Space;

/// A block of RAM. Like a slice, it panics on a range that it does not have.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    bytes: Vec<u8>,
    /// 1 for each byte that has been written, and else 0.
    written: Vec<u8>,
}

/// The part of a [`Memory`] that one call of the NPU sees as a region.
#[derive(Debug)]
pub struct Region<'m> {
    bytes: &'m mut [u8],
    written: &'m mut [u8],
}

fn indices(range: Range<u64>) -> Range<usize> {
    range.start as usize..range.end as usize
}

impl Memory {
    /// Memory as it is at power-on: nothing has written it.
    pub fn junk(size: u64) -> Self {
        Self { bytes: vec![0xa5; size as usize], written: vec![0; size as usize] }
    }

    /// Every byte, written or not.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Every byte, for code that says with [`overwrite`](Self::overwrite) which of them it wrote.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.bytes
    }

    /// The bytes of `range`, unless one of them is junk.
    pub fn read(&self, range: Range<u64>) -> Option<&[u8]> {
        let range = indices(range);
        (!self.written[range.clone()].contains(&0)).then(|| &self.bytes[range])
    }

    /// Stores `bytes` at `offset`.
    pub fn write(&mut self, offset: u64, bytes: &[u8]) {
        self.overwrite(offset..offset + bytes.len() as u64).copy_from_slice(bytes);
    }

    /// Marks `range` as written, and lends it to be filled.
    pub fn overwrite(&mut self, range: Range<u64>) -> &mut [u8] {
        self.written[indices(range.clone())].fill(1);
        &mut self.bytes[indices(range)]
    }

    /// Marks `range` as junk again, as after something else has used it.
    pub fn forget(&mut self, range: Range<u64>) {
        self.written[indices(range)].fill(0);
    }

    /// Copies bytes, of which junk stays junk.
    pub fn copy_within(&mut self, from: Range<u64>, to: u64) {
        self.bytes.copy_within(indices(from.clone()), to as usize);
        self.written.copy_within(indices(from), to as usize);
    }

    /// `range` as a region, whose address 0 is the start of the range.
    pub fn region(&mut self, range: Range<u64>) -> Region<'_> {
        let range = indices(range);
        Region { bytes: &mut self.bytes[range.clone()], written: &mut self.written[range] }
    }

    /// All of it as a region.
    pub fn whole(&mut self) -> Region<'_> {
        Region { bytes: &mut self.bytes, written: &mut self.written }
    }
}

/// Memory whose every byte counts as written.
impl From<Vec<u8>> for Memory {
    fn from(bytes: Vec<u8>) -> Self {
        Self { written: vec![1; bytes.len()], bytes }
    }
}

/// Everything that one run can address.
pub(super) struct Bus<'m> {
    pub weights: &'m [u8],
    pub scratch: Region<'m>,
    pub fast_scratch: Region<'m>,
    pub shram: Region<'m>,
}

/// One space, for reading.
#[derive(Clone, Copy)]
pub(super) struct View<'b> {
    space: Space,
    pub bytes: &'b [u8],
    /// `None` for the weights, which hold no junk.
    pub written: Option<&'b [u8]>,
}

impl<'m> Bus<'m> {
    pub fn view(&self, space: Space) -> View<'_> {
        let region = match space {
            Space::Weights => return View { space, bytes: self.weights, written: None },
            Space::Unmapped(_) => return View { space, bytes: &[], written: None },
            Space::Scratch => &self.scratch,
            Space::FastScratch => &self.fast_scratch,
            Space::Shram => &self.shram,
        };
        View { space, bytes: region.bytes, written: Some(region.written) }
    }

    /// The region in which `range` is about to be written.
    pub fn target(
        &mut self,
        space: Space,
        range: Range<i64>,
    ) -> Result<&mut Region<'m>, FaultKind> {
        if space != Space::Weights {
            self.view(space).bound(range.clone())?;
        }
        match space {
            Space::Weights => Err(FaultKind::WritesWeights { address: range.start }),
            Space::Unmapped(_) => Err(FaultKind::OutOfBounds { space, range, size: 0 }),
            Space::Scratch => Ok(&mut self.scratch),
            Space::FastScratch => Ok(&mut self.fast_scratch),
            Space::Shram => Ok(&mut self.shram),
        }
    }
}

impl<'b> View<'b> {
    /// `range` as indices, if the space has it.
    pub fn bound(self, range: Range<i64>) -> Result<Range<usize>, FaultKind> {
        let size = self.bytes.len();
        if range.start < 0 || range.end > size as i64 {
            return Err(FaultKind::OutOfBounds { space: self.space, range, size });
        }
        Ok(range.start as usize..range.end as usize)
    }

    /// Whether any byte of `range`, which is in bounds, is junk.
    pub fn has_junk(self, range: Range<usize>) -> bool {
        self.written.is_some_and(|written| written[range].contains(&0))
    }

    /// The bytes of `range`, none of which may be junk.
    pub fn read(self, range: Range<i64>) -> Result<&'b [u8], FaultKind> {
        let range = self.bound(range)?;
        if !self.has_junk(range.clone()) {
            return Ok(&self.bytes[range]);
        }
        let address = range.into_iter().find(|&at| self.has_junk(at..at + 1)).unwrap_or(0);
        Err(FaultKind::Unwritten { space: self.space, address })
    }
}

impl Region<'_> {
    #[inline]
    pub(super) fn overwrite(&mut self, range: Range<usize>) -> &mut [u8] {
        self.written[range.clone()].fill(1);
        &mut self.bytes[range]
    }

    /// Stores bytes that came from elsewhere, with the record of which are junk.
    pub(super) fn receive(&mut self, at: usize, bytes: &[u8], written: &[u8]) {
        self.bytes[at..][..bytes.len()].copy_from_slice(bytes);
        self.written[at..][..bytes.len()].copy_from_slice(written);
    }

    pub(super) fn forget(&mut self, range: Range<usize>) {
        self.written[range].fill(0);
    }
}
