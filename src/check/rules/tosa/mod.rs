//! The TOSA 1.0 specification.

rules! {}

pub(super) const REPAIRABLE: &[&str] = &[];
