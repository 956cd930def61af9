//! NumPy's `.npy` format, for arrays of plain numbers or bytes.
//!
//! A file is a magic string, a version, the length of a header, the header and the data. The header
//! is a Python literal: `{'descr': '<i2', 'fortran_order': False, 'shape': (2, 3), }`.

use byteorder::{BigEndian, ByteOrder, LittleEndian};

const MAGIC: &[u8] = b"\x93NUMPY";

/// Bytes that are no array of numbers.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Another format.
    #[error("it is not a .npy file, as numpy.save writes one")]
    NotNpy,
    /// A header that cannot be read.
    #[error("its header is damaged")]
    Header,
    /// Text, records or pickled objects.
    #[error("it is not an array of integers, bools or floats")]
    NotNumbers,
    /// Too little data.
    #[error("it ends after {0} of {1} elements")]
    Short(usize, usize),
}

/// What an array's elements are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Bools.
    Bool,
    /// Signed integers.
    Signed,
    /// Unsigned integers.
    Unsigned,
    /// IEEE floats.
    Float,
    /// Bytes that NumPy gives no meaning. That is how bf16 and fp8 are saved.
    Opaque,
}

/// An array that borrows its data from a file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Array<'f> {
    /// What its elements are.
    pub kind: Kind,
    /// The bytes in an element.
    pub width: usize,
    /// The dimensions, outermost first.
    pub shape: Vec<usize>,
    /// The elements, as the file orders them.
    pub data: &'f [u8],
    is_big_endian: bool,
    is_column_major: bool,
}

impl<'f> Array<'f> {
    /// Reads a file of any version, in either byte order, and in C or Fortran order.
    pub fn parse(file: &'f [u8]) -> Result<Self, Error> {
        let (header, data) = match file.strip_prefix(MAGIC).ok_or(Error::NotNpy)? {
            [1, _, a, b, rest @ ..] => rest.split_at_checked(u16::from_le_bytes([*a, *b]).into()),
            [2 | 3, _, a, b, c, d, rest @ ..] => {
                rest.split_at_checked(u32::from_le_bytes([*a, *b, *c, *d]) as usize)
            }
            _ => None,
        }
        .ok_or(Error::Header)?;
        let header = String::from_utf8_lossy(header).replace('"', "'").replace(' ', "");
        let after = |key: &str| header.split_once(key).map(|(_, rest)| rest).ok_or(Error::Header);

        let descr = after("'descr':")?.strip_prefix('\'').ok_or(Error::NotNumbers)?;
        let descr = descr.split_once('\'').ok_or(Error::Header)?.0;
        let code = descr.trim_start_matches(['<', '>', '|', '=']);
        let kind = match code.bytes().next() {
            Some(b'b') => Kind::Bool,
            Some(b'i') => Kind::Signed,
            Some(b'u') => Kind::Unsigned,
            Some(b'f') => Kind::Float,
            Some(b'V' | b'S') => Kind::Opaque,
            _ => return Err(Error::NotNumbers),
        };
        let width: usize = code[1..].parse().map_err(|_| Error::Header)?;
        if kind != Kind::Opaque && !matches!(width, 1 | 2 | 4 | 8) {
            return Err(Error::NotNumbers);
        }
        let extents = after("'shape':(")?.split_once(')').ok_or(Error::Header)?.0;
        let shape: Result<Vec<usize>, _> = extents.split_terminator(',').map(str::parse).collect();
        let shape = shape.map_err(|_| Error::Header)?;
        let count = shape.iter().try_fold(1usize, |count, &extent| count.checked_mul(extent));
        let count = count.ok_or(Error::Header)?;
        let data = data.get(..count.saturating_mul(width)).ok_or_else(|| {
            Error::Short(data.len() / width, count) // a width of 0 needs no data
        })?;
        let is_column_major = after("'fortran_order':")?.starts_with("True");
        Ok(Self {
            kind,
            width,
            shape,
            data,
            is_big_endian: descr.starts_with('>'),
            is_column_major,
        })
    }

    /// The bits of each element in row-major order, with the sign extended if there is one.
    pub fn cells(&self) -> Result<impl ExactSizeIterator<Item = i64>, Error> {
        if !(1..=8).contains(&self.width) {
            return Err(Error::NotNumbers);
        }
        let spare = if self.kind == Kind::Signed { 64 - 8 * self.width } else { 0 };
        Ok((0..self.data.len() / self.width).map(move |flat| {
            let bytes = &self.data[self.place(flat) * self.width..];
            let read =
                if self.is_big_endian { BigEndian::read_uint } else { LittleEndian::read_uint };
            (read(bytes, self.width) as i64) << spare >> spare
        }))
    }

    /// Where the file has the element that is at `flat` in row-major order.
    fn place(&self, mut flat: usize) -> usize {
        if !self.is_column_major {
            return flat;
        }
        self.shape.iter().rev().fold(0, |place, &extent| {
            let coordinate = flat % extent;
            flat /= extent;
            place * extent + coordinate
        })
    }
}

/// A file whose elements are the low `width` bytes of `cells`.
pub fn write(
    kind: Kind,
    width: usize,
    shape: &[usize],
    cells: impl IntoIterator<Item = i64>,
) -> Vec<u8> {
    let code = match kind {
        Kind::Bool => 'b',
        Kind::Signed => 'i',
        Kind::Unsigned => 'u',
        Kind::Float => 'f',
        Kind::Opaque => 'V',
    };
    let order = if width == 1 { '|' } else { '<' };
    let shape: String = shape.iter().map(|extent| format!("{extent}, ")).collect();
    let header = format!(
        "{{'descr': '{order}{code}{width}', 'fortran_order': False, 'shape': ({shape}), }}"
    );
    // The data starts at a multiple of 64 bytes, after a newline.
    let length = (header.len() + 11).next_multiple_of(64) - 10;
    let mut file = [MAGIC, &[1, 0], &(length as u16).to_le_bytes()].concat();
    file.extend(format!("{header:0$}\n", length - 1).bytes());
    for cell in cells {
        file.extend_from_slice(&cell.to_le_bytes()[..width]);
    }
    file
}
