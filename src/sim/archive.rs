//! The `.npz` file that `vela --output-format raw` writes.
//!
//! Some of its members are pickled. None that we need is, and we open no other.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek};
use std::ops::Range;
use std::path::Path;

use zip::ZipArchive;
use zip::result::ZipError;

use crate::files::npy::{Array, Kind};

/// The most bytes in a member or a region: the limit on a model's size.
const MAX_BYTES: u64 = 2 << 30;
/// The most bytes in a member that only describes the ports.
const MAX_LIST_BYTES: u64 = 64 << 20;

/// One compiled graph: what the driver needs, and where the ports are.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Archive {
    /// For the driver, and for [`Stream::decode`](super::Stream::decode).
    pub payload: Vec<u8>,
    /// Region 0.
    pub weights: Vec<u8>,
    /// The bytes of region 1.
    pub scratch_size: u64,
    /// The bytes of region 2.
    pub fast_scratch_size: u64,
    /// In the model's order. Vela leaves out an input that no output depends on.
    pub inputs: Vec<Slot>,
    /// In the model's order.
    pub outputs: Vec<Slot>,
    /// What one run leaves for the next.
    pub variables: Vec<Slot>,
}

/// Where a port lies in the scratch. Vela gives it neither a name nor a type.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Slot {
    /// In bytes. The whole slot is inside the scratch.
    pub offset: u64,
    /// In bytes.
    pub size: u64,
    /// In bytes.
    pub element_size: u64,
    /// The dimensions, with leading ones up to Vela's rank of 4 or 6.
    pub shape: Vec<u64>,
}

impl Slot {
    /// Its bytes in the scratch.
    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset + self.size
    }
}

/// Why a file is not an [`Archive`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ArchiveError {
    /// The operating system refused to open it.
    #[error("cannot open the .npz: {0}")]
    Open(io::Error),
    /// It is no zip archive, or a broken one.
    #[error("the .npz is damaged: {0}")]
    Zip(String),
    /// It lacks this member.
    #[error("the .npz has no {0}, so it is not the output of `vela --output-format raw`")]
    Foreign(String),
    /// A member makes no sense.
    #[error("{name} in the .npz is wrong: {reason}")]
    Member {
        /// The member.
        name: String,
        /// What is wrong with it.
        reason: String,
    },
    /// It is for another driver.
    #[error(
        "the core driver reads only the COP1 format, \
         so leave out Vela's --cop-format and --separate-io-regions"
    )]
    NotCop1,
}

type Result<T> = std::result::Result<T, ArchiveError>;

fn wrong(name: &str, reason: impl ToString) -> ArchiveError {
    ArchiveError::Member { name: name.into(), reason: reason.to_string() }
}

impl Archive {
    /// The bytes of regions 0, 1 and 2, for [`Stream::check`](super::Stream::check).
    pub fn sizes(&self) -> [u64; 3] {
        [self.weights.len() as u64, self.scratch_size, self.fast_scratch_size]
    }

    /// Whether a file starts as an `.npz` does. No model does.
    pub fn is_npz(bytes: &[u8]) -> bool {
        bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"PK\x05\x06")
    }

    /// Reads the file at `path`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(BufReader::new(File::open(path).map_err(ArchiveError::Open)?))
    }

    /// Reads the bytes of a file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::read(Cursor::new(bytes))
    }

    fn read(file: impl Read + Seek) -> Result<Self> {
        let zip = ZipArchive::new(file).map_err(|error| ArchiveError::Zip(error.to_string()))?;
        let mut npz = Npz(zip);
        let payload = npz.bytes("cmd_data")?;
        if payload.starts_with(b"COP2") {
            return Err(ArchiveError::NotCop1);
        }
        let scratch_size = npz.size("scratch")?;
        let fast_scratch_size = npz.size("scratch_fast")?;
        npz.expect_region("weight_region", &[0])?;
        npz.expect_region("scratch_region", &[1])?;
        // Where one memory serves as both, the fast scratch is another name for the scratch.
        let is_separate =
            fast_scratch_size > 0 && npz.expect_region("scratch_fast_region", &[1, 2])? == Some(2);
        let has_variables = npz.has("variable_offset");
        Ok(Self {
            payload,
            weights: npz.bytes("weight_data")?,
            scratch_size,
            fast_scratch_size: if is_separate { fast_scratch_size } else { 0 },
            inputs: npz.slots("input", scratch_size)?,
            outputs: npz.slots("output", scratch_size)?,
            variables: if has_variables { npz.slots("variable", scratch_size)? } else { vec![] },
        })
    }
}

struct Npz<R>(ZipArchive<R>);

impl<R: Read + Seek> Npz<R> {
    fn has(&self, name: &str) -> bool {
        self.0.index_for_name(&format!("{name}.npy")).is_some()
    }

    fn member(&mut self, name: &str, limit: u64) -> Result<Vec<u8>> {
        let member = self.0.by_name(&format!("{name}.npy")).map_err(|error| match error {
            ZipError::FileNotFound => ArchiveError::Foreign(name.into()),
            error => ArchiveError::Zip(error.to_string()),
        })?;
        let size = member.size();
        if size > limit {
            return Err(wrong(name, format_args!("it is past the limit of {} MiB", limit >> 20)));
        }
        let mut file = Vec::new();
        // One byte more, so that the reader comes to the end and checks the checksum.
        let read = member.take(size + 1).read_to_end(&mut file);
        read.map_err(|error| ArchiveError::Zip(format!("{name}: {error}")))?;
        Ok(file)
    }

    /// Vela stores these as one byte string, or as an array of bytes.
    fn bytes(&mut self, name: &str) -> Result<Vec<u8>> {
        let file = self.member(name, MAX_BYTES)?;
        Ok(Array::parse(&file).map_err(|error| wrong(name, error))?.data.to_vec())
    }

    fn numbers(&mut self, name: &str) -> Result<Vec<u64>> {
        let file = self.member(name, MAX_LIST_BYTES)?;
        let array = Array::parse(&file).map_err(|error| wrong(name, error))?;
        // NumPy saves an empty list as floats.
        if !matches!(array.kind, Kind::Signed | Kind::Unsigned) && !array.data.is_empty() {
            return Err(wrong(name, "it does not hold integers"));
        }
        let cells = array.cells().map_err(|error| wrong(name, error))?;
        cells.map(|cell| u64::try_from(cell).map_err(|_| wrong(name, "it is negative"))).collect()
    }

    /// Older releases give only a region's shape.
    fn size(&mut self, region: &str) -> Result<u64> {
        let name = format!("{region}_size");
        let name = if self.has(&name) { name } else { format!("{region}_shape") };
        match self.numbers(&name)?[..] {
            [size @ ..=MAX_BYTES] => Ok(size),
            [size] => Err(wrong(&name, format_args!("{size} bytes are past the limit of 2 GiB"))),
            _ => Err(wrong(&name, "it is not one number")),
        }
    }

    /// The first of a list of regions, all of which have to be among `expected`.
    fn expect_region(&mut self, name: &str, expected: &[u64]) -> Result<Option<u64>> {
        let regions = self.numbers(name)?;
        match regions.iter().find(|region| !expected.contains(region)) {
            Some(region) => Err(wrong(name, format_args!("it is {region}, not {}", expected[0]))),
            None => Ok(regions.first().copied()),
        }
    }

    fn slots(&mut self, role: &str, scratch_size: u64) -> Result<Vec<Slot>> {
        self.expect_region(&format!("{role}_region"), &[1])?;
        let extents = self.numbers(&format!("{role}_shape"))?;
        let element_sizes = self.numbers(&format!("{role}_elem_size"))?;
        let name = format!("{role}_offset");
        let offsets = self.numbers(&name)?;
        let rank = extents.len() / offsets.len().max(1);
        if extents.len() != rank * offsets.len() || element_sizes.len() != offsets.len() {
            return Err(wrong(&name, format_args!("the lists of {role}s differ in length")));
        }
        let slot = |(index, (offset, element_size)): (usize, (u64, u64))| {
            let shape = extents[index * rank..][..rank].to_vec();
            let size = shape.iter().fold(element_size, |size, &extent| size.saturating_mul(extent));
            if offset.saturating_add(size) > scratch_size {
                return Err(wrong(&name, format_args!("{role} {index} lies outside the scratch")));
            }
            if !(1..=8).contains(&element_size) {
                return Err(wrong(&name, format_args!("{role} {index} has no known type")));
            }
            Ok(Slot { offset, size, element_size, shape })
        };
        offsets.into_iter().zip(element_sizes).enumerate().map(slot).collect()
    }
}
