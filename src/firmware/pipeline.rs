//! A build from its start to its end: prepare, compile, fit, verify, and give an account.

use sha2::{Digest, Sha256};

use super::compiler::{Compiler, rejection};
use super::prepare::Prepared;
use super::route::{Candidate, Route, Router};
use super::self_test::SelfTest;
use super::vela::Vela;
use super::{Activity, Compiled, Error, Options, Placement, account, budget, describe, keep};
use crate::diag::counted;
use crate::ir::{Block, Model};
use crate::program::{Port, Program};
use crate::rewrite::{Rejected, RetypedPort, Rewritten};
use crate::target::{Npu, VelaVersion};
use crate::verify::{self, Outcome};

/// Turns a model into firmware that fits, and checks that on our simulator of the NPU.
///
/// # Errors
///
/// If the model is rejected, Vela is missing or fails beyond rescue, the firmware does not compute
/// what the model does, or it is over a limit in `options`.
pub fn build(model: &Model<'_>, options: &Options) -> Result<Compiled, Error> {
    let prepared = Prepared::of(model, options)?;
    run(model, &prepared, &prepared, options)
}

/// Like [`build`], for a model that is rewritten already. The firmware is checked against the
/// model from before the rewrite, and `options.rewrite` is not used.
///
/// # Errors
///
/// As for [`build`].
pub fn compile(rewritten: &Rewritten<'_>, options: &Options) -> Result<Compiled, Error> {
    let mut options = Options { rewrite: rewritten.options.clone(), ..options.clone() };
    let reference = Prepared::of(rewritten.original, &options)?;
    let mut subject = (*rewritten.model).clone();
    subject.import = reference.model.import.clone();
    options.rewrite.optimize = false;
    run(rewritten.original, &reference, &Prepared::of(&subject, &options)?, &options)
}

/// Builds `subject`, which has to compute what `reference` does. Both stem from `model`.
fn run(
    model: &Model<'_>,
    reference: &Prepared<'_>,
    subject: &Prepared<'_>,
    options: &Options,
) -> Result<Compiled, Error> {
    let pure = subject.pure()?;
    let folded = options.auto.then(|| pure.folded());
    let vela = Vela::find(options).map_err(|missing| match options.auto {
        // What is wrong with the model is news even without a Vela.
        false => rejection(&pure.model, options).unwrap_or(missing),
        true => missing,
    })?;
    let router = |version| Router {
        compiler: Compiler {
            vela: &vela,
            options,
            npu: Npu { vela: version, ..Npu::new(options.accelerator) },
        },
        pure: &pure,
        folded: folded.as_ref(),
        tflite: subject.model.import.tflite.as_deref(),
    };
    // Waiting for Vela's version would take as long as a small build, and it is seldom another.
    let mut candidates = router(VelaVersion::TESTED).candidates();
    let (version, vela_version) = vela.version()?;
    let untested = (version != VelaVersion::TESTED).then(|| {
        format!(
            "Vela {vela_version} is untested: the rules here are those of {}",
            VelaVersion::TESTED
        )
    });
    if let Some(untested) = &untested {
        if options.rewrite.check.strict {
            return Err(Error::Unfit(untested.clone()));
        }
        candidates = router(version).candidates();
    }
    let router = router(version);
    let chosen = candidates.and_then(|candidates| choose(&router, candidates, &reference.model));
    let chosen =
        chosen.map_err(|error| untested.iter().fold(error, |error, it| error.remarking(it)));
    let (candidate, verified) =
        chosen.or_else(|error| keep::failure(&vela, options).and(Err(error)))?;

    let mut compiled = account_for(model, reference, candidate)?;
    compiled.warnings.splice(0..0, untested);
    compiled = Compiled { verified, vela_version, dependencies: vela.dependencies(), ..compiled };
    keep::parts(&compiled, options)?;
    budget::enforce(&compiled, options)?;
    // Strictness comes last, so that it cannot change the firmware.
    if options.rewrite.check.strict && !compiled.report.findings.is_empty() {
        compiled.report.forbid_warnings();
        return Err(Rejected { report: compiled.report, verification: None }.into());
    }
    let plan = || SelfTest::plan(&compiled.program, &reference.model, &verify::Options::default());
    compiled.self_test = options.self_test.then(plan).transpose()?;
    Ok(compiled)
}

/// The best of `candidates` that is right, fitted to the goal, and what it was verified on.
fn choose<'b>(
    router: &Router<'b>,
    candidates: Vec<Candidate<'b>>,
    reference: &Model<'_>,
) -> Result<(Candidate<'b>, Option<String>), Error> {
    let (compiler, options) = (router.compiler, router.compiler.options);
    let goal = options.max_sram.unwrap_or(u64::MAX);
    let fitted = |candidate| budget::meet(compiler, candidate, goal);
    let verified = |candidate: Candidate<'b>| {
        if options.skip_verification {
            return Ok((candidate, None));
        }
        let mut progress = |done| options.progress.report(Activity::Verifying(done));
        let program = &candidate.linked.program;
        match verify::program(reference, program, &verify::Options::default(), &mut progress) {
            equal @ Outcome::Equal(_) => Ok((candidate, Some(equal.to_string()))),
            wrong @ Outcome::Mismatch(_) => Err(Error::Miscompiled(Box::new(wrong))),
            unknown => Err(Error::Unverified(Box::new(unknown))),
        }
    };
    let (mut first_error, mut smallest) = (None, None::<Candidate<'b>>);
    let sram = |candidate: &Candidate<'_>| account::sram(&candidate.linked);
    for candidate in candidates {
        let route = candidate.route.clone();
        let candidate = fitted(candidate)?;
        if sram(&candidate) > goal {
            smallest = smallest.into_iter().chain([candidate]).min_by_key(sram);
            continue;
        }
        let result = match (verified(candidate), &route) {
            // Vela's reading of the file is not ours to mend.
            (Err(_), Route::Tflite) => continue,
            (Err(Error::Miscompiled(_)), _) => {
                let secured = router.build(&route, true).and_then(fitted);
                secured.and_then(|candidate| router.secure(candidate)).and_then(verified)
            }
            (result, _) => result,
        };
        match result {
            Ok(chosen) => return Ok(chosen),
            Err(error) => _ = first_error.get_or_insert(error),
        }
    }
    match (first_error, smallest) {
        (Some(error), _) => Err(error),
        // It will be refused for its size, so it needs no verdict.
        (None, Some(too_large)) => Ok((too_large, None)),
        (None, None) => Err(Error::Unfit("Vela's stream for the .tflite file is wrong".into())),
    }
}

fn account_for(
    model: &Model<'_>,
    reference: &Prepared<'_>,
    candidate: Candidate<'_>,
) -> Result<Compiled, Error> {
    let Candidate { mut linked, .. } = candidate;
    let (memories, summary) = (account::memories(&linked), account::summary(&linked));
    let mut compiled = Compiled {
        cycles: linked.cycles(),
        npu_cycles: linked.npu_cycles,
        cpu_cycles: linked.cpu_cycles,
        sram: memories[0].bytes,
        memories,
        system_config: summary.system_config,
        memory_mode: summary.memory_mode,
        model_hash: Sha256::digest(model.to_bytes()?).into(),
        quantized_ports: reference.quantized_ports.clone(),
        report: reference.doubts.clone(),
        notes: reference.notes.clone(),
        warnings: reference.warnings.clone(),
        ..Compiled::default()
    };
    let mut parts = linked.parts.clone();
    parts.dedup_by(|left, right| std::sync::Arc::ptr_eq(left, right));
    let computed = |block: &Block<'_>| block.ops.iter().filter(|op| !op.inputs.is_empty()).count();
    compiled.placement = Placement {
        npu_operators: parts
            .iter()
            .flat_map(|part| part.source.blocks())
            .map(|(_, block)| computed(block))
            .sum(),
        npu_parts: parts.len(),
        cpu_operators: linked.cpu_operators,
    };
    for part in &parts {
        compiled.changes.extend(part.legal.changes.iter().cloned());
        compiled.optimizations.extend(part.legal.optimizations.iter().cloned());
        let of_stream = part.legal.report.findings.iter().filter(|found| !found.is_about_intent());
        compiled.report.findings.extend(of_stream.cloned());
        compiled.notes.extend(part.notes.iter().cloned());
        compiled.rescues += usize::from(part.is_rescued);
        compiled.log += &part.run.log;
        for remark in part.run.remarks.iter().map(|remark| format!("Vela says: {remark}")) {
            if !compiled.warnings.contains(&remark) {
                compiled.warnings.push(remark);
            }
        }
    }
    let waits: usize = parts.iter().map(|part| part.run.added_waits).sum();
    if waits > 0 {
        compiled.notes.push(format!("added {} that Vela left out", counted(waits, "wait")));
    }
    if linked.has_open_loop {
        compiled
            .notes
            .push("the inputs decide how often a loop runs, and the cycles count it once".into());
    }
    compiled.warnings.extend(linked.program.inputs.iter().filter(|port| port.size == 0).map(
        |port| {
            format!(
                "no output depends on the input {:?}, so it has no place and its size is 0",
                port.name
            )
        },
    ));
    describe::annotate(&mut linked.program, &reference.model);
    compiled.retyped_ports = retyped(model, &linked.program);
    let source = (*reference.model).clone().detached();
    Ok(Compiled {
        program: linked.program,
        parts: linked.parts,
        live: linked.live,
        repeats: linked.repeats,
        source,
        ..compiled
    })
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
