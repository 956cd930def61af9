//! The text form: one operator a line, with nothing lost. docs/formats.md gives the grammar.

mod cursor;
mod fields;
mod line;
mod literal;
mod parse;
mod print;
mod scope;
#[cfg(test)]
mod tests;

pub(crate) use line::{Name, op_line, type_of};
pub(crate) use parse::parse;
pub(crate) use print::Listing;

/// The version of the grammar, which the first line of a file states.
const FORM_VERSION: u32 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    /// Parses back to the same model.
    Lossless,
    /// For people: operands show their types, long constants are cut short, locations left out.
    Brief,
}
