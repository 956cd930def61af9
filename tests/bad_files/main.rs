//! Bad input and bad luck get a clear error: no panic, no hang and no partial output.
//!
//! tools/fuzz shares `exercise` and `hostile`.

#[cfg(all(target_os = "linux", feature = "cli"))]
mod disk;
mod exercise;
mod hostile;
#[cfg(all(target_os = "linux", feature = "cli"))]
mod limits;
mod mutation;
#[cfg(all(target_os = "linux", feature = "cli"))]
mod sandbox;
