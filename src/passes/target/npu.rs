//! The target as one value.

use std::fmt;

use super::{Accelerator, Family};

/// A release of Vela.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VelaVersion(pub u32, pub u32, pub u32);

impl VelaVersion {
    /// The release whose behaviour the rules are measured against.
    pub const TESTED: Self = Self(5, 2, 0);
}

/// An NPU together with the Vela that compiles for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Npu {
    /// The hardware.
    pub accelerator: Accelerator,
    /// The compiler.
    pub vela: VelaVersion,
}

impl Npu {
    /// `accelerator` with the tested Vela.
    pub const fn new(accelerator: Accelerator) -> Self {
        Self { accelerator, vela: VelaVersion::TESTED }
    }
}

/// What a model has to be legal for. The default is [`Target::U55`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Target {
    /// Vela and an Ethos-U.
    Npu(Npu),
    /// The TOSA 1.0 specification alone, with all profiles and extensions, at level 8K.
    Tosa,
}

impl Target {
    /// `ethos-u55-128`.
    pub const U55: Self = Self::Npu(Npu::new(Accelerator::usual(Family::U55)));
    /// `ethos-u65-256`.
    pub const U65: Self = Self::Npu(Npu::new(Accelerator::usual(Family::U65)));

    /// The NPU, unless the target is TOSA itself.
    pub const fn npu(self) -> Option<Npu> {
        match self {
            Self::Npu(npu) => Some(npu),
            Self::Tosa => None,
        }
    }

    /// The name in a sentence: `the Ethos-U55`.
    pub fn title(self) -> &'static str {
        match self.npu().map(|npu| npu.accelerator.family()) {
            Some(Family::U55) => "the Ethos-U55",
            Some(Family::U65) => "the Ethos-U65",
            None => "TOSA 1.0",
        }
    }
}

impl Default for Npu {
    fn default() -> Self {
        Self::new(Accelerator::default())
    }
}

impl Default for Target {
    fn default() -> Self {
        Self::U55
    }
}

/// `u55`, `u65` or `tosa`.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Npu(npu) => npu.accelerator.family().fmt(f),
            Self::Tosa => f.pad("tosa"),
        }
    }
}

impl fmt::Display for VelaVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}
