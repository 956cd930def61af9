//! From TOSA to TOSA: what is illegal, the repairs, and exact changes that make a graph cheaper.

pub mod check;
pub mod integer_io;
pub(crate) mod optimize;
pub mod rewrite;
pub mod target;
pub(crate) mod variables;
pub(crate) mod wrapping;
