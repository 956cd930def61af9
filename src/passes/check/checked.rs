//! A model that is known to have a meaning.

use std::ops::Deref;

use super::{Options, check};
use crate::diag::Report;
use crate::ir::Model;

/// A model with static shapes in which every operator has the operands, attributes, types and
/// shapes that TOSA asks for, apart from what a rewrite mends. Typed views of its operators exist,
/// and can be trusted.
#[derive(Clone, Debug)]
pub(crate) struct Checked<'a>(Model<'a>);

impl<'a> Checked<'a> {
    /// Also gives the findings, or the model back if it is not sound.
    /// A target may allow more than the specification.
    pub(crate) fn new(
        model: Model<'a>,
        options: &Options,
    ) -> Result<(Self, Report), Box<Model<'a>>> {
        let report = check(&model, options);
        if report.is_sound() { Ok((Self(model), report)) } else { Err(Box::new(model)) }
    }

    /// Applies a pass that keeps a model sound.
    pub(crate) fn try_map<T, E>(
        self,
        pass: impl FnOnce(Model<'a>) -> Result<(Model<'a>, T), E>,
    ) -> Result<(Self, T), E> {
        pass(self.0).map(|(model, more)| (Self(model), more))
    }
}

impl<'a> Deref for Checked<'a> {
    type Target = Model<'a>;

    fn deref(&self) -> &Model<'a> {
        &self.0
    }
}
