//! Operators as code for the CPU.
//!
//! `operators` describes each operator once, as a *routine*: loops and expressions in which its
//! shapes and attributes are numbers. That one description is printed as C or Rust (`print`),
//! played for the verifier (`evaluate`) and priced (`cost`). `helium` derives the vector form of its loops, which the C has too.
//! A GATHER of four rows becomes:
//!
//! ```c
//! for (int32_t w = 0; w < 4; w++) {
//!     const int32_t row = indices[w];
//!     if (row < 0 || row >= 100) {
//!         return false;
//!     }
//!     memcpy(&output[w * 16], &values[row * 16], 16);
//! }
//! ```

mod builder;
mod cost;
mod evaluate;
mod expr;
mod helium;
mod helpers;
mod kernel;
mod opaque;
mod operators;
mod print;
mod routine;
mod storage;
mod table;
mod tensor;
#[cfg(test)]
mod tests;
mod word;

pub(crate) use cost::{PASS_CYCLES, copy_cycles, npu_call_cycles};
pub(crate) use kernel::Kernel;
pub(crate) use opaque::{Opaque, stand_in};
pub(crate) use operators::can_precede;
pub(crate) use print::{Library, c_for_header};
pub(crate) use routine::Failure;
pub(crate) use storage::{Place, element_size, stored, stored_size};
