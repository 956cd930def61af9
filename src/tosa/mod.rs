//! TOSA itself: the graph, its specification, and the ways to build, change and reason about it.

pub mod diag;
pub mod edit;
pub(crate) mod fold;
pub mod generate;
pub(crate) mod ir;
pub(crate) mod ranges;
pub(crate) mod spec;
