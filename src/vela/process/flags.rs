//! The flags that the user passes on to Vela.

use std::ffi::OsString;
use std::path::{self, Path, PathBuf};

use super::settings::Error;

/// The driver cleans and invalidates each region in the Cortex-M55's cache, whose lines are this
/// long. The NPU itself needs 16 bytes.
const CACHE_LINE: u64 = 32;

/// Ours would come last and win, and the user's would be lost in silence.
const RESERVED: [(&str, &str); 4] = [
    ("--accelerator-config", "choose the accelerator among our own options"),
    ("--output-dir", "choose the folder among our own options"),
    ("--output-format", "the stream is read from its raw format"),
    ("--separate-io-regions", "the ports lie in the scratch memory"),
];

#[derive(Debug, Default)]
pub(crate) struct Flags {
    /// As Vela is to get them.
    pub words: Vec<OsString>,
    /// The user's own configuration files. `Arm/vela.ini` is otherwise a part of Vela.
    pub config_files: Vec<PathBuf>,
    /// Of every region of memory.
    pub alignment: u64,
    /// Whether Vela is asked for a listing.
    pub asks_for_details: bool,
}

impl Flags {
    pub(crate) fn of(given: &[OsString]) -> Result<Self, Error> {
        let mut flags = Self { alignment: CACHE_LINE, ..Self::default() };
        let mut words = given.iter().flat_map(split).peekable();
        while let Some(word) = words.next() {
            let name = word.to_string_lossy().into_owned();
            // Vela takes any prefix that is unambiguous, and refuses the others itself.
            let is = |full: &str| name.len() > "--a".len() && full.starts_with(&name);
            if let Some((_, instead)) = RESERVED.iter().find(|(reserved, _)| is(reserved)) {
                return Err(Error::Usage(format!("{name} cannot be passed on to Vela: {instead}")));
            }
            let value = words.peek_mut();
            let text = value.as_ref().and_then(|value| value.to_str()).unwrap_or_default();
            if is("--cop-format") && text != "COP1" {
                return Err(Error::Usage(format!(
                    "{name} {text}: the core driver reads only COP1"
                )));
            } else if is("--cpu-tensor-alignment") {
                flags.alignment = flags.alignment.max(text.parse().unwrap_or(0));
            } else if is("--config")
                && let Some(file) = value.filter(|file| Path::new(file).is_file())
            {
                // Vela would look for a relative path of two parts in its own package.
                let absolute = path::absolute(&file).map_err(Error::writing(&*file))?;
                *file = absolute.clone().into();
                flags.config_files.push(absolute);
            }
            flags.asks_for_details |= name.starts_with("--verbose") || name.starts_with("--show");
            flags.words.push(word);
        }
        Ok(flags)
    }
}

/// `--flag=value` as two words.
fn split(word: &OsString) -> Vec<OsString> {
    match word.to_str().filter(|text| text.starts_with("--")).and_then(|text| text.split_once('='))
    {
        Some((flag, value)) => vec![flag.into(), value.into()],
        None => vec![word.clone()],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flags(line: &str) -> Result<Flags, Error> {
        Flags::of(&line.split(' ').map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn a_relative_configuration_is_the_users_file_if_there_is_one() {
        let own = flags("--conf=src/lib.rs --config Arm/vela.ini").unwrap();
        assert_eq!(own.config_files, [path::absolute("src/lib.rs").unwrap()]);
        assert_eq!(
            [&own.words[1], &own.words[3]],
            [own.config_files[0].as_os_str(), "Arm/vela.ini".as_ref()]
        );
    }

    #[test]
    fn abbreviations_count() {
        assert_eq!(flags("--cpu-tensor 128").unwrap().alignment, 128);
        assert_eq!(flags("--cpu-tensor-alignment=16").unwrap().alignment, 32);
        assert!(flags("--accel ethos-u55-32").is_err());
    }
}
