//! Reads Vela's `.ini` files, and remembers where each setting came from.
//!
//! Letter case never matters. As in Vela, a later file adds to the sections of an earlier one, and
//! sections and keys that we do not need are passed over.

use std::collections::BTreeMap;
use std::rc::Rc;

use ini::{Ini, ParseOption};

use super::error::BoardError;

/// The sections of some files, by their names in lower case.
#[derive(Default)]
pub(super) struct Config(BTreeMap<String, Section>);

#[derive(Clone, Default)]
pub(super) struct Section {
    /// As it was written.
    pub name: String,
    settings: BTreeMap<String, Setting>,
}

#[derive(Clone)]
pub(super) struct Setting {
    key: String,
    value: String,
    file: Rc<str>,
    line: usize,
}

impl Config {
    pub fn read(&mut self, file: &str, text: &str) -> Result<(), BoardError> {
        let (file, mut current) = (Rc::<str>::from(file), None);
        // As for Python, a carriage return alone ends a line too.
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        // The parser keeps no positions, so it gets one line at a time.
        for (line, text) in (1..).zip(text.split(['\n', '\r'])) {
            let mistake = |what: String| BoardError::Mistake { file: file.to_string(), line, what };
            let text = text.split([';', '#']).next().unwrap_or_default().trim();
            let options = ParseOption { enabled_escape: false, ..ParseOption::default() };
            let parsed = Ini::load_from_str_opt(text, options).unwrap_or_default();
            match (parsed.sections().flatten().next(), parsed.iter().flat_map(|it| it.1).next()) {
                _ if text.is_empty() => {}
                (Some(name), None) => {
                    self.0.entry(name.to_lowercase()).or_default().name = name.into();
                    current = Some(name.to_lowercase());
                }
                (None, Some((key, value))) => {
                    let Some(section) = current.as_ref().and_then(|name| self.0.get_mut(name))
                    else {
                        return Err(mistake(format!("{key:?} is set before any [section]")));
                    };
                    let setting =
                        Setting { key: key.into(), value: value.into(), file: file.clone(), line };
                    let old = section.settings.insert(key.to_lowercase(), setting);
                    if let Some(old) = old.filter(|old| Rc::ptr_eq(&old.file, &file)) {
                        return Err(mistake(format!(
                            "{key:?} was already set on line {}",
                            old.line
                        )));
                    }
                }
                _ => return Err(mistake(format!("{text:?} is neither [section] nor key=value"))),
            }
        }
        let what = "the file has no [section]".into();
        current.map(drop).ok_or(BoardError::Mistake { file: file.to_string(), line: 1, what })
    }

    /// What follows `prefix` in the name of each section that starts with it.
    pub fn names(&self, prefix: &str) -> Vec<String> {
        let rest = |section: &Section| {
            let (start, rest) = section.name.split_at_checked(prefix.len())?;
            start.eq_ignore_ascii_case(prefix).then(|| rest.to_owned())
        };
        self.0.values().filter_map(rest).collect()
    }

    /// A section with all that it inherits. One that these files lack is taken from `others`.
    pub fn section(&self, name: &str, others: &Self) -> Result<Option<Section>, BoardError> {
        let Some(own) = self.0.get(&name.to_lowercase()) else {
            return if others.0.is_empty() {
                Ok(None)
            } else {
                others.section(name, &Self::default())
            };
        };
        let (mut whole, mut child) = (own.clone(), own);
        for generation in 0.. {
            let Some(inherit) = child.get("inherit") else { break };
            if generation == self.0.len() {
                return Err(inherit.mistake("leads round in a circle"));
            }
            let Some(parent) = self.0.get(&inherit.value.to_lowercase()) else {
                let parent = others.section(&inherit.value, &Self::default())?;
                whole.inherit(&parent.ok_or_else(|| inherit.mistake("names no section"))?);
                break;
            };
            whole.inherit(parent);
            child = parent;
        }
        Ok(Some(whole))
    }
}

impl Section {
    pub fn get(&self, key: &str) -> Option<&Setting> {
        self.settings.get(&key.to_lowercase())
    }

    /// The value of `key` if it is set, as `parse` reads it. `expected` says what that takes.
    pub fn value<T>(
        &self,
        key: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, BoardError> {
        let read = |it: &Setting| {
            parse(&it.value).ok_or_else(|| it.mistake(&format!("is not {expected}")))
        };
        self.get(key).map(read).transpose()
    }

    fn inherit(&mut self, parent: &Self) {
        for (key, setting) in &parent.settings {
            self.settings.entry(key.clone()).or_insert_with(|| setting.clone());
        }
    }
}

impl Setting {
    fn mistake(&self, what: &str) -> BoardError {
        let what = format!("{}={:?} {what}", self.key.escape_debug(), self.value);
        BoardError::Mistake { file: self.file.to_string(), line: self.line, what }
    }
}
