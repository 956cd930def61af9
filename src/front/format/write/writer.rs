//! A flatbuffer builder that knows which fields to leave out, and the bytes that it ends with.

use byteorder::{ByteOrder, LittleEndian};
use flatbuffers::{FlatBufferBuilder, ForwardsUOffset, VOffsetT, Vector, WIPOffset};

use super::{MAX_FILE_BYTES, too_large};
use crate::Error;
use crate::ir::Omitted;

pub(super) type List<'b, T> = Option<WIPOffset<Vector<'b, ForwardsUOffset<T>>>>;

/// A field that holds a placeholder.
#[derive(Clone, Copy)]
pub(super) struct Field {
    /// The builder's offset of the table.
    pub table: u32,
    pub slot: VOffsetT,
}

pub(super) struct Writer<'m> {
    pub builder: FlatBufferBuilder<'m>,
    pub no_text: WIPOffset<&'m str>,
    no_items: u32,
}

/// Whether a field goes in the file: always, unless it is empty and the original left it out.
pub(super) fn stored(omitted: Omitted, field: Omitted, is_empty: bool) -> bool {
    !(is_empty && omitted.contains(field))
}

impl<'m> Writer<'m> {
    /// With room for about this many tables.
    pub(super) fn new(tables: usize) -> Self {
        let mut builder = FlatBufferBuilder::with_capacity(1024 + 112 * tables);
        let no_items = builder.create_vector::<u8>(&[]).value();
        Self { no_text: builder.create_string(""), no_items, builder }
    }

    /// The builder panics at its size limit, so stop well short of it.
    pub(super) fn make_room(&self, bytes: usize) -> Result<(), Error> {
        let needed = self.builder.unfinished_data().len() + bytes;
        if needed as u64 > MAX_FILE_BYTES / 2 { Err(too_large()) } else { Ok(()) }
    }

    pub(super) fn text(
        &mut self,
        text: &str,
        omitted: Omitted,
        field: Omitted,
    ) -> Result<Option<WIPOffset<&'m str>>, Error> {
        self.make_room(text.len())?;
        Ok(stored(omitted, field, text.is_empty())
            .then(|| if text.is_empty() { self.no_text } else { self.builder.create_string(text) }))
    }

    pub(super) fn list<T: 'm>(
        &mut self,
        items: &[WIPOffset<T>],
        omitted: Omitted,
        field: Omitted,
    ) -> List<'m, T> {
        stored(omitted, field, items.is_empty()).then(|| self.builder.create_vector(items))
    }

    /// An empty vector, which is [redirected](Tables::redirect) unless it is to stay empty.
    pub(super) fn placeholder<T>(
        &self,
        is_empty: bool,
        omitted: Omitted,
        field: Omitted,
    ) -> Option<WIPOffset<Vector<'m, T>>> {
        stored(omitted, field, is_empty).then(|| WIPOffset::new(self.no_items))
    }

    pub(super) fn into_tables(self) -> Tables {
        let (buffer, start) = self.builder.collapse();
        Tables { buffer, start }
    }
}

/// One finished part of the file.
pub(super) struct Tables {
    buffer: Vec<u8>,
    /// The builder fills its buffer from the end, and got this far.
    start: usize,
}

impl Tables {
    pub(super) fn bytes(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    /// Where in [`bytes`](Self::bytes) the builder put what it gave this offset.
    pub(super) fn position(&self, offset: u32) -> usize {
        self.bytes().len() - offset as usize
    }

    /// Points `field` at `target`, which counts from the start of this part.
    pub(super) fn redirect(&mut self, field: Field, target: usize) {
        let (table, bytes) = (self.position(field.table), &mut self.buffer[self.start..]);
        let vtable = (table as i64 - i64::from(LittleEndian::read_i32(&bytes[table..]))) as usize;
        let at =
            table + usize::from(LittleEndian::read_u16(&bytes[vtable + usize::from(field.slot)..]));
        LittleEndian::write_u32(&mut bytes[at..], (target - at) as u32);
    }
}
