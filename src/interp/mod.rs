//! The interp module.
