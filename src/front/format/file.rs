//! Mapping a file in.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use memmap2::Mmap;

use super::{FILE_TOO_LARGE, MAX_FILE_BYTES};
use crate::Error;

/// The bytes of a model, which a [`Model`](crate::Model) borrows.
///
/// A file is memory-mapped, so it must not be modified in place while this exists. Replacing it,
/// as [`Model::write`](crate::Model::write) does, is safe.
pub struct Source(Storage);

enum Storage {
    Mapped(Mmap),
    Read(Vec<u8>),
}

impl Source {
    /// Maps the file at `path`, or reads it if it is a pipe.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let open = || {
            let file = File::open(path)?;
            let metadata = file.metadata()?;
            if !metadata.is_file() {
                return Self::read(file);
            }
            if metadata.len() > MAX_FILE_BYTES {
                return Err(io::Error::new(io::ErrorKind::FileTooLarge, FILE_TOO_LARGE));
            }
            // SAFETY: sound while nobody modifies the file, which the type's documentation asks.
            let mapping = unsafe { Mmap::map(&file)? };
            #[cfg(target_os = "linux")]
            split_into_areas(&mapping);
            Ok(Self(Storage::Mapped(mapping)))
        };
        open().map_err(|source| Error::Read { path: path.into(), source })
    }

    /// Reads a stream to its end, or to just past the limit on a model's size.
    pub fn read(reader: impl Read) -> io::Result<Self> {
        let mut bytes = Vec::new();
        reader.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        Ok(Self(Storage::Read(bytes)))
    }

    /// Whether the bytes are a TensorFlow Lite model, which is lowered to TOSA as it is loaded.
    pub fn is_tflite(&self) -> bool {
        super::identify::is_tflite(self.bytes())
    }

    /// The bytes themselves.
    pub fn bytes(&self) -> &[u8] {
        match &self.0 {
            Storage::Mapped(mapping) => mapping,
            Storage::Read(bytes) => bytes,
        }
    }
}

/// Linux caches a file in blocks of up to 2 MiB, and touching one byte makes its whole block
/// resident, unless the block spans two memory areas. Arm's serializer puts tables between the
/// weights, so reading those would pull in most of the file. Any harmless flag starts a new area.
#[cfg(target_os = "linux")]
fn split_into_areas(mapping: &Mmap) {
    const AREA: usize = 512 << 10;
    for start in (AREA / 2..mapping.len().saturating_sub(AREA)).step_by(2 * AREA) {
        let _ = mapping.advise_range(memmap2::Advice::DontDump, start, AREA);
    }
}

impl std::fmt::Debug for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Source({} bytes)", self.bytes().len())
    }
}
