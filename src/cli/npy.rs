//! The npy module.
