//! Whether the file describes a graph at all.

rules! {}
