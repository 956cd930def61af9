//! Why a `.tflite` file is not lowered, and where its lowering is not exact.

use crate::Error;
use crate::format::identify::not_tosa;

pub(super) type Result<T> = std::result::Result<T, Error>;

const DAMAGED: &str = "the file is damaged, so copy or export it again";

/// LiteRT would not run the file either.
pub(super) fn malformed(what: impl Into<String>) -> Error {
    not_tosa(what, DAMAGED)
}

/// `error`, for a model whose inputs have other sizes than its file declares.
pub(super) fn at_these_sizes(error: Error) -> Error {
    match error {
        Error::NotTosa { what, remedy: DAMAGED } => {
            Error::Choice(format!("these input shapes do not fit the model: {what}"))
        }
        other => other,
    }
}

/// The file is sound, but there is no lowering for this.
pub(super) fn unsupported(what: impl std::fmt::Display) -> Error {
    not_tosa(format!("{what} is not supported"), "docs/tflite-operators.md lists what is")
}

/// Returns a [`malformed`] error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($what:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::tflite::refusal::malformed(format!($($what)+)));
        }
    };
}
pub(super) use ensure;

/// `error`, said of the operator at `location`.
pub(super) fn at(location: &str, error: Error) -> Error {
    match error {
        Error::NotTosa { what, remedy } => not_tosa(format!("{location}: {what}"), remedy),
        other => other,
    }
}

/// Each way in which the lowering differs from LiteRT, with the places where it does.
#[derive(Default)]
pub(super) struct Caveats(Vec<(&'static str, Vec<String>)>);

impl Caveats {
    pub(super) fn add(&mut self, difference: &'static str, place: String) {
        match self.0.iter_mut().find(|(known, _)| *known == difference) {
            Some((_, places)) if places.last() == Some(&place) => {}
            Some((_, places)) => places.push(place),
            None => self.0.push((difference, vec![place])),
        }
    }

    pub(super) fn lines(&self) -> Vec<String> {
        let line = |(difference, places): &(&str, Vec<String>)| match places.len() {
            1 => format!("{}: {difference}", places[0]),
            count => format!("{} and {} more: {difference}", places[0], count - 1),
        };
        self.0.iter().map(line).collect()
    }
}
