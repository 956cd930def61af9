//! A model as one position-independent image, and the C that loads it.
//!
//! An image is a header of little-endian words, tables of words, and then the commands and the
//! weights. The `enum`s of `loader.c.in` name the words. The steps are a list that the loader
//! interprets, so an update may change anything but the CPU's kernels, which are in the loader.

mod encode;
mod identity;
mod loader;

pub(super) use encode::image;
pub(super) use loader::{header, loader};
