//! The diag module.
