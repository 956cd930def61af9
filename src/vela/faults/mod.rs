//! The registry of Vela's faults: valid graphs of operators that the NPU has, on which Vela crashes
//! or gives a wrong command stream.
//!
//! Each [`Fault`] is one file under `known/`, with its prose, example, cause and detector. A
//! detector looks at an operator and its neighbours, and its [`Hit`] carries the cure. `check`
//! reports the hits, [`cure()`] removes them, and the optimizer makes no new ones.

mod cure;
mod detect;
mod fault;
mod known;
mod pieces;
mod rules;
#[cfg(test)]
mod tests;
mod variables;
mod workaround;

pub(crate) use cure::cure;
pub(crate) use detect::{detect, detect_in, lowering};
pub(crate) use fault::{Cure, Fault, Hit};
pub(crate) use known::ALL;

/// The fault with this code or name, in any letter case.
pub(crate) fn find(code_or_name: &str) -> Option<&'static Fault> {
    ALL.iter().copied().find(|fault| fault.is_called(code_or_name))
}

/// Whether the findings with this code arise only when Vela itself keeps a variable.
#[cfg(test)]
pub(crate) fn is_about_variables(code: &str) -> bool {
    find(code).is_some_and(|fault| fault.scope == fault::Scope::Variables)
}
