//! Checks and repairs TOSA models so that Arm's Vela compiles them for the Ethos-U55.

mod error;
mod ir;

pub mod diag;
mod format;
mod text;

mod storage;

mod fold;
mod ranges;
mod spec;
mod target;

pub mod check;
pub mod interp;

pub mod integer_io;
mod optimize;
pub mod rewrite;
pub mod verify;

pub mod firmware;
pub mod picture;
pub mod summary;

pub use error::Error;
pub use format::file::{Source, write_atomically};
pub use ir::{DType, Model};
pub use rewrite::{check, rewrite};
pub use spec::{ShapeError, Shapes};
