//! Operators as code for the CPU.

/// The code for one operator, specialised to its shapes.
#[derive(Clone)]
pub(crate) struct Kernel {}
