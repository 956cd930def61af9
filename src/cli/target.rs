//! `--target` and `--accelerator`, which imply each other, and sizes of memory.

use std::ffi::OsStr;

use clap::builder::{PossibleValue, TypedValueParser};
use clap::{Arg, Command};
use tosa_u55::target::{Accelerator, Family, Npu, Target};

use super::Failure;

#[derive(clap::Args)]
pub(super) struct TargetArgs {
    /// What the model has to be legal for [default: u55, or the accelerator's family]
    #[arg(long, value_enum, ignore_case = true)]
    target: Option<Kind>,

    /// The NPU [default: ethos-u55-128, or ethos-u65-256 with --target u65]
    #[arg(long, value_name = "NPU", ignore_case = true, value_parser = Accelerators)]
    accelerator: Option<Accelerator>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    /// Vela and the Ethos-U55
    U55,
    /// Vela and the Ethos-U65
    U65,
    /// The TOSA 1.0 specification alone
    Tosa,
}

/// Lists the names for help and completion, and leaves the message for any other to the library.
#[derive(Clone)]
pub(super) struct Accelerators;

impl TypedValueParser for Accelerators {
    type Value = Accelerator;

    fn parse_ref(
        &self,
        command: &Command,
        arg: Option<&Arg>,
        value: &OsStr,
    ) -> Result<Accelerator, clap::Error> {
        (|name: &str| name.parse::<Accelerator>()).parse_ref(command, arg, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(Accelerator::ALL.into_iter().map(|npu| PossibleValue::new(npu.to_string()))))
    }
}

impl TargetArgs {
    pub(super) fn is_given(&self) -> bool {
        self.target.is_some() || self.accelerator.is_some()
    }

    pub(super) fn target(&self) -> Result<Target, Failure> {
        let named = self.target.map(|kind| match kind {
            Kind::U55 => Target::U55,
            Kind::U65 => Target::U65,
            Kind::Tosa => Target::Tosa,
        });
        let Some(accelerator) = self.accelerator else { return Ok(named.unwrap_or_default()) };
        let family =
            |target: Target| -> Option<Family> { Some(target.npu()?.accelerator.family()) };
        match named {
            Some(named) if family(named) != Some(accelerator.family()) => Err(format!(
                "`--target {named}` conflicts with `--accelerator {accelerator}`; give one of them"
            )
            .into()),
            _ => Ok(Target::Npu(Npu::new(accelerator))),
        }
    }
}

/// A number of bytes. As in a linker script, K is 1024 however it is spelled.
pub(super) fn size(text: &str) -> Result<u64, &'static str> {
    let size = match text.to_ascii_lowercase().strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => parse_size::Config::new().with_binary().parse_size(text).ok(),
    };
    size.ok_or("expected a number of bytes, such as 262144, 0x40000, 256K or 1.5MiB")
}
