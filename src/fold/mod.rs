//! The fold module.
