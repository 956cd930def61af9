//! The six NPUs.

use std::fmt;
use std::str::FromStr;

/// A line of NPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Family {
    /// The Ethos-U55.
    U55,
    /// The Ethos-U65.
    U65,
}

/// An NPU and its number of multiply-accumulate units, such as `ethos-u55-128`.
///
/// The driver refuses a command stream that was compiled for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Accelerator {
    family: Family,
    macs: u32,
}

pub(super) const NO_U85: &str = "the Ethos-U85 is not supported: \
    `tosa-u55 rewrite --target tosa` prepares a file that Vela can compile for it";

/// A name that is none of [`Accelerator::ALL`].
#[derive(Clone, Debug, thiserror::Error)]
pub struct UnknownAccelerator(String);

impl fmt::Display for UnknownAccelerator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.to_lowercase().contains("u85") {
            return f.write_str(NO_U85);
        }
        let names = Accelerator::ALL.map(|known| known.to_string()).join(", ");
        write!(f, "the accelerator {:?} is none of {names}", self.0)
    }
}

impl Accelerator {
    /// Every NPU. Each displays as, and parses from, Vela's name for it.
    pub const ALL: [Self; 6] = [
        Self { family: Family::U55, macs: 32 },
        Self { family: Family::U55, macs: 64 },
        Self::usual(Family::U55),
        Self { family: Family::U55, macs: 256 },
        Self::usual(Family::U65),
        Self { family: Family::U65, macs: 512 },
    ];

    /// The size that a family's name alone stands for.
    pub const fn usual(family: Family) -> Self {
        match family {
            Family::U55 => Self { family, macs: 128 },
            Family::U65 => Self { family, macs: 256 },
        }
    }

    /// Its line.
    pub const fn family(self) -> Family {
        self.family
    }

    /// The multiply-accumulate operations that it does in a cycle.
    pub const fn macs(self) -> u32 {
        self.macs
    }
}

impl Default for Accelerator {
    fn default() -> Self {
        Self::usual(Family::U55)
    }
}

impl FromStr for Accelerator {
    type Err = UnknownAccelerator;

    fn from_str(text: &str) -> Result<Self, UnknownAccelerator> {
        let known =
            Self::ALL.into_iter().find(|known| known.to_string().eq_ignore_ascii_case(text));
        known.ok_or_else(|| UnknownAccelerator(text.into()))
    }
}

impl fmt::Display for Accelerator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ethos-{}-{}", self.family, self.macs)
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::U55 => "u55",
            Self::U65 => "u65",
        })
    }
}
