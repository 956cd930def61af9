//! The integer_io module.
