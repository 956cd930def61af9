//! Estimates how many cycles a stream takes on a [`Board`](crate::isa::Board).
//!
//! Each operation has a price: how long it takes alone, and how long it keeps each memory busy.
//! A [`Timeline`] then plays three queues at once, of commands, kernel operations and copies, and
//! they share each memory's bandwidth. The rates are read from Vela's source, not from hardware.

mod price;
#[cfg(test)]
mod tests;
mod timeline;

pub use price::Cause;
pub(crate) use price::Price;
pub use timeline::{Span, Timeline, Timing};
