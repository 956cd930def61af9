//! Prints a [`Program`](crate::program::Program) as C, as Rust, or as an image with its loader.
//!
//! What is the same for every model is in the `.in` files, in which `@NAME@` stands for the
//! user's prefix and `@UPPER@` for its capitals.

mod advice;
mod c;
mod element;
mod image;
mod names;
mod output;
mod rust;
mod source;
mod state;
mod steps;
mod supplied;

pub use output::{Language, Output};
