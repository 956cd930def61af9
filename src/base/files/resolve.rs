//! Finds which file a path names, whether or not it exists yet.

use std::path::{self, Component, Path, PathBuf};
use std::{fs, io};

/// As on Linux.
const MAX_LINKS: usize = 40;

/// The absolute path without links, `.` or `..`. Unlike `fs::canonicalize`, this goes on through
/// folders that are yet to be created, and follows a link to a file that is.
pub(super) fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    walk(&mut resolved, &path::absolute(path)?, &mut 0)?;
    Ok(resolved)
}

fn walk(resolved: &mut PathBuf, path: &Path, links: &mut usize) -> io::Result<()> {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(resolved.pop()),
            _ => resolved.push(component),
        }
        if let Ok(target) = fs::read_link(&resolved) {
            *links += 1;
            if *links > MAX_LINKS {
                return Err(io::Error::other("its symbolic links form a loop"));
            }
            resolved.pop();
            walk(resolved, &target, links)?;
        }
    }
    Ok(())
}

/// Whether two resolved paths are one file, as they can be through a hard link, a second mount
/// or a file system that ignores case.
pub(super) fn same_file(first: &Path, second: &Path) -> bool {
    if first == second {
        return true;
    }
    match (identity(first), identity(second)) {
        (Some(first), Some(second)) => first == second,
        (None, None) => match (first.parent(), second.parent()) {
            (Some(one), Some(other)) => same_name(first, second) && same_file(one, other),
            _ => false,
        },
        _ => false,
    }
}

/// A file that does not exist cannot be asked, so this goes by the system's usual file system.
fn same_name(first: &Path, second: &Path) -> bool {
    let [first, second] = [first, second].map(|path| path.file_name().unwrap_or_default());
    first == second
        || (cfg!(any(target_os = "macos", windows)) && first.eq_ignore_ascii_case(second))
}

#[cfg(unix)]
fn identity(path: &Path) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    fs::metadata(path).ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

#[cfg(not(unix))]
fn identity(path: &Path) -> Option<PathBuf> {
    fs::canonicalize(path).ok()
}
