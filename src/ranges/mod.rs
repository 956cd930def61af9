//! The ranges module.
