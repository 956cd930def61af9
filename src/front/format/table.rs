//! A flatbuffer's tables, checked as they are read.
//!
//! Each access makes the checks that the `flatbuffers` verifier would: range, alignment, UTF-8 and
//! the NUL after a string. That takes a third of the work of verifying first and reading after.

use flatbuffers::VOffsetT;

/// A check failed. The verifier can say which.
#[derive(Debug)]
pub(super) struct Damaged;

type Result<T> = std::result::Result<T, Damaged>;

#[derive(Clone, Copy)]
pub(super) struct Table<'a> {
    file: &'a [u8],
    start: usize,
    vtable: &'a [[u8; 2]],
}

/// A vector of offsets, to tables or to strings.
#[derive(Clone, Copy, Default)]
pub(super) struct List {
    start: u32,
    len: u32,
}

fn aligned<const N: usize>(file: &[u8], at: usize) -> Result<[u8; N]> {
    let bytes = file.get(at..).and_then(<[u8]>::first_chunk);
    bytes.filter(|_| at.is_multiple_of(N)).copied().ok_or(Damaged)
}

/// Where the offset at `at` leads.
fn follow(file: &[u8], at: usize) -> Result<usize> {
    Ok(at.saturating_add(u32::from_le_bytes(aligned(file, at)?) as usize))
}

/// The elements of the vector at `at`, which take up to 4 bytes each.
fn elements<const N: usize>(file: &[u8], at: usize) -> Result<&[[u8; N]]> {
    let len = u32::from_le_bytes(aligned(file, at)?) as usize;
    file[at + 4..].as_chunks().0.get(..len).ok_or(Damaged)
}

/// The string at `at`, which has yet to prove to be UTF-8.
#[inline]
pub(super) fn raw_text(file: &[u8], at: usize) -> Result<&[u8]> {
    let text = elements::<1>(file, at)?.as_flattened();
    if file.get(at + 4 + text.len()) == Some(&0) { Ok(text) } else { Err(Damaged) }
}

#[inline]
pub(super) fn utf8(text: &[u8]) -> Result<&str> {
    std::str::from_utf8(text).map_err(|_| Damaged)
}

impl<'a> Table<'a> {
    pub(super) fn root(file: &'a [u8]) -> Result<Self> {
        Self::at(file, follow(file, 0)?)
    }

    #[inline]
    pub(super) fn at(file: &'a [u8], start: usize) -> Result<Self> {
        let back = i32::from_le_bytes(aligned(file, start)?);
        let at = usize::try_from(start as i64 - i64::from(back)).map_err(|_| Damaged)?;
        let len = u16::from_le_bytes(aligned(file, at)?).into();
        match file[at..].get(..len).map(<[u8]>::as_chunks) {
            Some((vtable, [])) => Ok(Self { file, start, vtable }),
            _ => Err(Damaged),
        }
    }

    pub(super) fn vtable_bytes(self) -> usize {
        2 * self.vtable.len()
    }

    #[inline]
    pub(super) fn has_field_after(self, last: VOffsetT) -> bool {
        self.vtable.iter().skip(usize::from(last / 2) + 1).any(|&offset| offset != [0; 2])
    }

    #[inline]
    pub(super) fn position(self, field: VOffsetT) -> Option<usize> {
        let offset = u16::from_le_bytes(*self.vtable.get(usize::from(field / 2))?);
        (offset > 0).then(|| self.start + usize::from(offset))
    }

    /// The bytes of a number.
    #[inline]
    pub(super) fn scalar<const N: usize>(self, field: VOffsetT) -> Result<Option<[u8; N]>> {
        self.position(field).map(|at| aligned(self.file, at)).transpose()
    }

    /// This and the next two are for fields whose default is 0.
    #[inline]
    pub(super) fn flag(self, field: VOffsetT) -> Result<bool> {
        Ok(self.scalar(field)?.is_some_and(|[byte]| byte != 0))
    }

    #[inline]
    pub(super) fn u32(self, field: VOffsetT) -> Result<u32> {
        Ok(self.scalar(field)?.map_or(0, u32::from_le_bytes))
    }

    #[inline]
    pub(super) fn u64(self, field: VOffsetT) -> Result<u64> {
        Ok(self.scalar(field)?.map_or(0, u64::from_le_bytes))
    }

    #[inline]
    fn pointee<T>(
        self,
        field: VOffsetT,
        read: impl FnOnce(&'a [u8], usize) -> Result<T>,
    ) -> Result<Option<T>> {
        self.position(field).map(|at| read(self.file, follow(self.file, at)?)).transpose()
    }

    #[inline]
    pub(super) fn table(self, field: VOffsetT) -> Result<Option<Self>> {
        self.pointee(field, Self::at)
    }

    #[inline]
    pub(super) fn bytes(self, field: VOffsetT) -> Result<Option<&'a [u8]>> {
        Ok(self.pointee(field, elements::<1>)?.map(<[_]>::as_flattened))
    }

    #[inline]
    pub(super) fn ints(
        self,
        field: VOffsetT,
    ) -> Result<Option<impl ExactSizeIterator<Item = i32> + use<'a>>> {
        Ok(self.pointee(field, elements)?.map(|ints| ints.iter().copied().map(i32::from_le_bytes)))
    }

    #[inline]
    pub(super) fn text(self, field: VOffsetT) -> Result<Option<&'a str>> {
        self.pointee(field, |file, at| utf8(raw_text(file, at)?))
    }

    #[inline]
    pub(super) fn list(self, field: VOffsetT) -> Result<Option<List>> {
        self.pointee(field, |file, at| {
            Ok(List { len: elements::<4>(file, at)?.len() as u32, start: at as u32 + 4 })
        })
    }
}

impl List {
    pub(super) fn len(self) -> usize {
        self.len as usize
    }

    /// Where each entry is in `file`, which the list is from.
    #[inline]
    pub(super) fn entries(self, file: &[u8]) -> impl Iterator<Item = usize> {
        let start = self.start as usize;
        let offsets = file[start..].as_chunks().0[..self.len()].iter().enumerate();
        offsets.map(move |(index, &offset)| {
            (start + 4 * index).saturating_add(u32::from_le_bytes(offset) as usize)
        })
    }
}
