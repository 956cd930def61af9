//! A build from its start to its end: prepare, compile, link, choose, prove, verify, and account.

use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::container::{self, Container};
use super::link::Linked;
use super::prepare::Prepared;
use super::self_test::SelfTest;
use super::setup::Setup;
use super::{
    Activity, Compiled, Error, Options, Placement, account, budget, describe, keep, tasks,
};
use crate::binary::Binary;
use crate::interp::Tensor;
use crate::ir::Model;
use crate::isa::Board;
use crate::program::{Port, Program};
use crate::rewrite::{self, Rejected, RetypedPort, Rewritten};
use crate::target::VelaVersion;
use crate::verify::{self, Obstacle, Outcome, PlayFault};

/// Turns a model into firmware that fits, and checks that on our simulator of the NPU.
///
/// # Errors
///
/// If the model is rejected, the firmware is over a limit in `options` or does not compute what
/// the model does, or Vela is asked for and is missing or fails.
pub fn build(model: &Model<'_>, options: &Options) -> Result<Compiled, Error> {
    let options = &Options { auto: options.auto || options.tflite, ..options.clone() };
    let setup = Setup::of(options)?;
    if options.tflite {
        container::admit(model, &setup)?;
    }
    let version = setup.vela.as_ref().map(|vela| vela.version()).transpose()?;
    let untested = version.as_ref().filter(|it| it.0 != VelaVersion::TESTED).map(|(_, version)| {
        format!("Vela {version} is untested: the rules here are those of {}", VelaVersion::TESTED)
    });
    if let Some(untested) = untested.as_ref().filter(|_| options.rewrite.check.strict) {
        return Err(Error::Unfit(untested.clone()));
    }

    let prepared = Prepared::of(model, &setup)?;
    let container = options.tflite.then(|| Container::of(&prepared, &setup)).transpose()?;
    let (mut pure, tasks);
    let mut optimizations = Vec::new();
    let (linked, curve) = match &container {
        Some(container) => container.link(&setup)?,
        None => {
            pure = prepared.pure(options.auto)?;
            if options.auto && setup.vela.is_none() {
                optimizations = rewrite::improve_whole(&mut pure.model, &setup.rewriting()?);
            }
            tasks = tasks::compile(&pure, &setup)?;
            budget::choose(&pure, &tasks, &setup)?
        }
    };
    let mut compiled = Compiled { curve, ..account_for(model, &prepared, &linked, &setup)? };
    compiled.optimizations.splice(0..0, optimizations);
    if let Some(container) = &container {
        container.complete(&mut compiled, &linked)?;
    }
    compiled.vela_version = version.map(|it| it.1).unwrap_or_default();
    compiled.warnings.splice(0..0, untested);
    keep::parts(&linked, options)?;
    budget::enforce(&compiled, &linked, options)?;
    if container.is_some() {
        // Its parts' origins, which are not in this model, have been used for the last time.
        compiled.source = (*prepared.model).clone().detached();
    }
    // Strictness comes last, so that it cannot change the firmware.
    if options.rewrite.check.strict && !compiled.report.findings.is_empty() {
        compiled.report.forbid_warnings();
        return Err(Rejected { report: compiled.report, verification: None }.into());
    }

    let unplayable = |fault| Outcome::NotVerified(Obstacle::Unplayable(fault));
    verify::checked_streams(&linked.program)
        .map_err(|fault| Error::Miscompiled(unplayable(fault).into()))?;
    linked.prove().map_err(Error::Internal)?;
    if !options.skip_verification {
        let mut progress = |done| options.progress.report(Activity::Verifying(done));
        let (outcome, scope) = match container.as_ref().zip(compiled.tflite.as_ref()) {
            Some((container, file)) => container.verify(file, &prepared.model, &mut progress)?,
            None => {
                let trials = verify::Options::default();
                (verify::program(&prepared.model, &linked.program, &trials, &mut progress), "")
            }
        };
        compiled.verified = match outcome {
            equal @ Outcome::Equal(_) => Some(format!("{equal}{scope}")),
            wrong @ Outcome::Mismatch(_) => return Err(Error::Miscompiled(wrong.into())),
            unknown => return Err(Error::Unverified(unknown.into())),
        };
    }
    let plan = || SelfTest::plan(&compiled.program, &prepared.model, &verify::Options::default());
    compiled.self_test = options.self_test.then(plan).transpose()?;
    Ok(compiled)
}

/// [Builds](build) the model that `rewritten` was made from, with the options that it was made with.
///
/// # Errors
///
/// As for [`build`].
pub fn compile(rewritten: &Rewritten<'_>, options: &Options) -> Result<Compiled, Error> {
    build(rewritten.original, &Options { rewrite: rewritten.options.clone(), ..options.clone() })
}

impl Compiled {
    /// Whether the firmware equals its model on `inputs`, which go with [`inputs`](Self::inputs) by
    /// position. A tensor with one more leading axis is a sequence of frames, and an input that is
    /// `None` is generated. `progress` is told the share of the work done, from 0 to 1.
    pub fn verify(&self, inputs: &[Option<Tensor>], mut progress: impl FnMut(f64)) -> Outcome {
        let main = self.source.main().into_iter();
        let names = main.flat_map(|main| main.inputs.iter().map(|&id| main[id].name.to_string()));
        let inputs = names.zip(inputs).filter_map(|(name, given)| Some((name, given.clone()?)));
        let options = verify::Options { inputs: inputs.collect(), ..verify::Options::default() };
        match self.tflite.as_ref().map(|file| Binary::of_tflite(&file.bytes)) {
            None => verify::program(&self.source, &self.program, &options, &mut progress),
            Some(Ok(binary)) => binary.verify(&self.source, &options, progress),
            Some(Err(error)) => Obstacle::Unplayable(PlayFault::Host(error.to_string())).into(),
        }
    }
}

impl Options {
    /// The board that these options describe. Unless they name one, its NPU is that of `binary`.
    ///
    /// # Errors
    ///
    /// If the board, its system or its memory mode is unknown.
    pub fn board_of(&self, binary: &Binary) -> Result<Board, Error> {
        let own = binary.accelerator().filter(|_| self.board.is_none());
        let options = Self { accelerator: own.unwrap_or(self.accelerator), ..self.clone() };
        Ok(Setup::of(&options)?.board)
    }
}

fn account_for(
    model: &Model<'_>,
    prepared: &Prepared<'_>,
    linked: &Linked<'_>,
    setup: &Setup<'_>,
) -> Result<Compiled, Error> {
    let mut program = linked.program.clone();
    describe::annotate(&mut program, &prepared.model);
    let memories = account::memories(&program, &setup.board);
    let parts =
        linked.calls.iter().map(|call| call.part).unique_by(|&part| std::ptr::from_ref(part));
    let mut compiled = Compiled {
        cycles: linked.cycles(),
        npu_cycles: linked.npu_cycles,
        cpu_cycles: linked.cpu_cycles,
        milliseconds: setup.board.milliseconds(linked.cycles()),
        sram: memories[0].bytes,
        memories,
        placement: Placement {
            npu_operators: parts.clone().map(|part| part.operators).sum(),
            npu_parts: parts.clone().count(),
            cpu_operators: linked.cpu_operators.clone(),
        },
        system_config: setup.board.system.clone(),
        memory_mode: setup.board.mode.clone(),
        model_hash: Sha256::digest(model.to_bytes()?).into(),
        retyped_ports: retyped(model, &program),
        quantized_ports: prepared.quantized_ports.clone(),
        report: prepared.doubts.clone(),
        notes: prepared.notes.clone(),
        warnings: prepared.warnings.clone(),
        dependencies: setup.dependencies.clone(),
        source: (*prepared.model).clone().detached(),
        sram_of_board: setup.board.arena_cache_size.filter(|_| !setup.board.has_weights_in_sram()),
        accounts: linked.accounts.clone(),
        program,
        ..Compiled::default()
    };
    for part in parts {
        compiled.changes.extend(part.changes.iter().cloned());
        compiled.optimizations.extend(part.optimizations.iter().cloned());
        let of_stream = part.report.findings.iter().filter(|found| !found.is_about_intent());
        compiled.report.findings.extend(of_stream.cloned());
        compiled.notes.extend(part.notes.iter().cloned());
        compiled.warnings.extend(part.warnings.iter().cloned());
        compiled.log += &part.log;
    }
    if linked.has_open_loop {
        let note = "the inputs decide how often a loop runs, and the cycles count it once";
        compiled.notes.push(note.into());
    }
    for port in compiled.program.inputs.iter().filter(|port| port.size == 0) {
        let name = &port.name;
        let warning = format!(
            "no output depends on the input {name:?}, so it has no place and its size is 0"
        );
        compiled.warnings.push(warning);
    }
    compiled.warnings = compiled.warnings.into_iter().unique().collect();
    Ok(compiled)
}

/// The integer and bool ports of `model` that have another type in `program`.
fn retyped(model: &Model<'_>, program: &Program) -> Vec<RetypedPort> {
    use crate::integer_io::Direction::{Input, Output};
    let Some(main) = model.main() else { return Vec::new() };
    let side = |direction, ids: &[crate::ir::ValueId], ports: &[Port]| -> Vec<RetypedPort> {
        let old = ids.iter().map(|&id| &main[id]).filter(|old| !old.dtype.is_float());
        let pairs =
            old.filter_map(|old| Some((old, ports.iter().find(|port| port.name == old.name)?)));
        let changed = pairs.filter(|(old, port)| old.dtype != port.dtype);
        changed
            .map(|(old, port)| RetypedPort {
                name: port.name.clone(),
                direction,
                from: old.dtype,
                to: port.dtype,
            })
            .collect()
    };
    [side(Input, &main.inputs, &program.inputs), side(Output, &main.outputs, &program.outputs)]
        .concat()
}
