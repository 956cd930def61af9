//! Builds graphs and changes them.
//!
//! An [`Editor`] starts empty or from a model. [`Build`] gives it a method for each operator, and
//! infers the shapes. Nothing is checked on the way: [`check`](fn@crate::check) the result.
//!
//! ```
//! use tosa_u55::edit::{Build, Editor};
//! use tosa_u55::{DType, check};
//!
//! let mut graph = Editor::new();
//! let x = graph.input("x", DType::I8, &[1, 8]);
//! let wide = graph.cast(x, DType::I32);
//! let sum = graph.reduce_sum(wide, 1);
//! graph.output("sum", sum);
//!
//! // Clamp the input on its way to the cast.
//! let cast = graph.producer(wide).unwrap();
//! graph.insert_on_edge(cast, 0, |graph, x| graph.clamp(x, 0, 127));
//!
//! let model = graph.finish();
//! assert!(check(&model, &check::Options::default()).passed());
//! ```

mod add;
mod build;
mod change;
mod editor;
mod extract;
mod finish;
mod liveness;
mod pieces;
mod sink;
mod slicing;
mod state;
#[cfg(test)]
mod tests;

pub use build::{Build, Convolution, Pool, Rescale};
pub use editor::{Editor, Mark};
pub(crate) use extract::{Extract, extract};
pub(crate) use finish::tidy;
pub(crate) use sink::{Sink, inferred};

pub use crate::ir::{OpId, OpKind, ResizeMode, RoundingMode, ValueId};
