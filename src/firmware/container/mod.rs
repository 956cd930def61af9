//! Builds `NAME_vela.tflite`: the user's file, with `ethos-u` operators for all that the NPU can run.
//!
//! The firmware's resolver is fixed, so what stays on the CPU has to be the user's own operators.
//! [`source`] gives the file as the import saw it, [`cut`] groups its operators into parts, and each
//! part is lowered and compiled alone. The linker then places the tensors of both processors in one
//! arena, and [`print`] writes the file. What is verified is that file, read back.

mod cut;
mod outline;
mod print;
mod source;

use itertools::Itertools;

use self::cut::Piece;
use self::outline::Outline;
use super::link::Linked;
use super::prepare::Prepared;
use super::setup::Setup;
use super::{Compiled, CpuOperator, CpuReason, Error, Options, TfliteFile, Tradeoff, budget};
use crate::binary::Binary;
use crate::diag::counted;
use crate::ir::Model;
use crate::tflite::document::Document;
use crate::verify::{self, Outcome};

/// A model that is shared out and compiled, and waits for the linker.
pub(super) struct Container<'m> {
    /// Its first subgraph is the user's graph, whose operators and tensors the pieces name.
    document: Document<'m>,
    pieces: Vec<Piece>,
    outline: Outline,
    warnings: Vec<String>,
}

/// Refuses the options that this form has no place for.
pub(super) fn admit(model: &Model<'_>, setup: &Setup<'_>) -> Result<(), Error> {
    let Options { descriptions, rewrite, self_test, .. } = setup.options;
    let changes_ports =
        rewrite.integer_io || !descriptions.ports.is_empty() || !descriptions.state.is_empty();
    let reason = if setup.vela.is_some() {
        "is written by our own back end only, so leave out the flags that ask for Vela"
    } else if *self_test {
        "has no place for a self-test"
    } else if changes_ports && model.import.original.is_some() {
        "keeps the ports of its .tflite model as they are, so leave out the flags that change them"
    } else {
        return Ok(());
    };
    Err(Error::Usage(format!("a `_vela.tflite` file {reason}")))
}

impl<'m> Container<'m> {
    pub(super) fn of(prepared: &'m Prepared<'_>, setup: &Setup<'_>) -> Result<Self, Error> {
        let (model, mut warnings) = (&*prepared.model, Vec::new());
        let Some(original) = &model.import.original else {
            let (document, piece) = source::of_tosa(prepared)?;
            let pieces = vec![piece];
            let outline = Outline::of(&document.subgraphs[0], &pieces, setup).map_err(|it| it.1)?;
            return Ok(Self { document, pieces, outline, warnings });
        };
        let document = source::of_tflite(model, original, &mut warnings)?;
        let mut sides = cut::Sides::of(&document.subgraphs[0], prepared, original, setup)?;
        loop {
            let pieces = sides.pieces(&document)?;
            match Outline::of(&document.subgraphs[0], &pieces, setup) {
                Ok(outline) => return Ok(Self { document, pieces, outline, warnings }),
                // The repairs that the plan allowed one by one can be over budget together.
                Err((at, Error::Rejected(_))) if sides.give_up_dearest(&pieces[at]) => {}
                Err((_, error)) => return Err(error),
            }
        }
    }

    pub(super) fn link(&self, setup: &Setup<'_>) -> Result<(Linked<'_>, Vec<Tradeoff>), Error> {
        budget::choose(&self.outline.pure, &self.outline.tasks, setup)
    }

    /// Prints the file, and corrects the account in `compiled` by it.
    pub(super) fn complete(
        &self,
        compiled: &mut Compiled,
        linked: &Linked<'_>,
    ) -> Result<(), Error> {
        let document = print::document(&self.document, &self.pieces, &self.outline, linked)?;
        let bytes = document.to_bytes()?;
        let binary = Binary::of_tflite(&bytes)?;
        let (main, program) = (&self.document.subgraphs[0], &mut compiled.program);
        (program.inputs, program.outputs) = (binary.inputs().into(), binary.outputs().into());
        compiled.retyped_ports.clear();
        // The parts' origins are not in the user's model.
        compiled.source = Model::default();
        compiled.warnings.retain(|warning| !warning.ends_with("as TOSA has no int64"));
        compiled.warnings.extend(self.warnings.iter().cloned());

        let on_cpu = self.pieces.iter().filter_map(Piece::hosted).map(|at| &main.operators[at]);
        let on_cpu = on_cpu.map(|operator| CpuOperator {
            operator: operator.code.name(),
            result: operator.outputs.iter().take(1).map(|&it| main.tensors[it].name()).join(""),
            reason: CpuReason::Unsupported,
            cycles: 0,
        });
        let placement = &mut compiled.placement;
        placement.cpu_operators = on_cpu.collect();
        if let count @ 1.. = placement.cpu_operators.len() {
            placement.npu_operators = main.operators.len() - count;
            let operators = counted(count, "operator");
            compiled.notes.push(format!("the cycles leave out the {operators} on the CPU"));
        }
        if compiled.has_weights_in_sram() {
            compiled.notes.push("under this memory mode the file has to lie in SRAM".into());
        }
        let flash = compiled.memories.last_mut().expect("there is always a flash");
        let rest = (bytes.len() as u64).saturating_sub(flash.bytes);
        flash.contents.push(("tables", rest));
        flash.bytes += rest;
        let operators = binary.operators.into_iter().map(|(name, _)| name).collect();
        compiled.tflite = Some(TfliteFile { bytes, arena: binary.arena, operators });
        Ok(())
    }

    /// Reads `file` back, and plays it against `model`. Where an operator on the CPU has no meaning
    /// here, each call of the NPU is played against its own part instead.
    pub(super) fn verify(
        &self,
        file: &TfliteFile,
        model: &Model<'_>,
        progress: &mut dyn FnMut(f64),
    ) -> Result<(Outcome, &'static str), Error> {
        let binary = Binary::of_tflite(&file.bytes)?;
        let trials = verify::Options::default();
        if binary.is_playable() {
            return Ok((binary.verify(model, &trials, progress), ""));
        }
        let parts = self.pieces.iter().filter_map(Piece::part).enumerate();
        let mut outcomes = parts.map(|(number, part)| binary.verify_call(number, &part.model));
        let Some(first) = outcomes.next() else {
            // Without a call it is still a model, whose operators may have a meaning together.
            let written = Model::from_bytes(&file.bytes)?;
            return Ok((verify::verify_with_progress(model, &written, &trials, progress), ""));
        };
        let wrong = first.is_equal().then(|| outcomes.find(|it| !it.is_equal())).flatten();
        Ok((wrong.unwrap_or(first), "; each call alone, as an operator on the CPU is unknown here"))
    }
}
