//! What `inspect` and `profile` show.

pub mod picture;
pub mod profile;
pub mod summary;
