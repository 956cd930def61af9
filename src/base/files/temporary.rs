//! Temporary files and folders, listed so that they can be removed when a signal ends the process.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, io, mem};

use crate::Error;

const PREFIX: &str = ".tosa-u55-";

/// In the order of their creation.
static PENDING: Mutex<Vec<(PathBuf, Kind)>> = Mutex::new(Vec::new());

#[derive(Clone, Copy)]
enum Kind {
    File,
    /// A folder with all that is in it.
    Tree,
    /// A folder that was made for outputs. It stays if any arrived.
    Folder,
}

impl Kind {
    fn remove(self, path: &Path) {
        let _ = match self {
            Self::File => fs::remove_file(path),
            Self::Tree => fs::remove_dir_all(path),
            Self::Folder => fs::remove_dir(path),
        };
    }
}

fn pending() -> MutexGuard<'static, Vec<(PathBuf, Kind)>> {
    PENDING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes every temporary file and folder, for a process that is about to exit on a signal.
///
/// A set of outputs that is being renamed is finished first. Afterwards, any thread that makes or
/// drops a temporary waits for ever. Call this from an ordinary thread, not from a signal handler.
pub fn remove_temporaries() {
    let pending = pending();
    pending.iter().rev().for_each(|(path, kind)| kind.remove(path));
    mem::forget(pending);
}

/// Holds [`remove_temporaries`] back until `work` is done. It must make and drop no temporary.
pub(super) fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    let _pending = pending();
    work()
}

/// A path that is removed when this is dropped.
#[derive(Debug)]
pub(super) struct Temporary(PathBuf);

impl Temporary {
    fn register<T>(
        kind: Kind,
        create: impl FnOnce() -> io::Result<(T, PathBuf)>,
    ) -> io::Result<(T, Self)> {
        let mut pending = pending();
        let (made, path) = create()?;
        pending.push((path.clone(), kind));
        Ok((made, Self(path)))
    }

    /// Has `create` make a file under a fresh name in `folder`.
    pub fn make<T>(
        folder: &Path,
        create: impl FnMut(&Path) -> io::Result<T>,
    ) -> io::Result<(T, Self)> {
        Self::register(Kind::File, || {
            Ok(tempfile::Builder::new().prefix(PREFIX).make_in(folder, create)?.keep()?)
        })
    }

    /// An empty file, with the permissions of an ordinary new one.
    pub fn file(folder: &Path) -> io::Result<(File, Self)> {
        Self::make(folder, |path| File::create_new(path))
    }

    /// Creates `path`, which is removed again only if it stays empty.
    pub fn folder(path: &Path) -> io::Result<Self> {
        let create = || fs::create_dir_all(path).map(|()| ((), path.to_owned()));
        Ok(Self::register(Kind::Folder, create)?.1)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let mut pending = pending();
        if let Some(index) = pending.iter().rposition(|(path, _)| *path == self.0) {
            let (path, kind) = pending.remove(index);
            kind.remove(&path);
        }
    }
}

/// A folder to work in, which goes with its contents when this is dropped, or on
/// [`remove_temporaries`].
#[derive(Debug)]
pub struct TemporaryFolder(Temporary);

impl TemporaryFolder {
    /// Creates one in the system's place for them.
    pub fn new() -> Result<Self, Error> {
        let create = || Ok(((), tempfile::Builder::new().prefix("tosa-u55-").tempdir()?.keep()));
        match Temporary::register(Kind::Tree, create) {
            Ok(((), folder)) => Ok(Self(folder)),
            Err(source) => Err(Error::Write { path: env::temp_dir(), source }),
        }
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        self.0.path()
    }
}
