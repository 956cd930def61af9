//! The back end: from checked TOSA to command streams.

mod weights;
