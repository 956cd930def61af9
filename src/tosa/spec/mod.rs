//! What the TOSA 1.0 specification says about each operator, as data and small functions.

mod casts;
mod features;
pub(crate) mod level;
mod needs;
mod operators;
mod pin;
mod ports;
mod shape;
mod signature;
pub(crate) mod typed;

pub(crate) use casts::{cast_is_legal, cast_route};
pub(crate) use features::Features;
pub(crate) use operators::signature;
pub(crate) use pin::pin_inputs;
pub use pin::{ShapeError, Shapes};
pub use ports::Meaning;
pub(crate) use shape::{Extents, Shown, Window, axis, result_dims};
pub(crate) use signature::{Operand, Role, Row, Signature};
