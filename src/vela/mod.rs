//! All that knows Arm's Vela compiler: what it accepts, what it gets wrong, and how to run it.

mod backend;
pub(crate) mod faults;
pub(crate) mod fusion;
pub mod reduce;
pub(crate) mod scaling;
