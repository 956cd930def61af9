//! What the TOSA 1.0 specification says about each operator, as data and small functions.

mod casts;

pub(crate) use casts::{cast_is_legal, cast_route};
