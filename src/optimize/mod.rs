//! `--optimize`: exact rewrites that lower Vela's cycle estimate.
//!
//! A rewrite only proposes: it builds a replacement that it has shown to be equal, by trying every
//! case or by moving elements alone. [`trial`] then keeps the proposal if the operators round it
//! [cost](cost) less and raise no new [doubts].

mod bounds;
mod cone;
mod cost;
mod doubts;
mod emit;
mod excerpt;
mod function;
mod graph;
mod rescaling;
mod rewrites;
#[cfg(test)]
mod tests;
mod trial;

use crate::ir::{Model, Value};
use graph::Graph;

/// One change can open the way for another, but real graphs settle in two or three rounds.
const MAX_ROUNDS: usize = 12;

/// How often a rewrite was applied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Change {
    pub name: &'static str,
    pub summary: &'static str,
    pub count: usize,
}

/// Makes a model that the U55 can run cheaper, with the same outputs for every defined input.
///
/// A model with variables is returned as it is, because the order of its operators has a meaning.
pub(crate) fn optimize(mut model: Model<'_>) -> (Model<'_>, Vec<Change>) {
    let main = model.main_id().filter(|&id| !model[id].values.iter().any(Value::is_variable));
    let Some(main) = main else { return (model, Vec::new()) };
    let mut graph = Graph::new(std::mem::take(&mut model[main]));
    let mut counts = vec![0; rewrites::ALL.len()];
    let mut idle = 0;
    for (index, rewrite) in rewrites::ALL.iter().enumerate().cycle().take(MAX_ROUNDS * counts.len())
    {
        let applied = rewrite.run(&mut graph);
        counts[index] += applied;
        idle = if applied == 0 { idle + 1 } else { 0 };
        if idle == counts.len() {
            break;
        }
        if applied > 0 {
            graph = Graph::new(graph.into_block());
        }
    }
    model[main] = graph.into_block();
    let changes = rewrites::ALL.iter().zip(counts).filter(|&(_, count)| count > 0);
    let changes = changes.map(|(it, count)| Change { name: it.name, summary: it.summary, count });
    (model, changes.collect())
}
