//! The spec module.
