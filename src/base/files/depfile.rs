//! Spells dependencies so that Make and Ninja read the same paths.

use std::io;
use std::path::{MAIN_SEPARATOR, Path, PathBuf};

/// Ninja ends a path at most of these and has no escape for them. Make expands the others.
const UNSPELLABLE: &str = ";|&<>\"'`^*?[\\";

/// The text of a depfile, or the reason why a path cannot be in one.
pub(crate) fn depfile(targets: &[PathBuf], dependencies: &[PathBuf]) -> io::Result<String> {
    let spell = |paths: &[PathBuf], forbidden| {
        paths.iter().map(|path| spell(path, forbidden)).collect::<io::Result<Vec<_>>>()
    };
    let targets = spell(targets, "=%")?;
    let mut dependencies = spell(dependencies, "")?;

    // Make reads a `=` in the first word of a list as an assignment, and Ninja knows no escape
    // for it. So a path without one goes first.
    dependencies.sort_by_key(|path| path.contains('='));
    let leader = dependencies.first().map_or("", String::as_str);
    if leader.contains('=') {
        return Err(unspellable(Path::new(leader), '='));
    }
    let mut text = format!("{}: {}\n", targets.join(" "), dependencies.join(" "));
    // Without these rules, Make would stop for good once a dependency is moved or removed.
    // With a `%` one would be a pattern, and with a `=` an assignment.
    for path in dependencies.iter().filter(|path| !path.contains(['=', '%'])) {
        text += &format!("{path}:\n");
    }
    Ok(text)
}

fn spell(path: &Path, forbidden: &str) -> io::Result<String> {
    let text = path.to_str().ok_or_else(|| unspellable(path, char::REPLACEMENT_CHARACTER))?;
    let text = text.replace(MAIN_SEPARATOR, "/");
    let is_bad = |c: &char| c.is_control() || UNSPELLABLE.contains(*c) || forbidden.contains(*c);
    // To Make, `~a` is a home folder and `a(b)` a member of an archive.
    let first = text.trim_start_matches("./").chars().next().filter(|&c| c == '~');
    let last = text.chars().last().filter(|&c| ") :".contains(c));
    let colon_ends_word = text.contains(": ").then_some(':');
    match text.chars().find(is_bad).or(first).or(last).or(colon_ends_word) {
        Some(character) => Err(unspellable(path, character)),
        None => {
            Ok(text.replace(' ', "\\ ").replace('#', "\\#").replace(':', "\\:").replace('$', "$$"))
        }
    }
}

fn unspellable(path: &Path, character: char) -> io::Error {
    let cause = format!("Make or Ninja would misread the {character:?} in the path {path:?}");
    io::Error::new(io::ErrorKind::InvalidInput, cause)
}
