//! One part of a model, from its operators to a command stream that can be trusted.

use std::sync::Arc;

use super::link::{self, Board, Task, Tasks};
use super::part::{Legal, Part};
use super::vela::{Format, Run, Vela};
use super::{Activity, Error, Options, guard, rescue};
use crate::ir::Model;
use crate::optimize::Trust;
use crate::rewrite;
use crate::target::Npu;
use crate::target::backend::Backend;
use crate::verify::{self, Outcome};
use crate::{cpu, faults, parallel};

/// Vela is not asked about a plainer graph if we estimate the optimized one at under this share.
const CLEAR_WIN: f64 = 0.7;

/// All that stays the same from one part to the next.
#[derive(Clone, Copy)]
pub(super) struct Compiler<'b> {
    pub vela: &'b Vela<'b>,
    pub options: &'b Options,
    pub npu: Npu,
}

impl Compiler<'_> {
    pub(super) fn board(&self) -> Board {
        Board { accelerator: self.npu.accelerator, alignment: self.vela.flags.alignment }
    }

    pub(super) fn may_optimize(&self) -> bool {
        self.options.auto || self.options.rewrite.optimize
    }

    pub(super) fn rewriting(&self, optimize: bool) -> rewrite::Options {
        rewrite::Options { optimize, ..self.options.rewriting(self.npu) }
    }

    pub(super) fn legalize(&self, source: &Model<'_>, optimize: bool) -> Result<Legal, Error> {
        Self::legalize_with(source, &self.rewriting(optimize))
    }

    fn legalize_with(source: &Model<'_>, options: &rewrite::Options) -> Result<Legal, Error> {
        let rewritten = rewrite::rewrite(source, options)?;
        Ok(Legal {
            model: Arc::new(rewritten.model.into_owned().detached()),
            changes: rewritten.changes,
            optimizations: rewritten.optimizations,
            report: rewritten.report,
        })
    }

    /// The fastest stream for `source`. With `is_careful` it is verified, and so the fastest that
    /// is right. The inputs at the positions `guarded` had better overlap no output.
    pub(super) fn compile(
        &self,
        source: Model<'_>,
        guarded: &[usize],
        is_careful: bool,
    ) -> Result<Part, Error> {
        let source = Arc::new(source.detached());
        let spellings = self.spellings(&source)?;
        let fastest = |spellings: &[Legal]| self.fastest(&source, spellings, guarded, is_careful);
        fastest(&spellings).or_else(|error| {
            // A plain graph that lost on our estimate is still better than none.
            let plain = error.as_failure().and_then(|_| self.legalize(&source, false).ok());
            let untried = plain.filter(|plain| spellings.iter().all(|it| it.model != plain.model));
            untried.and_then(|plain| fastest(&[plain]).ok()).ok_or(error)
        })
    }

    fn fastest(
        &self,
        source: &Arc<Model<'static>>,
        spellings: &[Legal],
        guarded: &[usize],
        is_careful: bool,
    ) -> Result<Part, Error> {
        let mut attempts =
            parallel::tasks(spellings.iter(), |legal| self.run(source, legal.clone(), &[]));
        if attempts.iter().all(Result::is_err) {
            let rescued = attempts
                .swap_remove(0)
                .or_else(|error| self.rescue(source, &spellings[0], &[], error));
            attempts = vec![Ok(rescued?)];
        }
        let mut parts: Vec<Part> = attempts.into_iter().flatten().collect();
        parts.sort_by_key(|part| (part.cycles(), part.sram()));
        if !is_careful {
            return Ok(self.guard(parts.swap_remove(0), guarded));
        }
        // A rescue costs cycles, after which a plainer spelling may be the faster.
        let mut parts = parts.into_iter();
        let secure = |part| self.secure(&self.guard(part, guarded));
        let mut best = secure(parts.next().expect("one has compiled"));
        for part in parts {
            let cycles = best.as_ref().map_or(u64::MAX, Part::cycles);
            if part.cycles() < cycles {
                best = secure(part).ok().filter(|other| other.cycles() < cycles).map_or(best, Ok);
            }
        }
        best
    }

    /// The legal graphs between which Vela's estimate has to decide, the likeliest first.
    fn spellings(&self, source: &Model<'_>) -> Result<Vec<Legal>, Error> {
        if !self.may_optimize() {
            return Ok(vec![self.legalize(source, false)?]);
        }
        let optimized = match self.legalize(source, true) {
            Ok(optimized) if optimized.optimizations.is_empty() => return Ok(vec![optimized]),
            Ok(optimized) => optimized,
            Err(_) => return Ok(vec![self.legalize(source, false)?]),
        };
        let estimate =
            |legal: &Legal| legal.model.main().map_or(0, |main| self.npu.total_cycles(main)) as f64;
        let cautious = rewrite::Options { trust: Trust::Cautious, ..self.rewriting(true) };
        let mut spellings = vec![optimized];
        for options in [cautious, self.rewriting(false)] {
            let Ok(other) = Self::legalize_with(source, &options) else { continue };
            if estimate(&spellings[0]) <= CLEAR_WIN * estimate(&other) {
                break;
            }
            if spellings.iter().all(|known| known.model != other.model) {
                spellings.push(other);
            }
        }
        Ok(spellings)
    }

    /// One run of Vela.
    pub(super) fn run(
        &self,
        source: &Arc<Model<'static>>,
        legal: Legal,
        flags: &[String],
    ) -> Result<Part, Error> {
        self.options.progress.report(Activity::Compiling);
        let run = self.vela.compile(&legal.model.to_bytes()?, Format::Tosa, flags)?;
        Self::assemble(source, legal, flags, run)
    }

    pub(super) fn assemble(
        source: &Arc<Model<'static>>,
        legal: Legal,
        flags: &[String],
        run: Arc<Run>,
    ) -> Result<Part, Error> {
        let block =
            legal.model.main().ok_or_else(|| Error::Unfit("the model has no graph".into()))?;
        let slots = [&run.archive.inputs[..], &run.archive.outputs, &run.archive.variables];
        let [inputs, outputs, _] = verify::slots::place(block, slots).map_err(|cause| {
            let message = format!("Vela's output is unusable: {cause}");
            Error::vela_failed(message, run.log.clone())
        })?;
        let (source, flags) = (Arc::clone(source), flags.to_vec());
        Ok(Part {
            source,
            legal,
            flags,
            run,
            inputs,
            outputs,
            notes: Vec::new(),
            is_rescued: false,
        })
    }

    /// Keeps the `guarded` inputs clear of the outputs, if Vela does that cheaper than a copy.
    pub(super) fn guard(&self, part: Part, guarded: &[usize]) -> Part {
        let exposed = |part: &Part| -> u64 {
            let outputs = &part.outputs[..part.source.main().map_or(0, |main| main.outputs.len())];
            let inputs = guarded.iter().map(|&at| &part.inputs[at]);
            inputs.filter(|input| guard::overlaps(input, outputs)).map(|input| input.size).sum()
        };
        let cycles = |part: &Part| {
            part.cycles()
                + Some(exposed(part)).filter(|&bytes| bytes > 0).map_or(0, cpu::copy_cycles)
        };
        let sram = |part: &Part| part.sram() + exposed(part);
        let unshared = || {
            let flags = [&part.flags[..], &[guard::NO_REUSE.into()]].concat();
            self.run(&part.source, part.legal.clone(), &flags)
        };
        let kept_alive = || {
            let cured = self.legalize(&guard::keep_alive(&part.legal.model, guarded), false)?;
            self.run(&part.source, Legal { model: cured.model, ..part.legal.clone() }, &part.flags)
        };
        let mut best = part.clone();
        for attempt in [&unshared as &dyn Fn() -> Result<Part, Error>, &kept_alive] {
            if exposed(&best) > 0
                && let Ok(other) = attempt()
                && cycles(&other) < cycles(&best)
                && sram(&other) <= sram(&part) + guard::SLACK_BYTES
            {
                best = other;
            }
        }
        Part { notes: part.notes.clone(), is_rescued: part.is_rescued, ..best }
    }

    /// Plays the stream of `part` against `model`, which has its ports.
    pub(super) fn verify(&self, part: &Part, model: &Model<'_>) -> Result<(), Error> {
        let linked = link::link(model, &[], &whole(model, part.clone()), self.board())?;
        let mut progress = |done| self.options.progress.report(Activity::Verifying(done));
        match verify::program(model, &linked.program, &verify::Options::default(), &mut progress) {
            Outcome::Mismatch(mismatch) => {
                Err(Error::Miscompiled(Box::new(Outcome::Mismatch(mismatch))))
            }
            // A part can be undefined on its own inputs. The whole is verified in any case.
            _ => Ok(()),
        }
    }

    /// `part` if its stream is right, and otherwise one that is.
    pub(super) fn secure(&self, part: &Part) -> Result<Part, Error> {
        let Err(error) = self.verify(part, &part.source) else { return Ok(part.clone()) };
        let rescued = self.rescue(&part.source, &part.legal, &part.flags, error)?;
        self.verify(&rescued, &part.source).map(|()| rescued)
    }

    /// Runs Vela on exactly `legal`, and verifies the stream.
    pub(super) fn attempt(
        &self,
        source: &Arc<Model<'static>>,
        legal: Legal,
        flags: &[String],
    ) -> Result<Part, Error> {
        let part = self.run(source, legal, flags)?;
        self.verify(&part, &part.legal.model)?;
        Ok(part)
    }

    /// Looks for a spelling of `legal` on which Vela does not fail as `error` says it did.
    fn rescue(
        &self,
        source: &Arc<Model<'static>>,
        legal: &Legal,
        flags: &[String],
        error: Error,
    ) -> Result<Part, Error> {
        let Some(failure) = error.as_failure() else { return Err(error) };
        let allowed = self.options.rewrite.allowed_codes();
        let mut attempt = |model: &Model<'_>| {
            self.options.progress.report(Activity::Rescuing);
            // A change can bring on a fault that is known.
            let block = model.main().cloned().unwrap_or_default();
            let cured = Model::of_block(faults::cure(block, &self.npu, &allowed).block);
            match self.attempt(source, legal.with(&cured), flags) {
                Ok(part) => {
                    let cycles = part.cycles();
                    Ok((part, cycles))
                }
                Err(error) => Err(error.as_failure().unwrap_or(rescue::Failure::Crash)),
            }
        };
        match rescue::search(&legal.model, &self.npu, failure, &mut attempt) {
            Ok(rescued) => {
                Ok(Part { notes: vec![rescued.line], is_rescued: true, ..rescued.built })
            }
            Err(culprit) => Err(error.blaming(source, culprit)),
        }
    }
}

/// Why `model` cannot be one stream, as far as that can be said without Vela.
pub(super) fn rejection(model: &Model<'_>, options: &Options) -> Option<Error> {
    let rewriting = options.rewriting(Npu::new(options.accelerator));
    rewrite::rewrite(model, &rewriting).err().map(Error::from)
}

/// The tasks of a `model` that is all one `part`.
pub(super) fn whole(model: &Model<'_>, part: Part) -> Tasks {
    let task = |main| {
        let block = &model[main];
        (
            main,
            vec![Task::Npu {
                part: Arc::new(part),
                inputs: block.inputs.clone(),
                outputs: block.outputs.clone(),
            }],
        )
    };
    model.main_id().map(task).into_iter().collect()
}
