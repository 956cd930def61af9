//! Replaces a set of files whole or not at all.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::{self, Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use super::resolve::{resolve, same_file};
use super::temporary::{Temporary, uninterrupted};
use crate::Error;

/// Renaming a set takes milliseconds, so a lock that is held for longer is another program's.
const LOCK_PATIENCE: Duration = Duration::from_secs(10);

/// Files that appear together on [`commit`](Self::commit). Dropping it leaves no trace.
#[derive(Debug, Default)]
pub struct Outputs {
    protected: Vec<Named>,
    replaceable: Vec<PathBuf>,
    creates_folders: bool,
    staged: Vec<(Named, Temporary)>,
    /// After `staged`, so that they are empty when they are dropped. The innermost is first.
    folders: Vec<Temporary>,
}

/// A path as the user spelt it, and resolved.
#[derive(Debug)]
struct Named {
    spelt: PathBuf,
    resolved: PathBuf,
}

impl Named {
    fn new(path: &Path) -> io::Result<Self> {
        Ok(Self { spelt: path.to_owned(), resolved: resolve(path)? })
    }

    fn folder(&self) -> &Path {
        self.resolved.parent().unwrap_or(&self.resolved)
    }
}

fn writing(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::Write { path: path.into(), source }
}

impl Outputs {
    /// An empty set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names an input that no output may be, however its path is spelt.
    pub fn protect(&mut self, input: impl AsRef<Path>) -> &mut Self {
        self.protected.extend(Named::new(input.as_ref()));
        self
    }

    /// Names an input that an output may replace. That output is on the disk before it does.
    pub fn may_replace(&mut self, input: impl AsRef<Path>) -> &mut Self {
        self.replaceable.extend(resolve(input.as_ref()));
        self
    }

    /// Has the outputs' folders created where they are missing.
    pub fn create_folders(&mut self) -> &mut Self {
        self.creates_folders = true;
        self
    }

    /// Finds the clashes that [`add`](Self::add) would find among `paths`, and touches nothing.
    pub fn check(&self, paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<(), Error> {
        let mut earlier = Vec::new();
        for path in paths {
            let named = self.admit(path.as_ref(), &earlier).map_err(writing(path.as_ref()))?;
            earlier.extend(named);
        }
        Ok(())
    }

    /// Has `fill` write what `path` is to hold. A device or pipe is written at once.
    pub fn add(
        &mut self,
        path: impl AsRef<Path>,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Error> {
        self.add_sized(path.as_ref(), 0, fill)
    }

    /// The same for a file that is known to take at least `bytes`.
    pub(crate) fn add_sized(
        &mut self,
        path: &Path,
        bytes: u64,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Error> {
        self.stage(path, bytes, fill).map_err(writing(path))
    }

    /// Renames every file into place, or else leaves every old one as it was. Of two processes
    /// that write the same set, one follows the other.
    pub fn commit(self) -> Result<(), Error> {
        let _locks = if self.staged.len() > 1 { self.lock_folders() } else { Vec::new() };
        // Nothing can fail after the last, so it needs no backup.
        let undoable = &self.staged[..self.staged.len().saturating_sub(1)];
        let backups =
            undoable.iter().map(|(named, _)| back_up(named).map_err(writing(&named.spelt)));
        let backups = backups.collect::<Result<Vec<_>, _>>()?;
        uninterrupted(|| {
            for (done, (named, file)) in self.staged.iter().enumerate() {
                if let Err(error) = fs::rename(file.path(), &named.resolved) {
                    for ((named, _), backup) in self.staged[..done].iter().zip(&backups) {
                        let _ = match backup {
                            Some(backup) => fs::rename(backup.path(), &named.resolved),
                            None => fs::remove_file(&named.resolved),
                        };
                    }
                    return Err(writing(&named.spelt)(error));
                }
            }
            Ok(())
        })
    }

    /// The file that `path` names, or `None` for a device or pipe, which cannot clash.
    fn admit(&self, path: &Path, earlier: &[Named]) -> io::Result<Option<Named>> {
        let refuse = |cause: String| Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        if fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir()) {
            return Ok(None);
        }
        let named = Named::new(path)?;
        let text = path.to_string_lossy();
        if named.resolved.is_dir() || text.trim_end_matches('.').ends_with(path::is_separator) {
            return refuse("it names a folder, not a regular file".into());
        }
        let is_it = |other: &Named| same_file(&other.resolved, &named.resolved);
        if let Some(input) = self.protected.iter().find(|input| is_it(input)) {
            return refuse(format!("it is an input, {:?}", input.spelt));
        }
        for other in self.staged.iter().map(|(named, _)| named).chain(earlier) {
            if is_it(other) {
                return refuse(format!("it is another output too, {:?}", other.spelt));
            }
            let (one, another) = (&named.resolved, &other.resolved);
            if one.starts_with(another) || another.starts_with(one) {
                return refuse(format!(
                    "one of it and {:?} would have to be a folder",
                    other.spelt
                ));
            }
        }
        if !self.creates_folders {
            fs::metadata(named.folder())?;
        }
        Ok(Some(named))
    }

    fn stage(
        &mut self,
        path: &Path,
        bytes: u64,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let fill = |file: &File| {
            let mut out = BufWriter::with_capacity(1 << 16, file);
            fill(&mut out)?;
            out.flush()
        };
        let Some(named) = self.admit(path, &[])? else {
            return fill(&File::options().write(true).open(path)?);
        };
        let missing: Vec<_> = named.folder().ancestors().take_while(|dir| !dir.exists()).collect();
        for folder in missing.into_iter().rev() {
            self.folders.insert(0, Temporary::folder(folder)?);
        }
        let (file, temporary) = Temporary::file(named.folder())?;
        if let Ok(existing) = fs::metadata(&named.resolved) {
            file.set_permissions(existing.permissions())?;
        }
        reserve(&file, bytes);
        fill(&file)?;
        if self.replaceable.iter().any(|input| same_file(input, &named.resolved)) {
            file.sync_all()?;
        }
        self.staged.push((named, temporary));
        Ok(())
    }

    /// Locks in a fixed order, so that two processes cannot wait for each other. Where the system
    /// cannot lock a folder, writing without the lock is better than not writing.
    fn lock_folders(&self) -> Vec<File> {
        let folders: BTreeSet<_> = self.staged.iter().map(|(named, _)| named.folder()).collect();
        let folders: Vec<_> = folders.into_iter().flat_map(File::open).collect();
        let deadline = Instant::now() + LOCK_PATIENCE;
        for folder in &folders {
            while matches!(folder.try_lock(), Err(TryLockError::WouldBlock))
                && Instant::now() < deadline
            {
                thread::sleep(Duration::from_millis(1));
            }
        }
        folders
    }
}

/// A large file is written a third faster once its blocks are allocated. It is only a hint: the
/// writing reports whatever is wrong.
#[cfg(target_os = "linux")]
fn reserve(file: &File, bytes: u64) {
    if bytes >= 8 << 20 {
        let _ = rustix::fs::fallocate(file, rustix::fs::FallocateFlags::KEEP_SIZE, 0, bytes);
    }
}

#[cfg(not(target_os = "linux"))]
fn reserve(_: &File, _: u64) {}

/// A second name for the file that is about to be replaced, if there is one.
fn back_up(named: &Named) -> io::Result<Option<Temporary>> {
    if !named.resolved.exists() {
        return Ok(None);
    }
    let link = |path: &Path| match fs::hard_link(&named.resolved, path) {
        // FAT has no links.
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
            fs::copy(&named.resolved, path).map(drop)
        }
        linked => linked,
    };
    Ok(Some(Temporary::make(named.folder(), link)?.1))
}

/// Writes one file as [`Outputs`] does, so that `path` is never partial and may be an input.
pub fn write_atomically(
    path: impl AsRef<Path>,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Error> {
    let mut outputs = Outputs::new();
    if path.as_ref().exists() {
        outputs.may_replace(&path);
    }
    outputs.add(path, fill)?;
    outputs.commit()
}
