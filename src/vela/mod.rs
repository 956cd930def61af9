//! All that knows Arm's Vela compiler: what it accepts, what it gets wrong, and how to run it.

pub(crate) mod faults;
pub mod reduce;
pub mod target;
