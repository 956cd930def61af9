//! What reading one file may cost, however its tables are shared, and what it had to leave out.

use flatbuffers::{Table, VOffsetT};

use super::Names;
use crate::Error;
use crate::format::identify::too_much_sharing;
use crate::format::{MAX_OPERATORS, too_many_operators};

/// Names and data may be shared until they come to this many times the file, plus the slack.
const SHARING_FACTOR: usize = 4;
const SHARING_SLACK: usize = 64 << 20;

pub(super) struct Reader<'a> {
    pub bytes: &'a [u8],
    pub uncarried: Vec<String>,
    /// List entries copied out. Unshared, each takes a byte of the file.
    entries: usize,
    /// Bytes of names and data borrowed. Later stages copy or print each.
    borrowed: usize,
    operators: usize,
    values: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, uncarried: Vec::new(), entries: 0, borrowed: 0, operators: 0, values: 0 }
    }

    /// Takes on what another reader of the same file has done.
    pub(super) fn merged(mut self, other: Self) -> Result<Self, Error> {
        self.spend(other.entries)?;
        self.borrow(other.borrowed)?;
        self.count(other.operators, other.values)?;
        other.uncarried.into_iter().for_each(|what| self.cannot_carry(what));
        Ok(self)
    }

    /// Notes any field after `last`. Its size is unknowable, so it cannot be written back.
    pub(super) fn known_up_to(&mut self, last: VOffsetT, table: Table<'a>, owner: &str) {
        let vtable = table.vtable();
        let mut later = (usize::from(last) + 2..vtable.num_bytes()).step_by(2);
        if later.any(|slot| vtable.get(slot as VOffsetT) != 0) {
            self.cannot_carry(format!("an unknown field of {owner}"));
        }
    }

    pub(super) fn cannot_carry(&mut self, what: String) {
        if !self.uncarried.contains(&what) {
            self.uncarried.push(what);
        }
    }

    pub(super) fn count(&mut self, operators: usize, values: usize) -> Result<(), Error> {
        self.operators += operators;
        self.values += values;
        if self.operators.max(self.values) > MAX_OPERATORS {
            return Err(too_many_operators());
        }
        Ok(())
    }

    pub(super) fn text(&mut self, text: Option<&'a str>) -> Result<&'a str, Error> {
        let text = text.unwrap_or_default();
        self.borrow(text.len()).map(|()| text)
    }

    pub(super) fn names(&mut self, names: Option<Names<'a>>) -> Result<Names<'a>, Error> {
        let names = names.unwrap_or_default();
        self.spend(4 * names.len())?;
        names.iter().try_for_each(|name| self.borrow(name.len())).map(|()| names)
    }

    pub(super) fn borrow(&mut self, bytes: usize) -> Result<(), Error> {
        self.borrowed = self.borrowed.saturating_add(bytes);
        let most = self.bytes.len().saturating_mul(SHARING_FACTOR).saturating_add(SHARING_SLACK);
        if self.borrowed > most { Err(too_much_sharing()) } else { Ok(()) }
    }

    pub(super) fn spend(&mut self, entries: usize) -> Result<(), Error> {
        self.entries = self.entries.saturating_add(entries);
        if self.entries > self.bytes.len() { Err(too_much_sharing()) } else { Ok(()) }
    }
}
