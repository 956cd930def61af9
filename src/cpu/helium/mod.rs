//! The Helium form of a loop: several of its turns at once, one in each *lane* of a vector.
//!
//! Nothing is described twice. A value in the loop is *uniform*, and stays the scalar code that it
//! was, or it *varies* with the counter and becomes a vector. Each lane does just what its turn
//! would have, inner loops included, so sums of floats keep their order and their bits.
//!
//! Helium flushes subnormals to zero, and says so in a flag, an *alarm*. A kernel reads the flag at
//! its end, and if it is set, starts again with plain loops. One that may overwrite its operand
//! reads it before each store, and the plain loop takes over from there. That loop also does the
//! turns that are left over.

mod lower;
mod values;
mod vector;

pub(super) use lower::lowered;
pub(super) use vector::{Lane, Loop, Pass, Search, Step, Vector};

/// The bytes up to which a copy or a fill is left to the compiler, which does it in place.
pub(super) const SHORT_COPY: u64 = 16;
