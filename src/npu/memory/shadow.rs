//! Memory that holds, in place of each byte, the name of the byte that was put there.
//!
//! Playing a program on it shows for all inputs at once whether every read finds what it should.
//! It knows nothing of how the addresses were chosen.

/// The name of one byte of one tensor. Those of a tensor are consecutive, and 0 is junk.
pub(crate) type Label = u32;

#[derive(Clone)]
pub(crate) struct Shadow {
    /// The scratch, and the fast scratch.
    memories: [Vec<Label>; 2],
    unused: Label,
}

impl Shadow {
    pub fn new(sizes: [u64; 2]) -> Self {
        Self { memories: sizes.map(|size| vec![0; size as usize]), unused: 1 }
    }

    /// The first label of a new tensor.
    pub fn name(&mut self, size: u64) -> Label {
        let next = self.unused.wrapping_add(size as Label);
        std::mem::replace(&mut self.unused, next)
    }

    /// False if that is outside the memory.
    #[must_use]
    pub fn write(&mut self, is_fast: bool, address: u64, size: u64, first: Label) -> bool {
        let place = address as usize..(address + size) as usize;
        let Some(bytes) = self.memories[usize::from(is_fast)].get_mut(place) else { return false };
        bytes.iter_mut().zip(0..).for_each(|(byte, at)| *byte = first.wrapping_add(at));
        true
    }

    #[must_use]
    pub fn holds(&self, is_fast: bool, address: u64, size: u64, first: Label) -> bool {
        let place = address as usize..(address + size) as usize;
        self.memories[usize::from(is_fast)].get(place).is_some_and(|bytes| {
            bytes
                .iter()
                .zip(0..)
                .fold(0, |wrong, (byte, at)| wrong | (byte ^ first.wrapping_add(at)))
                == 0
        })
    }

    /// Keeps only what `other`, the outcome of another branch, holds too.
    pub fn meet(&mut self, other: &Self) {
        for (mine, theirs) in
            self.memories.iter_mut().flatten().zip(other.memories.iter().flatten())
        {
            *mine = if mine == theirs { *mine } else { 0 };
        }
        self.unused = self.unused.max(other.unused);
    }
}
