//! Which operators of a model are worth drawing.

use std::collections::VecDeque;

use crate::diag::Report;
use crate::ir::Site;
use crate::ir::{BlockId, HashMap, HashSet, Model, OpKind, Wiring};

/// A model with findings is drawn whole up to this many operators.
const SMALL: usize = 24;
/// The most operators drawn of a model without findings.
const MOST: usize = 200;
/// The most operators drawn around findings, and how many steps from one they may be.
const NEIGHBOURHOOD: usize = 60;
const RADIUS: usize = 2;
/// The most places of one finding that are drawn, so that one cause does not crowd out the rest.
const PLACES: usize = 4;

pub(super) struct Selection {
    pub drawn: HashSet<Site>,
    /// Says what was left out, if anything.
    pub caption: Option<String>,
}

pub(super) fn select(
    model: &Model<'_>,
    wirings: &HashMap<BlockId, Wiring>,
    report: &Report,
) -> Selection {
    let is_step = |site: &Site| {
        !matches!(model[site.block][site.op].kind, OpKind::Const | OpKind::ConstShape)
    };
    let steps = || {
        let sites = |block| wirings[&block].order().iter().map(move |&op| Site { block, op });
        model.blocks().flat_map(move |(block, _)| sites(block)).filter(is_step)
    };
    let exists =
        |site: &Site| wirings.get(&site.block).is_some_and(|it| site.op.index() < it.order().len());
    let places = report.findings.iter().flat_map(|it| it.sites().filter(exists).take(PLACES));
    let faulty: Vec<_> = places.take(NEIGHBOURHOOD).collect();

    let total = steps().count();
    let (drawn, which) = match faulty.is_empty() || total <= SMALL {
        true => (steps().take(MOST).chain(faulty).collect(), "from the start"),
        false => (surroundings(model, wirings, faulty, is_step), "around the findings"),
    };
    let shown = drawn.iter().filter(|site| is_step(site)).count();
    let caption = (shown < total)
        .then(|| format!("{shown} of {total} operators, {which}; constants are not counted"));
    Selection { drawn, caption }
}

/// Breadth first, so that every fault is drawn before any neighbour.
fn surroundings(
    model: &Model<'_>,
    wirings: &HashMap<BlockId, Wiring>,
    faulty: Vec<Site>,
    is_step: impl Fn(&Site) -> bool,
) -> HashSet<Site> {
    let mut drawn: HashSet<_> = faulty.iter().copied().collect();
    let mut queue: VecDeque<_> = faulty.into_iter().map(|site| (site, 0)).collect();
    while let Some((Site { block, op }, distance)) = queue.pop_front() {
        let (wiring, op) = (&wirings[&block], &model[block][op]);
        let before = op.inputs.iter().filter_map(|&value| wiring.producer(value));
        let after = op.outputs.iter().flat_map(|&value| wiring.consumers(value)).copied();
        for site in before.chain(after).map(|op| Site { block, op }).filter(&is_step) {
            if distance == RADIUS || drawn.len() >= NEIGHBOURHOOD {
                break;
            }
            if drawn.insert(site) {
                queue.push_back((site, distance + 1));
            }
        }
    }
    drawn
}
