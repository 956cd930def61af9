//! What reading one file may cost, however its tables are shared, and what it had to leave out.

use flatbuffers::VOffsetT;

use crate::Error;
use crate::format::identify::too_much_sharing;
use crate::format::table::{self, Damaged, List, Table};
use crate::format::{MAX_OPERATORS, too_many_operators};

/// Names and data may be shared until they come to this many times the file, plus the slack.
const SHARING_FACTOR: usize = 4;
const SHARING_SLACK: usize = 64 << 20;

/// Why reading ended early. It is small, because every step returns one.
pub(super) enum Stop {
    Damaged,
    Refused(Box<Error>),
}

pub(super) type Result<T> = std::result::Result<T, Stop>;

impl From<Damaged> for Stop {
    fn from(Damaged: Damaged) -> Self {
        Self::Damaged
    }
}

#[cold]
pub(super) fn refuse(error: impl FnOnce() -> Error) -> Stop {
    Stop::Refused(Box::new(error()))
}

/// A table and the offset to it take 8 bytes, so only sharing can pass the first bound.
pub(super) fn most_tables(file: &[u8]) -> usize {
    (file.len() / 8).min(5 * MAX_OPERATORS)
}

pub(super) fn most_scanned(file: &[u8]) -> usize {
    file.len().saturating_mul(2).saturating_add(1 << 30)
}

/// One kind of cost, and its limit.
struct Quota {
    used: usize,
    most: usize,
}

impl Quota {
    fn take(&mut self, amount: usize) -> Result<()> {
        self.used = self.used.saturating_add(amount);
        if self.used > self.most { Err(refuse(too_much_sharing)) } else { Ok(()) }
    }
}

pub(super) struct Reader<'a> {
    pub bytes: &'a [u8],
    pub uncarried: Vec<String>,
    tables: Quota,
    /// Bytes of vtables and locations, which a sound file shares too.
    scanned: Quota,
    /// List entries copied out. Unshared, each takes a byte of the file.
    entries: Quota,
    /// Bytes of names and data borrowed. Later stages copy or print each.
    borrowed: Quota,
    operators: usize,
    values: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        let up_to = |most| Quota { used: 0, most };
        let shared = bytes.len().saturating_mul(SHARING_FACTOR).saturating_add(SHARING_SLACK);
        Self {
            bytes,
            uncarried: Vec::new(),
            tables: up_to(most_tables(bytes)),
            scanned: up_to(most_scanned(bytes)),
            entries: up_to(bytes.len()),
            borrowed: up_to(shared),
            operators: 0,
            values: 0,
        }
    }

    /// Takes on what the reader of the other half has done. Each has its own quota of tables.
    pub(super) fn merged(mut self, other: Self) -> Result<Self> {
        self.spend(other.entries.used)?;
        self.borrow(other.borrowed.used)?;
        self.count(other.operators, other.values)?;
        other.uncarried.into_iter().for_each(|what| self.cannot_carry(what));
        Ok(self)
    }

    /// Counts a visit to `table`.
    #[inline]
    pub(super) fn visit(&mut self, table: Table<'a>) -> Result<()> {
        self.tables.take(1)?;
        self.scan(table.vtable_bytes())
    }

    /// Also notes any field after `last`. Its size is unknowable, so it cannot be written back.
    #[inline]
    pub(super) fn known_up_to(
        &mut self,
        last: VOffsetT,
        table: Table<'a>,
        owner: &str,
    ) -> Result<()> {
        self.visit(table)?;
        if table.has_field_after(last) {
            self.cannot_carry(format!("an unknown field of {owner}"));
        }
        Ok(())
    }

    pub(super) fn cannot_carry(&mut self, what: String) {
        if !self.uncarried.contains(&what) {
            self.uncarried.push(what);
        }
    }

    pub(super) fn count(&mut self, operators: usize, values: usize) -> Result<()> {
        self.operators += operators;
        self.values += values;
        if self.operators.max(self.values) > MAX_OPERATORS {
            return Err(refuse(too_many_operators));
        }
        Ok(())
    }

    #[inline]
    pub(super) fn text(&mut self, table: Table<'a>, field: VOffsetT) -> Result<Option<&'a str>> {
        let text = table.text(field)?;
        self.borrow(text.map_or(0, str::len)).map(|()| text)
    }

    /// The names are not yet known to be UTF-8. Most prove it by equalling a declared one.
    #[inline]
    pub(super) fn names(&mut self, table: Table<'a>, field: VOffsetT) -> Result<Option<List>> {
        let Some(names) = table.list(field)? else { return Ok(None) };
        self.spend(4 * names.len())?;
        for name in names.entries(self.bytes) {
            self.borrow(table::raw_text(self.bytes, name)?.len())?;
        }
        Ok(Some(names))
    }

    pub(super) fn scan(&mut self, bytes: usize) -> Result<()> {
        self.scanned.take(bytes)
    }

    pub(super) fn borrow(&mut self, bytes: usize) -> Result<()> {
        self.borrowed.take(bytes)
    }

    pub(super) fn spend(&mut self, entries: usize) -> Result<()> {
        self.entries.take(entries)
    }
}
