//! What a check found, as plain data.

mod finding;
mod origin;
mod refusal;
mod report;

pub(crate) use finding::is_about_intent;
pub use finding::{Finding, Fix, Occurrence, Severity};
pub use origin::Origin;
pub use refusal::{Refusal, Resource};
pub use report::Report;

/// A rule's code, and the operator that breaks it if there is one.
pub(crate) type Place = (&'static str, Option<crate::ir::Site>);

/// Keeps `text` text between the tags of an SVG.
pub(crate) fn xml_text(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Makes text from a model safe for one line of a terminal: escaped, and at most `limit` long.
pub(crate) fn printable(text: &str, limit: usize) -> String {
    let mut shown = String::new();
    let mut chars = text.chars();
    for c in chars.by_ref().take(limit) {
        match c {
            '"' | '\'' | '\\' => shown.push(c),
            _ => shown.extend(c.escape_debug()),
        }
    }
    if chars.next().is_some() {
        shown.push('…');
    }
    shown
}

/// `1 error`, `2 errors`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
