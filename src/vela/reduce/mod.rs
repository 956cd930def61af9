//! Shrinks a model on which Vela fails or miscompiles to a few operators, for a bug report.
//!
//! The result fails in the same way: by a crash, or by a wrong stream. It has none of the model's
//! names or locations, and made-up numbers in place of its weights and tables.

mod anonymous;
mod cuts;
#[cfg(test)]
mod tests;

use std::fmt;

use crate::check::{self, Rule, Target};
use crate::diag::counted;
use crate::ir::{Block, Model};
use crate::target::Npu;
use crate::vela::process::{self, Fault, Settings, Verdict};
use crate::{edit, faults, rewrite, variables, verify};

/// The search for smaller graphs ends after this many runs of Vela.
const MAX_RUNS: usize = 400;

/// A small graph that Vela gets wrong. It displays as one line about it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Reduced {
    /// The graph, to be given to Vela as it is.
    pub model: Model<'static>,
    /// Whether Vela fails on it. If not, its stream is wrong.
    pub crashes: bool,
    /// The operators, other than constants, before and after.
    pub operators: [usize; 2],
    /// How many of the model's own weights or tables are left, since no others showed the fault.
    pub original_constants: usize,
    /// The codes of the known faults that it has. With none, it is a new kind.
    pub known_faults: Vec<&'static str>,
    /// The runs of Vela that it took.
    pub runs: usize,
}

/// Why there is nothing to report.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The model is not valid TOSA.
    #[error("the model is not valid TOSA, so Vela is not to blame")]
    Invalid,
    /// The model has more than one graph.
    #[error("a model with control flow cannot be reduced; reduce one of its parts")]
    ControlFlow,
    /// Vela is right.
    #[error("Vela compiles the model, and its stream is right on our simulator of the NPU")]
    NoFault,
    /// Vela cannot be run.
    #[error(transparent)]
    Vela(#[from] process::Error),
}

/// Reduces `model` for the NPU and the Vela that `settings` name. The options of a build serve
/// as settings too.
///
/// It starts from the first of these that Vela gets wrong: the model as `rewrite` would emulate
/// it, the same without the cures for known faults, and the model itself.
pub fn reduce(model: &Model<'_>, settings: impl Into<Settings>) -> Result<Reduced, Error> {
    reduce_with_progress(model, settings, || {})
}

/// Like [`reduce`], calling `progress` before each run of Vela.
pub fn reduce_with_progress(
    model: &Model<'_>,
    settings: impl Into<Settings>,
    mut progress: impl FnMut(),
) -> Result<Reduced, Error> {
    let settings = settings.into();
    let vela = process::Vela::find(&settings)?;
    let mut run = |model: &Model<'_>| {
        progress();
        Ok(match vela.check(model, model, &verify::Options::default(), &mut |_| {})?.0 {
            Verdict::Wrong { fault: Fault::Failed(_), .. } => Some(Failure::Crash),
            Verdict::Wrong { .. } => Some(Failure::WrongStream),
            Verdict::Right(_) | Verdict::Unchecked(_) => None,
        })
    };
    reduce_with(model, Some(Npu::new(settings.accelerator)), &mut run)
}

/// Reduces `model` to a few operators for which `fails` still holds, such as that a build of them
/// goes wrong. `None` if it does not hold for `model`.
///
/// # Errors
///
/// If the model is not valid TOSA, or has control flow.
pub fn reduce_while(
    model: &Model<'_>,
    mut fails: impl FnMut(&Model<'_>) -> bool,
) -> Result<Option<Reduced>, Error> {
    let mut run = |model: &Model<'_>| Ok(fails(model).then_some(Failure::Crash));
    match reduce_with(model, None, &mut run) {
        Err(Error::NoFault) => Ok(None),
        reduced => reduced.map(Some),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Failure {
    Crash,
    WrongStream,
}

/// How Vela fails on exactly this model, if it does.
type Vela<'v> = &'v mut dyn FnMut(&Model<'_>) -> Result<Option<Failure>, Error>;

/// Without an `npu`, it is not Vela that fails.
fn reduce_with(model: &Model<'_>, npu: Option<Npu>, vela: Vela<'_>) -> Result<Reduced, Error> {
    if !check::check(model, &check::Options::new(Target::Tosa)).is_sound() {
        return Err(Error::Invalid);
    }
    if model.blocks().count() != 1 {
        return Err(Error::ControlFlow);
    }
    for (tried, mut block) in starts(model, npu).into_iter().enumerate() {
        let Some(failure) = vela(&Model::of_block(block.clone()))? else { continue };
        edit::tidy(&mut block);
        let (known, crashes) = (known_faults(&block, npu), failure == Failure::Crash);
        let before = model.main().map_or(0, cuts::operator_count);
        let mut search = Search { vela, npu, known, crashes, block, runs: tried + 1 };
        search.shrink()?;
        let original_constants = search.anonymize()?;
        return Ok(Reduced {
            crashes,
            operators: [before, cuts::operator_count(&search.block)],
            original_constants,
            known_faults: known_faults(&search.block, npu),
            runs: search.runs,
            model: Model::of_block(search.block),
        });
    }
    Err(Error::NoFault)
}

/// The graphs that a user may have given to Vela. Variables become ports.
fn starts(model: &Model<'_>, npu: Option<Npu>) -> Vec<Block<'static>> {
    let mut pure = model.clone();
    if variables::expose(&mut pure).is_err() {
        pure = model.clone();
    }
    let rewritten = |allow| {
        let mut options = rewrite::Options { emulate: true, ..rewrite::Options::default() };
        (options.check.target, options.check.allow) = (Target::Npu(npu?), allow);
        Some((*rewrite::rewrite(&pure, &options).ok()?.model).clone().detached())
    };
    let uncured = faults::ALL.iter().filter_map(|fault| Rule::find(fault.code)).collect();
    let models = [rewritten(Vec::new()), rewritten(uncured), Some(pure.clone().detached())];
    let mut blocks: Vec<_> = models.iter().flatten().filter_map(Model::main).cloned().collect();
    blocks.dedup();
    blocks
}

fn known_faults(block: &Block<'_>, npu: Option<Npu>) -> Vec<&'static str> {
    let Some(npu) = npu else { return Vec::new() };
    let mut codes: Vec<_> = faults::detect(block, &npu).iter().map(|hit| hit.fault.code).collect();
    codes.sort_unstable();
    codes.dedup();
    codes
}

struct Search<'v> {
    vela: Vela<'v>,
    npu: Option<Npu>,
    /// The known faults of the graph that the search started from.
    known: Vec<&'static str>,
    crashes: bool,
    /// The smallest graph so far.
    block: Block<'static>,
    runs: usize,
}

impl Search<'_> {
    /// Goes on from `candidate` if Vela fails on it in the same way.
    fn adopt(&mut self, candidate: Option<Block<'static>>) -> Result<bool, Error> {
        let Some(block) = candidate.filter(|block| *block != self.block) else { return Ok(false) };
        // A cut can bring on another fault, which would take the place of the one that we want.
        if known_faults(&block, self.npu).iter().any(|code| !self.known.contains(code)) {
            return Ok(false);
        }
        self.runs += 1;
        let failure = (self.vela)(&Model::of_block(block.clone()))?;
        let is_same = failure.is_some_and(|failure| (failure == Failure::Crash) == self.crashes);
        if is_same {
            self.block = block;
        }
        Ok(is_same)
    }

    /// Takes out runs of operators, from the end and ever shorter, and then single ones.
    fn shrink(&mut self) -> Result<(), Error> {
        let count = |search: &Self| cuts::operator_count(&search.block);
        let mut length = count(self).div_ceil(2);
        while length > 1 {
            let mut end = count(self);
            while end > 0 && self.runs < MAX_RUNS {
                let start = end.saturating_sub(length);
                self.adopt(cuts::without(&self.block, start..end))?;
                end = start.min(count(self));
            }
            length = length.min(count(self)) / 2;
        }
        let mut is_shrinking = true;
        while std::mem::take(&mut is_shrinking) {
            for index in (0..self.block.outputs.len()).rev() {
                is_shrinking |=
                    self.runs < MAX_RUNS && self.adopt(cuts::without_output(&self.block, index))?;
            }
            for index in (0..count(self)).rev() {
                is_shrinking |= self.runs < MAX_RUNS
                    && (self.adopt(cuts::without(&self.block, index..index + 1))?
                        || self.adopt(cuts::bypassing(&self.block, index))?);
            }
        }
        Ok(())
    }

    /// Returns how many of the model's own constants had to stay.
    fn anonymize(&mut self) -> Result<usize, Error> {
        self.block.ops.iter_mut().for_each(|op| op.location = "".into());
        self.adopt(Some(anonymous::renamed(&self.block)))?;
        let groups = anonymous::learnt_constants(&self.block);
        for seed in 0..3 {
            if groups.is_empty()
                || self.adopt(Some(anonymous::made_up(&self.block, &groups, seed)))?
            {
                return Ok(0);
            }
        }
        let mut left = 0;
        for (seed, group) in (3..).zip(groups.chunks(1)) {
            let is_replaced = self.runs < 2 * MAX_RUNS
                && self.adopt(Some(anonymous::made_up(&self.block, group, seed)))?;
            left += if is_replaced { 0 } else { group[0].len() };
        }
        Ok(left)
    }
}

impl fmt::Display for Reduced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [before, after] = self.operators.map(|count| counted(count, "operator"));
        let fault = if self.crashes { "Vela fails on it" } else { "Vela's stream for it is wrong" };
        write!(f, "reduced {before} to {after} in {} of Vela; {fault}", counted(self.runs, "run"))?;
        match &self.known_faults[..] {
            [] => f.write_str(", by no known fault"),
            codes => write!(f, ", and it has the known fault {}", codes.join(" and ")),
        }
    }
}
