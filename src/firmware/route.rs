//! The ways in which a model can become a program, and the choice among them.
//!
//! A model can be one stream, or be shared with the CPU, or, if it came as a `.tflite` file, be
//! compiled by Vela from that file. Each way that may win is built, and its real cost decides.

use std::sync::Arc;

use super::compiler::{Compiler, whole};
use super::link::{self, Board, Linked, Tasks};
use super::mixed::{Placed, Splitter};
use super::part::Legal;
use super::partition::placement::place;
use super::prepare::Pure;
use super::vela::Format;
use super::{Error, account};
use crate::diag::Refusal;
use crate::ir::{Block, BlockId, Model, Site};
use crate::parallel;
use crate::rewrite::{self, Plan, Step};

/// Gathers and scatters are not tried on the NPU if we estimate the model so many times slower then.
const HOPELESS: u64 = 4;
/// They are tried all the same below this many cycles, where our estimate is coarse.
const BRIEF: u64 = 10_000;
/// Control flow of more operators stays with the CPU: Vela's time grows with their square, and a
/// call of the NPU is little beside so many.
const MAX_INLINED: u64 = 1000;
/// A build of ours may take one part in so many more SRAM than Vela's own, if it is faster.
const SRAM_TOLERANCE: u64 = 10;

/// One way to build a model.
#[derive(Clone)]
pub(super) enum Route {
    /// All on the NPU. If that fails, this placement is built, whose streams can be cut.
    Whole { otherwise: Option<Placed> },
    /// Of the folded model.
    Mixed(Placed),
    /// Vela's stream for the `.tflite` file.
    Tflite,
}

/// A route, built.
pub(super) struct Candidate<'b> {
    pub route: Route,
    pub pure: &'b Pure<'b>,
    pub tasks: Tasks,
    pub linked: Linked,
}

impl Candidate<'_> {
    /// Links the tasks again, after a part of theirs was replaced.
    pub(super) fn relinked(self, board: Board) -> Result<Self, Error> {
        let linked = link::link(&self.pure.model, &self.pure.variables, &self.tasks, board)?;
        Ok(Self { linked, ..self })
    }
}

pub(super) struct Router<'b> {
    pub compiler: Compiler<'b>,
    pub pure: &'b Pure<'b>,
    /// `pure` with its constants folded, if the CPU may be used.
    pub folded: Option<&'b Pure<'b>>,
    pub tflite: Option<&'b [u8]>,
}

impl<'b> Router<'b> {
    /// The routes that are worth building. The first is the one whose failure counts.
    pub(super) fn routes(&self) -> Result<Vec<Route>, Error> {
        let mut routes = match self.folded {
            Some(folded) => self.placements(&folded.model)?,
            None => vec![Route::Whole { otherwise: None }],
        };
        // Vela keeps the variables of a .tflite file to itself, and names none of its layers.
        let is_opaque = !self.pure.variables.is_empty() || self.compiler.options.per_layer;
        routes.extend(self.tflite.filter(|_| !is_opaque).map(|_| Route::Tflite));
        Ok(routes)
    }

    fn placements(&self, model: &Model<'_>) -> Result<Vec<Route>, Error> {
        let rewriting = self.compiler.rewriting(false);
        let plan = rewrite::plan(model, &rewriting);
        let graphs = called_graphs(model);
        if graphs
            .iter()
            .flat_map(|&id| refusals(model, &plan, id))
            .any(|refusal| !refusal.suits_cpu())
        {
            rewrite::rewrite(model, &rewriting)?;
        }
        let ([mut necessary, mut indexed, mut cheapest], mut estimates) =
            (<[Placed; 3]>::default(), [0u64; 2]);
        for &id in &graphs {
            let placements = place(&model[id], id, &plan, self.compiler.npu);
            necessary.push((id, placements.necessary));
            indexed.push((id, placements.indexed));
            cheapest.push((id, placements.cheapest));
            estimates = [0, 1].map(|at| estimates[at].saturating_add(placements.estimates[at]));
        }
        let has_hope = estimates[0] <= estimates[1].saturating_mul(HOPELESS).max(BRIEF);
        let mut placements = vec![cheapest, indexed];
        placements.extend(has_hope.then(|| necessary.clone()));
        placements.dedup();
        // The model as it is, with its control flow inlined, is what a build without the CPU makes.
        if !(has_hope && graphs.first().is_some_and(|&main| inlines(model, &plan, main))) {
            return Ok(placements.into_iter().map(Route::Mixed).collect());
        }
        let is_the_same = necessary.iter().flat_map(|(_, sides)| sides).all(Option::is_none)
            && model.operator_count() == self.pure.model.operator_count()
            && model.main().is_some_and(computes_every_output);
        let otherwise = placements.pop_if(|_| is_the_same);
        let mut routes: Vec<Route> = placements.into_iter().map(Route::Mixed).collect();
        routes.push(Route::Whole { otherwise });
        Ok(routes)
    }

    /// With `is_careful`, each stream is verified on its own, and replaced if it is wrong.
    pub(super) fn build(&self, route: &Route, is_careful: bool) -> Result<Candidate<'b>, Error> {
        let Self { compiler, .. } = *self;
        let pure = match (route, self.folded) {
            (Route::Mixed(_), Some(folded)) => folded,
            _ => self.pure,
        };
        let guarded = pure
            .model
            .main()
            .map(|main| link::guarded_inputs(main, &pure.variables))
            .unwrap_or_default();
        let tasks = match route {
            Route::Mixed(placed) => {
                Splitter::new(compiler, &pure.model, &guarded).compile(placed, is_careful)?
            }
            Route::Whole { otherwise } => {
                match (compiler.compile(pure.model.clone(), &guarded, is_careful), otherwise) {
                    (Err(_), Some(placed)) => {
                        return self.build(&Route::Mixed(placed.clone()), is_careful);
                    }
                    (part, _) => whole(&pure.model, part?),
                }
            }
            Route::Tflite => {
                let run =
                    compiler.vela.compile(self.tflite.unwrap_or_default(), Format::Tflite, &[])?;
                let legal = Legal::of(&pure.model);
                let mut part = Compiler::assemble(&Arc::clone(&legal.model), legal, &[], run)?;
                part.notes.push("Vela compiled the .tflite file itself, which is cheaper".into());
                whole(&pure.model, part)
            }
        };
        let linked = link::link(&pure.model, &pure.variables, &tasks, compiler.board())?;
        Ok(Candidate { route: route.clone(), pure, tasks, linked })
    }

    /// `candidate` with each stream that was shrunk verified again, and replaced if it is wrong.
    pub(super) fn secure(&self, mut candidate: Candidate<'b>) -> Result<Candidate<'b>, Error> {
        if self.compiler.options.max_sram.is_none() {
            return Ok(candidate);
        }
        for task in candidate.tasks.values_mut().flatten() {
            if let link::Task::Npu { part, .. } = task {
                *part = Arc::new(self.compiler.secure(part)?);
            }
        }
        candidate.relinked(self.compiler.board())
    }

    /// The routes that can be built, the best first.
    pub(super) fn candidates(&self) -> Result<Vec<Candidate<'b>>, Error> {
        let mut built = parallel::tasks(self.routes()?.iter(), |route| self.build(route, false));
        if built.iter().all(Result::is_err) {
            built.swap_remove(0)?;
        }
        // Without the CPU, a model that we refuse stays refused, whatever Vela makes of its file.
        if self.folded.is_none() && matches!(built[0], Err(Error::Rejected(_))) {
            built.swap_remove(0)?;
        }
        let mut candidates: Vec<Candidate<'b>> = built.into_iter().flatten().collect();
        let sram = |candidate: &Candidate<'_>| account::sram(&candidate.linked);
        let is_velas = |candidate: &&Candidate<'_>| matches!(candidate.route, Route::Tflite);
        let tolerable =
            candidates.iter().find(is_velas).map(sram).map(|bytes| bytes + bytes / SRAM_TOLERANCE);
        let most = self.compiler.options.max_sram.or(tolerable).unwrap_or(u64::MAX);
        let flash = |candidate: &Candidate<'_>| account::flash(&candidate.linked);
        let most_flash = self.compiler.options.max_flash.unwrap_or(u64::MAX);
        candidates.sort_by_cached_key(|candidate| {
            let excess = (flash(candidate) > most_flash, sram(candidate) > most);
            (excess, candidate.linked.cycles(), sram(candidate))
        });
        Ok(candidates)
    }
}

fn refusals<'p>(
    model: &'p Model<'_>,
    plan: &'p Plan,
    block: BlockId,
) -> impl Iterator<Item = &'p Refusal> {
    model[block].op_ids().filter_map(move |op| match plan.at(Site { block, op }) {
        Step::Refused(refusal) => Some(refusal),
        _ => None,
    })
}

/// A placement leaves an output that is a constant or an input to a copy on the CPU.
fn computes_every_output(block: &Block<'_>) -> bool {
    block.outputs.iter().all(|id| !block[*id].is_constant() && !block.inputs.contains(id))
}

/// Whether all of `block` can be one stream, without a loop that unrolls to a very long one.
fn inlines(model: &Model<'_>, plan: &Plan, block: BlockId) -> bool {
    model[block].op_ids().all(|op| match plan.at(Site { block, op }) {
        Step::Refused(_) => false,
        Step::Repaired { cost, .. } if model[block][op].attr.graphs().is_some() => {
            cost.operators <= MAX_INLINED
        }
        _ => true,
    })
}

/// The main graph, and then each that its control flow reaches.
fn called_graphs(model: &Model<'_>) -> Vec<BlockId> {
    let names = model.graphs_by_name();
    let mut graphs = Vec::from_iter(model.main_id());
    let mut seen: crate::ir::HashSet<BlockId> = graphs.iter().copied().collect();
    let mut next = 0;
    while let Some(&id) = graphs.get(next) {
        let called = model[id].ops.iter().filter_map(|op| op.attr.graphs()).flatten();
        graphs.extend(
            called.filter_map(|name| names.get(name).copied()).filter(|&id| seen.insert(id)),
        );
        next += 1;
    }
    graphs
}
