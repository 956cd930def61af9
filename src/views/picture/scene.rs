//! Turns the selected operators into boxes and arrows.

use super::selection::select;
use super::{Node, Picture, labels};
use crate::diag::{Finding, Report};
use crate::ir::Site;
use crate::ir::{Block, BlockId, HashMap, HashSet, Model, OpId, ValueId, Wiring};

/// The most ports that are drawn.
const PORTS: usize = 64;
/// The most rows that all arrows together may span. Layout takes time for each, and they clutter.
const ARROW_ROWS: usize = 1500;
/// The most findings that the caption lists.
const CAPTIONS: usize = 8;

/// The findings of each operator, and of each port by its block's and its own name.
#[derive(Default)]
struct Marks<'r> {
    operators: HashMap<Site, Vec<&'r Finding>>,
    ports: HashMap<(Option<&'r str>, &'r str), Vec<&'r Finding>>,
}

impl<'r> Marks<'r> {
    fn of(report: &'r Report) -> Self {
        let mut marks = Self::default();
        for finding in &report.findings {
            for place in &finding.occurrences {
                let list = match (place.site, place.tensor.as_deref()) {
                    (Some(site), _) => marks.operators.entry(site).or_default(),
                    (None, Some(name)) => {
                        marks.ports.entry((place.block.as_deref(), name)).or_default()
                    }
                    (None, None) => continue,
                };
                if !list.last().is_some_and(|&last| std::ptr::eq(last, finding)) {
                    list.push(finding);
                }
            }
        }
        marks
    }
}

struct Scene<'r> {
    picture: Picture,
    drawn: HashSet<Site>,
    marks: Marks<'r>,
    /// The findings that some box shows.
    shown: HashSet<*const Finding>,
    ports: usize,
}

pub(super) fn build(model: &Model<'_>, report: &Report) -> Picture {
    let wirings = model.blocks().map(|(id, block)| (id, Wiring::of(block))).collect();
    let selection = select(model, &wirings, report);
    let is_whole = selection.caption.is_none();
    let mut scene = Scene {
        picture: Picture { caption: selection.caption.into_iter().collect(), ..Picture::default() },
        drawn: selection.drawn,
        marks: Marks::of(report),
        shown: HashSet::default(),
        ports: 0,
    };
    let main = model.main_id();
    for (id, block) in model.blocks() {
        let name = (main != Some(id)).then_some(&*block.name);
        scene.block(&Graph { id, block, name, wiring: &wirings[&id] }, is_whole);
    }
    let Scene { mut picture, shown, ports, .. } = scene;
    if ports > PORTS {
        picture.caption.push(format!("{} ports are not drawn", ports - PORTS));
    }
    drop_longest_arrows(&mut picture);
    let unshown = report.findings.iter().filter(|&it| !shown.contains(&std::ptr::from_ref(it)));
    picture.caption.extend(unshown.take(CAPTIONS).map(labels::headline));
    picture
}

struct Graph<'m> {
    id: BlockId,
    block: &'m Block<'m>,
    /// `None` for the entry graph.
    name: Option<&'m str>,
    wiring: &'m Wiring,
}

impl<'r> Scene<'r> {
    /// Adds boxes in an order of execution, so every arrow points to a later box.
    fn block(&mut self, graph: &Graph<'r>, is_whole: bool) {
        let &Graph { id, block, wiring, .. } = graph;
        let is_drawn = |op: &&OpId| self.drawn.contains(&Site { block: id, op: **op });
        let ops: Vec<OpId> = wiring.order().iter().filter(is_drawn).copied().collect();
        let read: HashSet<_> = ops.iter().flat_map(|&op| &block[op].inputs).collect();
        let mut sources: HashMap<ValueId, usize> = HashMap::default();
        for &input in block.inputs.iter().filter(|input| is_whole || read.contains(input)) {
            sources.extend(self.port("input", graph, input).map(|node| (input, node)));
        }
        for &op in &ops {
            let is_hidden = |value: &ValueId| {
                wiring.producer(*value).is_some()
                    && !block[*value].is_constant()
                    && !sources.contains_key(value)
            };
            let above = block[op].inputs.iter().any(is_hidden).then(|| self.add(labels::elided()));
            let node = self.operator(graph, op);
            let operands = block[op].inputs.iter().filter_map(|value| sources.get(value).copied());
            self.picture.edges.extend(operands.chain(above).map(|from| (from, node)));
            sources.extend(block[op].outputs.iter().map(|&value| (value, node)));
            let mut readers = block[op].outputs.iter().flat_map(|&value| wiring.consumers(value));
            if readers.any(|&op| !self.drawn.contains(&Site { block: id, op })) {
                let below = self.add(labels::elided());
                self.picture.edges.push((node, below));
            }
        }
        for output in block.outputs.iter().filter(|output| is_whole || sources.contains_key(output))
        {
            let node = self.port("output", graph, *output);
            self.picture.edges.extend(sources.get(output).copied().zip(node));
        }
    }

    fn operator(&mut self, graph: &Graph<'r>, op: OpId) -> usize {
        let mut node = labels::operator(graph.block.view(op));
        if let Some(findings) = self.marks.operators.get(&Site { block: graph.id, op }) {
            labels::mark(&mut node, findings, &graph.block[op].location);
            self.shown.extend(findings.iter().map(|&it| std::ptr::from_ref(it)));
        }
        self.add(node)
    }

    fn port(&mut self, role: &str, graph: &Graph<'r>, id: ValueId) -> Option<usize> {
        self.ports += 1;
        let value = (self.ports <= PORTS).then(|| &graph.block[id])?;
        let mut node = labels::port(role, value, graph.name);
        if let Some(findings) = self.marks.ports.get(&(graph.name, &*value.name)) {
            labels::mark(&mut node, findings, "");
            self.shown.extend(findings.iter().map(|&it| std::ptr::from_ref(it)));
        }
        Some(self.add(node))
    }

    fn add(&mut self, node: Node) -> usize {
        self.picture.nodes.push(node);
        self.picture.nodes.len() - 1
    }
}

/// Merges parallel arrows, and keeps the shortest ones that fit the budget.
fn drop_longest_arrows(Picture { nodes, edges, caption }: &mut Picture) {
    edges.sort_unstable();
    edges.dedup();
    let mut rows = vec![0; nodes.len()];
    for &(from, to) in edges.iter() {
        rows[to] = rows[to].max(rows[from] + 1);
    }
    let span = |&(from, to): &(usize, usize)| rows[to] - rows[from];
    edges.sort_by_key(span);
    let (mut spanned, all) = (0, edges.len());
    edges.retain(|edge| {
        spanned += span(edge);
        spanned <= ARROW_ROWS
    });
    edges.sort_unstable();
    if edges.len() < all {
        caption.push(format!("the longest {} of {all} arrows are not drawn", all - edges.len()));
    }
}
