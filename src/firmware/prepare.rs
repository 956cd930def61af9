//! Brings the user's model into the form that the rest of a build works on.

use super::partition::constants;
use super::partition::state::{self, Variable};
use super::setup::Setup;
use super::{Error, describe};
use crate::check::Checked;
use crate::diag::{Finding, Report};
use crate::integer_io::{self, QuantizedPort};
use crate::ir::{ImportedPort, Model};
use crate::rewrite;
use crate::spec::Shapes;

/// A model as the firmware's caller sees it: with its final ports, and its operators' origins.
pub(super) struct Prepared<'m> {
    pub model: Checked<'m>,
    pub quantized_ports: Vec<QuantizedPort>,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    /// The findings that hold whichever processor runs the operator.
    pub doubts: Report,
}

/// A model as a pure function: see [`state`].
pub(super) struct Pure<'m> {
    pub model: Model<'m>,
    pub variables: Vec<Variable>,
}

impl<'m> Prepared<'m> {
    pub(super) fn of(model: &Model<'m>, setup: &Setup<'_>) -> Result<Self, Error> {
        let options = setup.options;
        let (mut model, mut notes) = (model.clone(), Vec::new());
        model.mark_origins();
        let is_dynamic =
            model.main().is_some_and(|main| main.inputs.iter().any(|&id| main[id].is_dynamic()));
        if options.auto && is_dynamic {
            let mut pinned = model.clone();
            if pinned.pin_shapes(&Shapes::default().batch(1)).is_ok() {
                notes.push("the dynamic batch is 1".into());
                model = pinned;
            }
        }
        let quantized_ports = match options.rewrite.integer_io {
            true => integer_io::cut(&mut model),
            false => Vec::new(),
        };
        for QuantizedPort { name, quantization, .. } in &quantized_ports {
            model.import.ports.retain(|port| port.name != *name);
            let port = ImportedPort {
                name: name.clone(),
                unsigned: false,
                quantization: Some(*quantization),
            };
            model.import.ports.push(port);
        }
        if options.auto || options.rewrite.emulate {
            let narrowed =
                rewrite::narrow_int64(&model, true).map(|(narrowed, _)| narrowed.detached());
            model = narrowed.unwrap_or(model);
        }

        let rewriting = rewrite::Options { is_sound: false, optimize: false, ..setup.rewriting()? };
        let (model, mut doubts) = Checked::new(model, &rewriting.check).map_err(|model| {
            // The rewriter says best what is wrong, and what would help.
            let rejected = rewrite::rewrite(&model, &rewriting).err();
            rejected.map_or_else(|| Error::Unfit("the model is not valid TOSA".into()), Error::from)
        })?;
        doubts.findings.retain(Finding::is_about_intent);
        let (model, mut warnings) =
            model.try_map(|model| describe::apply(model, &options.descriptions))?;
        warnings.extend(model.import.caveats.iter().cloned());
        Ok(Self { model, quantized_ports, notes, warnings, doubts })
    }

    pub(super) fn pure(&self, folds: bool) -> Result<Pure<'m>, Error> {
        Pure::of((*self.model).clone(), folds)
    }
}

impl<'m> Pure<'m> {
    /// With `folds`, what needs no input is computed, which the CPU would otherwise do in every run.
    pub(super) fn of(mut model: Model<'m>, folds: bool) -> Result<Self, Error> {
        let variables =
            state::expose(&mut model).map_err(|cause| Error::Unfit(cause.to_string()))?;
        model.import = Default::default();
        if folds {
            constants::fold(&mut model);
        }
        Ok(Self { model, variables })
    }
}
