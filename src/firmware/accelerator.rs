use std::fmt;
use std::str::FromStr;

use super::Error;

/// An NPU and its number of multiply-accumulate units, such as `ethos-u55-128`.
///
/// The driver refuses a command stream that was compiled for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Accelerator(&'static str);

impl Accelerator {
    /// Every name that [`str::parse`] accepts. They are Vela's.
    pub const NAMES: &[&str] = &[
        "ethos-u55-32",
        "ethos-u55-64",
        "ethos-u55-128",
        "ethos-u55-256",
        "ethos-u65-256",
        "ethos-u65-512",
    ];

    pub(super) fn name(self) -> &'static str {
        self.0
    }
}

impl Default for Accelerator {
    fn default() -> Self {
        Self("ethos-u55-128")
    }
}

impl FromStr for Accelerator {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let known = Self::NAMES.iter().find(|name| name.eq_ignore_ascii_case(text));
        known.copied().map(Self).ok_or_else(|| {
            let names = Self::NAMES.join(", ");
            Error::Usage(format!("the accelerator {text:?} is none of {names}"))
        })
    }
}

impl fmt::Display for Accelerator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}
