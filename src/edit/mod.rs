//! Builds and edits graphs.
