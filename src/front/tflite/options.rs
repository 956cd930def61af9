//! An operator's table of options as bytes, whatever its type.

use itertools::Itertools;

use super::file::File;
use super::refusal::{Result, malformed};
use super::wire::Operator;

/// A flatbuffer's vtable starts with its own size and that of the table.
const HEADER: usize = 4;

pub(super) struct RawOptions<'a> {
    vtable: &'a [u8],
    table: &'a [u8],
}

fn number<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

impl<'a> RawOptions<'a> {
    /// The verifier has not looked at a table of a type that the schema lacks.
    pub(super) fn of(file: File<'a>, operator: Operator<'a>) -> Result<Option<Self>> {
        let field = usize::from(operator._tab.vtable().get(Operator::VT_BUILTIN_OPTIONS));
        if field == 0 || operator.builtin_options_type().0 == 0 {
            return Ok(None);
        }
        let found = Self::behind(file.bytes, operator._tab.loc() + field);
        found.map(Some).ok_or_else(|| malformed("the options lie outside the file"))
    }

    fn behind(bytes: &'a [u8], pointer: usize) -> Option<Self> {
        let table = pointer.checked_add(u32::from_le_bytes(number(bytes, pointer)?) as usize)?;
        let back = i32::from_le_bytes(number(bytes, table)?) as isize;
        let vtable = table.checked_add_signed(back.checked_neg()?)?;
        let part = |start: usize, size_at: usize| {
            let size = usize::from(u16::from_le_bytes(number(bytes, size_at)?));
            bytes.get(start..)?.get(..size).filter(|_| size >= HEADER)
        };
        Some(Self { vtable: part(vtable, vtable)?, table: part(table, vtable.checked_add(2)?)? })
    }

    /// The first field after the first `known` that is not zero, counted from 1.
    pub(super) fn set_after(&self, known: usize) -> Option<usize> {
        // No table of options has nearly so many.
        let slots = self.vtable[HEADER..].as_chunks().0.iter().take(64);
        let starts = slots.map(|&slot| usize::from(u16::from_le_bytes(slot))).collect_vec();
        let is_set = |start: usize| {
            let end = starts.iter().copied().filter(|&next| next > start).min();
            let field = self.table.get(start..end.unwrap_or(self.table.len()));
            start != 0 && field.is_none_or(|field| field.iter().any(|&byte| byte != 0))
        };
        (known..starts.len()).find(|&slot| is_set(starts[slot])).map(|slot| slot + 1)
    }

    /// A flatbuffer with this table for its root. It has to hold scalars only.
    pub(super) fn alone(&self) -> Vec<u8> {
        let start = (4 + self.vtable.len()).next_multiple_of(4);
        let mut bytes = [&(start as u32).to_le_bytes(), self.vtable].concat();
        bytes.resize(start, 0);
        bytes.extend((start as u32 - 4).to_le_bytes().iter().chain(&self.table[4..]));
        bytes
    }
}
