//! Looks for the fastest build of one graph that fits in a budget of SRAM.
//!
//! Graphs are tried from the least changed to the most: as it is, with shorter lifetimes, and then
//! in bands. Each is first built as small as Vela can make it. Once that fits, Vela is given the
//! rest of the budget to spend on speed. Vela treats a size as a wish and the estimate behind the
//! bands is rough, so each target is corrected by how far the last build missed.
//!
//! The search depends on nothing but Vela's figures, so it repeats.

use crate::ir::Model;
use crate::shrink::{self, Banded, Bands};
use crate::target::Npu;

pub(super) use crate::shrink::alive_at_peak;

/// With the first build and the comparison of the last, this is about ten builds' worth of time.
const MOST_BUILDS: usize = 8;
/// How many of them may go to finding a size of arena.
const ARENA_TRIES: usize = 3;
/// How many targets are tried for bands. One that gives the bands of an earlier one costs no build.
const MOST_TARGETS: usize = 10;
/// Bands that take no more than this many times the cycles of the first build end the search.
const FAST_ENOUGH: f64 = 1.05;
/// The share of the budget that bands aim for, since the estimate leaves out Vela's buffers.
const AIM: f64 = 0.92;

pub(super) struct Goal {
    pub sram: u64,
    pub npu: Npu,
    /// The user left Vela's strategy and the size of its arena open.
    pub may_tune: bool,
    /// The user allows changes to the graph.
    pub may_edit: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Cost {
    pub sram: u64,
    pub cycles: u64,
}

pub(super) struct Fit<B> {
    pub built: B,
    pub cost: Cost,
    /// What was done, for the user: "with Vela's `--optimise Size`".
    pub how: String,
}

/// Rewrites and optimizes a graph, keeping its origins.
pub(super) type Prepare<'p> = dyn for<'m> Fn(&'m Model<'m>) -> Option<Model<'m>> + 'p;
/// Runs Vela on a graph, with more flags.
pub(super) type Build<'b, B> = dyn Fn(&Model<'_>, &[String]) -> Option<(B, Cost)> + 'b;

/// The fastest build that fits, or else the smallest. `None` if nothing beats `first`, which is the
/// cost of `legal`, which `prepare` made of `source`.
pub(super) fn search<B>(
    source: &Model<'_>,
    legal: &Model<'_>,
    first: Cost,
    goal: &Goal,
    prepare: &Prepare<'_>,
    build: &Build<'_, B>,
) -> Option<Fit<B>> {
    let mut search = Search { goal, build, builds_left: MOST_BUILDS, first, best: None };
    if goal.may_tune {
        search.try_graph(legal, &[]);
    }
    if goal.may_edit && !search.fits() {
        if let Some(shorter) = shrink::shorten_lifetimes(legal) {
            search.try_graph(&shorter, &[SHORTER.into()]);
        }
        if !search.fits() {
            search.try_bands(&Bands::new(source, legal, goal.npu), prepare);
        }
    }
    search.best
}

const SHORTER: &str = "shorter lifetimes of tensors";

struct Search<'s, B> {
    goal: &'s Goal,
    build: &'s Build<'s, B>,
    builds_left: usize,
    first: Cost,
    best: Option<Fit<B>>,
}

impl<B> Search<'_, B> {
    fn best_cost(&self) -> Cost {
        self.best.as_ref().map_or(self.first, |best| best.cost)
    }

    fn fits(&self) -> bool {
        self.best_cost().sram <= self.goal.sram
    }

    /// Aims lower after a build that is too large, and higher after one that is slow with room to spare.
    fn try_bands(&mut self, bands: &Bands<'_>, prepare: &Prepare<'_>) {
        let budget = self.goal.sram as f64;
        let mut target = budget.min(bands.peak() as f64) * AIM;
        // Targets between these have not been ruled out.
        let (mut low, mut high) = (0.0, bands.peak() as f64);
        let (mut tried, mut fastest): (Vec<(u64, Option<Cost>)>, _) = (Vec::new(), None);
        for _ in 0..MOST_TARGETS {
            let Some(Banded { model, stretches, peak }) = bands.within(target as u64) else {
                break;
            };
            let known = tried.iter().find(|&&(other, _)| other == peak).map(|&(_, cost)| cost);
            let cost = known.unwrap_or_else(|| {
                let prepared = prepare(&model)?;
                let shorter = shrink::shorten_lifetimes(&prepared).map(Model::detached);
                let plural = if stretches == 1 { "" } else { "es" };
                let mut changes = vec![format!("{stretches} stretch{plural} computed in bands")];
                changes.extend(shorter.is_some().then(|| SHORTER.into()));
                let graph = shorter.unwrap_or_else(|| prepared.detached());
                let cost = self.try_smallest(&graph, &changes)?;
                if cost == self.best_cost() {
                    fastest = Some((graph, changes, cost));
                }
                Some(cost)
            });
            tracing::debug!(target, peak, stretches, ?cost, "tried bands");
            tried.push((peak, cost));
            let room = cost.map_or(AIM, |cost| budget / cost.sram as f64);
            if room >= 1.0 {
                low = target;
                target = (peak as f64 * room * AIM).max(target / AIM);
            } else {
                high = target;
                target = target.min(peak as f64) * room.max(0.5) * AIM;
            }
            if !(low..high).contains(&target) {
                target = low.midpoint(high);
            }
            let is_fast = self.best_cost().cycles as f64 <= self.first.cycles as f64 * FAST_ENOUGH;
            // The last build is for the arena.
            let is_spent = self.builds_left <= usize::from(self.fits());
            if is_spent || low >= high * AIM || self.fits() && is_fast {
                break;
            }
        }
        if let Some((graph, changes, cost)) = fastest {
            self.spend_the_rest(&graph, &changes, cost);
        }
    }

    fn try_graph(&mut self, graph: &Model<'_>, changes: &[String]) {
        if let Some(smallest) = self.try_smallest(graph, changes) {
            self.spend_the_rest(graph, changes, smallest);
        }
    }

    fn try_smallest(&mut self, graph: &Model<'_>, changes: &[String]) -> Option<Cost> {
        let flags = ["--optimise".into(), "Size".into()];
        self.try_build(graph, changes, if self.goal.may_tune { &flags } else { &[] })
    }

    /// Lets Vela use what the `smallest` build of `graph` leaves of the budget.
    fn spend_the_rest(&mut self, graph: &Model<'_>, changes: &[String], smallest: Cost) {
        let (budget, mut arena) = (self.goal.sram, self.goal.sram);
        if !self.goal.may_tune || smallest.sram >= budget {
            return;
        }
        for _ in 0..ARENA_TRIES {
            let flags = ["--arena-cache-size".into(), arena.to_string()];
            match self.try_build(graph, changes, &flags) {
                Some(cost) if cost.sram > budget && cost.cycles < smallest.cycles => {
                    // An arena that Vela did not fill must come down by more than the excess.
                    let step = cost.sram - budget + (budget - smallest.sram) / 4;
                    arena = arena.saturating_sub(step).max(1);
                }
                _ => break,
            }
        }
    }

    fn try_build(
        &mut self,
        graph: &Model<'_>,
        changes: &[String],
        flags: &[String],
    ) -> Option<Cost> {
        self.builds_left = self.builds_left.checked_sub(1)?;
        let (built, cost) = (self.build)(graph, flags)?;
        let rank = |cost: Cost| (cost.sram.saturating_sub(self.goal.sram), cost.cycles, cost.sram);
        if rank(cost) < rank(self.best_cost()) {
            let tuning = (!flags.is_empty()).then(|| format!("Vela's `{}`", flags.join(" ")));
            let how: Vec<String> = changes.iter().cloned().chain(tuning).collect();
            self.best = Some(Fit { built, cost, how: format!("with {}", how.join(", and ")) });
        }
        Some(cost)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    const FIRST: Cost = Cost { sram: 90_000, cycles: 100 };
    const WIDE: &str = "%wide: i8[1,32,32,64] = tile %x: i8[1,32,32,1], shape(1,1,1,64)
        %y: i8[1,16,16,64] = max_pool2d %wide {kernel = [2,2], stride = [2,2]}
        output %y";

    /// Searches with a stand-in for Vela, and counts its runs.
    fn search_with(
        goal: &Goal,
        vela: impl Fn(&Model<'_>, &[String]) -> Cost,
    ) -> (Option<Fit<()>>, usize) {
        let (mut model, runs) = (Model::from_text(WIDE).unwrap(), Cell::new(0));
        model.mark_origins();
        let fit =
            search(&model, &model, FIRST, goal, &|model| Some(model.clone()), &|model, flags| {
                runs.set(runs.get() + 1);
                Some(((), vela(model, flags)))
            });
        (fit, runs.get())
    }

    fn goal(sram: u64, may_tune: bool, may_edit: bool) -> Goal {
        Goal { sram, npu: Npu::default(), may_tune, may_edit }
    }

    fn peak(model: &Model<'_>) -> u64 {
        alive_at_peak(model).iter().map(|(_, bytes)| bytes).sum()
    }

    #[test]
    fn the_arena_comes_down_until_the_build_fits() {
        let (fit, _) =
            search_with(&goal(50_000, true, true), |_, flags| match flags[1].parse::<u64>() {
                Ok(arena) => Cost { sram: arena + 3000, cycles: 150 },
                Err(_) => Cost { sram: 30_000, cycles: 200 },
            });
        let fit = fit.unwrap();
        assert_eq!(fit.cost, Cost { sram: 45_000, cycles: 150 });
        assert_eq!(fit.how, "with Vela's `--arena-cache-size 42000`");
    }

    #[test]
    fn the_graph_changes_only_with_leave_and_the_users_flags_stand() {
        let vela = |model: &Model<'_>, flags: &[String]| {
            assert!(flags.is_empty());
            Cost { sram: peak(model) + 8000, cycles: 120 }
        };
        assert!(matches!(search_with(&goal(50_000, false, false), vela), (None, 0)));
        let fit = search_with(&goal(50_000, false, true), vela).0.unwrap();
        assert!(fit.cost.sram <= 50_000, "{:?}", fit.cost);
        assert_eq!(fit.how, "with 1 stretch computed in bands");
    }

    #[test]
    fn a_hopeless_search_ends_with_the_smallest_build() {
        let smallest = Cell::new(u64::MAX);
        let (fit, runs) = search_with(&goal(1000, true, true), |model, _| {
            smallest.set(smallest.get().min(peak(model)));
            Cost { sram: peak(model), cycles: 500 }
        });
        assert_eq!(fit.unwrap().cost.sram, smallest.get());
        assert!(smallest.get() < 30_000 && runs <= MOST_BUILDS);
    }
}
