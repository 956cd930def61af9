//! A simulator of the NPU.
