//! Picks one build from the curve of SRAM against cycles, and holds it to the limits.

use itertools::Itertools;

use super::link::{self, Linked, Task, Tasks};
use super::prepare::Pure;
use super::setup::Setup;
use super::{Compiled, Error, Goal, Options, Tradeoff, account};
use crate::diag::printable;

/// By default, less SRAM is worth so many more cycles than the fewest.
const FOR_SPEED: f64 = 1.02;
/// The same under [`Goal::Size`]. It comes to about 1.15 times the cycles of Vela's default.
const FOR_SIZE: f64 = 1.5;
/// Nor may the commands of thin stripes take more flash than this, beside the build with least.
const MOST_FLASH: f64 = 1.5;
const FREE_FLASH: f64 = 16_384.0;
/// The curve of a model of several parts has at most so many points.
const MAX_POINTS: usize = 24;
/// How many tensors a refusal names.
const NAMED_TENSORS: usize = 6;

/// The build that the options ask for, or the one nearest to it, and the curve.
pub(super) fn choose<'t>(
    pure: &'t Pure<'_>,
    tasks: &'t Tasks,
    setup: &Setup<'_>,
) -> Result<(Linked<'t>, Vec<Tradeoff>), Error> {
    let parts = tasks.values().flatten().filter_map(Task::part);
    let floor = parts.clone().filter_map(|part| part.schedules().first()).map(|it| it.sram).max();
    let levels =
        parts.flat_map(|part| part.schedules()).map(|it| it.sram).filter(|&it| Some(it) >= floor);
    let levels = levels.chain([floor.unwrap_or(0)]).sorted().dedup().collect_vec();
    let thinned =
        (0..MAX_POINTS).map(|point| levels[point * (levels.len() - 1) / (MAX_POINTS - 1)]);
    let mut builds = Vec::new();
    for level in thinned.dedup() {
        let linked = link::link(&pure.model, &pure.variables, tasks, setup, level)?;
        let memories = account::memories(&linked.program, &setup.board);
        let (sram, flash) = (memories[0].bytes, memories[memories.len() - 1].bytes);
        builds.push((Tradeoff { sram, cycles: linked.cycles(), flash }, linked));
    }
    builds.sort_by_key(|(cost, _)| (cost.sram, cost.cycles));
    let mut fewest = u64::MAX;
    builds.retain(|(cost, _)| {
        let is_faster = cost.cycles < fewest;
        fewest = fewest.min(cost.cycles);
        is_faster
    });
    let curve = builds.iter().map(|build| build.0).collect_vec();
    Ok((builds.swap_remove(pick(&curve, setup)).1, curve))
}

/// `curve` goes from the smallest build to the fastest.
fn pick(curve: &[Tradeoff], setup: &Setup<'_>) -> usize {
    let Options { max_sram, max_flash, max_cycles, .. } = *setup.options;
    let mut left = (0..curve.len()).collect_vec();
    // A limit that no build meets leaves the one that comes nearest.
    let mut keep = |limit: Option<u64>, cost: fn(&Tradeoff) -> u64| {
        let least = left.iter().map(|&at| cost(&curve[at])).min().unwrap_or(0);
        left.retain(|&at| limit.is_none_or(|limit| cost(&curve[at]) <= limit.max(least)));
    };
    keep(max_sram, |it| it.sram);
    keep(max_flash, |it| it.flash);
    keep(max_cycles, |it| it.cycles);
    let is_scratch = !setup.board.has_weights_in_sram();
    keep(setup.board.arena_cache_size.filter(|_| is_scratch), |it| it.sram);
    let fastest = left[left.len() - 1];
    let least_flash = left.iter().map(|&at| curve[at].flash).min().unwrap_or(0);
    let slack = match setup.goal {
        Goal::Size => FOR_SIZE,
        Goal::Performance if max_sram.is_some() => 1.0,
        Goal::Performance => FOR_SPEED,
    };
    let is_enough = |&at: &usize| {
        curve[at].cycles as f64 <= slack * curve[fastest].cycles as f64
            && curve[at].flash as f64 <= MOST_FLASH * least_flash as f64 + FREE_FLASH
    };
    left.into_iter().find(is_enough).unwrap_or(fastest)
}

/// Fails if `compiled`, which `linked` became, is over a limit.
pub(super) fn enforce(
    compiled: &Compiled,
    linked: &Linked<'_>,
    options: &Options,
) -> Result<(), Error> {
    let needs = [
        ("bytes of SRAM", compiled.sram, options.max_sram),
        ("bytes of flash", compiled.flash(), options.max_flash),
        ("cycles", compiled.cycles, options.max_cycles),
    ];
    let excess = needs.map(|(unit, needed, limit)| {
        let limit = limit.filter(|&limit| needed > limit)?;
        Some(format!("{needed} {unit}, {} over the limit of {limit}", needed - limit))
    });
    let is_too_large = excess[0].is_some();
    let excess: Vec<_> = excess.into_iter().flatten().collect();
    if excess.is_empty() {
        return Ok(());
    }
    let mut message = format!("the model needs {}", excess.join(", and "));
    if is_too_large {
        let alive = linked.alive_at_peak(&compiled.source).into_iter().take(NAMED_TENSORS);
        let mut named =
            alive.map(|(name, bytes)| format!("{} ({bytes} bytes)", printable(&name, 80)));
        message += &format!("; no plan needs less. Alive at the peak: {}", named.join(", "));
    }
    let may_optimize = options.auto || options.rewrite.optimize;
    Err(Error::OverBudget {
        message,
        optimizing_may_help: !may_optimize
            && (is_too_large || compiled.cycles > options.max_cycles.unwrap_or(u64::MAX)),
    })
}
