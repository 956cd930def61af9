//! The six NPUs.

pub use crate::isa::{Accelerator, Family, UnknownAccelerator};
