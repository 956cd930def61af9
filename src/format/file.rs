//! Mapping a file in, and writing one out atomically.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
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

/// Has `fill` write a temporary file beside `path`, then renames it into place, so that `path`
/// is never partial and may be the mapped input. A link is followed; a device or pipe is written.
pub fn write_atomically(
    path: impl AsRef<Path>,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Error> {
    let path = path.as_ref();
    let fill = |file: &File| {
        let mut out = BufWriter::with_capacity(1 << 16, file);
        fill(&mut out)?;
        out.flush()
    };
    let write = || {
        let existing = fs::metadata(path).ok();
        let destination = match &existing {
            Some(it) if !it.is_file() => return fill(&File::options().write(true).open(path)?),
            Some(_) => &fs::canonicalize(path)?,
            None => path,
        };
        let folder = destination.parent().unwrap_or(Path::new("."));
        let temporary = tempfile::Builder::new()
            .prefix(".tosa-u55-")
            .make_in(folder, |path| File::create_new(path))?;
        fill(temporary.as_file())?;
        if let Some(existing) = existing {
            temporary.as_file().set_permissions(existing.permissions())?;
        }
        temporary.persist(destination).map(drop).map_err(|failure| failure.error)
    };
    write().map_err(|source| Error::Write { path: path.into(), source })
}
