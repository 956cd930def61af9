//! The one place through which files are written.
