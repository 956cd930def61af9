//! Chooses the order of a graph's branches.

use itertools::Itertools;

use super::stores::Stores;
use crate::ir::HashMap;
use crate::npu::graph::{Graph, LayerId};

/// The greedy order chooses among so many of the layers that became ready last.
const CHOICES: usize = 32;

/// For each layer and each of its operands: the layers that write what it reads.
pub(super) fn sources(graph: &Graph) -> Vec<Vec<(usize, LayerId)>> {
    let mut writers: Vec<Vec<LayerId>> = vec![Vec::new(); graph.tensors.len()];
    let of_layer = |id: LayerId| {
        let layer = &graph.layers[id];
        let pairs = layer.reads().enumerate().flat_map(|(operand, view)| {
            let earlier = writers[view.tensor].iter().copied();
            earlier
                .filter(|&it| graph.layers[it].output.may_meet(view))
                .map(move |it| (operand, it))
        });
        let pairs = pairs.collect();
        writers[layer.output.tensor].push(id);
        pairs
    };
    (0..graph.layers.len()).map(of_layer).collect()
}

/// Of three orders, takes the one that keeps the least alive: at its peak, and then on average.
pub(super) fn improve(graph: &mut Graph, stores: &Stores, states: &[[usize; 2]]) {
    let mut sources: Vec<Vec<LayerId>> =
        sources(graph).iter().map(|all| all.iter().map(|it| it.1).unique().collect()).collect();
    // A variable's next value waits until the old one has been read.
    let next: HashMap<_, _> = states
        .iter()
        .map(|&[old, new]| (graph.inputs[old], stores.hosts[graph.outputs[new]]))
        .collect();
    let mut readers = HashMap::<_, Vec<LayerId>>::default();
    for (id, layer) in graph.layers.iter().enumerate() {
        let earlier = readers.get(&stores.hosts[layer.output.tensor]).into_iter().flatten();
        sources[id] = sources[id].iter().chain(earlier).copied().unique().collect();
        for new in layer.reads().filter_map(|view| next.get(&view.tensor)) {
            readers.entry(*new).or_default().push(id);
        }
    }
    let touched =
        |id: LayerId| graph.layers[id].views().map(|view| stores.hosts[view.tensor]).unique();
    let mut uses = vec![0; graph.tensors.len()];
    (0..sources.len()).flat_map(touched).for_each(|host| uses[host] += 1);
    graph.outputs.iter().for_each(|&output| uses[stores.hosts[output]] += 1);
    let mut start = Memory { stores, uses, is_born: vec![false; graph.tensors.len()] };
    graph.inputs.iter().for_each(|&input| start.is_born[input] = true);
    // A variable has its place throughout, so reading it early frees nothing.
    for (&old, &new) in &next {
        start.uses[old] += 1;
        start.is_born[new] = true;
    }

    let cost = |order: &Vec<LayerId>| {
        let (mut memory, mut alive, mut peak, mut sum) = (start.clone(), 0, 0, 0);
        for &id in order {
            let (born, freed) = memory.run(touched(id));
            (peak, sum) = (peak.max(alive + born), sum + alive + born);
            alive += born - freed;
        }
        (peak, sum)
    };
    let greedy = {
        let mut readers = vec![Vec::new(); sources.len()];
        (0..sources.len()).for_each(|id| sources[id].iter().for_each(|&it| readers[it].push(id)));
        let mut waits = sources.iter().map(Vec::len).collect_vec();
        let mut ready = (0..waits.len()).rev().filter(|&id| waits[id] == 0).collect_vec();
        let (mut memory, mut order) = (start.clone(), Vec::new());
        while let Some(at) = (0..ready.len()).rev().take(CHOICES).min_by_key(|&at| {
            let (born, freed) = memory.change(touched(ready[at]));
            born - freed
        }) {
            let id = ready.remove(at);
            memory.run(touched(id));
            order.push(id);
            for &reader in readers[id].iter().rev() {
                waits[reader] -= 1;
                ready.extend((waits[reader] == 0).then_some(reader));
            }
        }
        order
    };
    let orders = [depth_first(&sources), greedy, (0..sources.len()).collect()];
    let best = orders.into_iter().min_by_key(cost).unwrap_or_default();
    graph.layers = best.into_iter().map(|id| graph.layers[id].clone()).collect();
}

/// Each layer comes as late as it can, which keeps a branch together.
fn depth_first(sources: &[Vec<LayerId>]) -> Vec<LayerId> {
    let mut is_read = vec![false; sources.len()];
    sources.iter().flatten().for_each(|&id| is_read[id] = true);
    let mut pending =
        (0..sources.len()).rev().filter(|&id| !is_read[id]).map(|id| (id, false)).collect_vec();
    let (mut is_seen, mut order) = (vec![false; sources.len()], Vec::new());
    while let Some((id, is_ready)) = pending.pop() {
        if is_ready {
            order.push(id);
        } else if !std::mem::replace(&mut is_seen[id], true) {
            pending.push((id, true));
            pending.extend(sources[id].iter().sorted().rev().map(|&source| (source, false)));
        }
    }
    order
}

#[derive(Clone)]
struct Memory<'s> {
    stores: &'s Stores,
    /// By host: the layers that are still to touch it.
    uses: Vec<usize>,
    is_born: Vec<bool>,
}

impl Memory<'_> {
    /// The bytes that a layer which touches `hosts` brings to life, and those that it frees.
    fn change(&self, hosts: impl Iterator<Item = usize>) -> (i64, i64) {
        hosts.fold((0, 0), |(born, freed), host| {
            let size = self.stores.stores[host].size as i64;
            (
                born + size * i64::from(!self.is_born[host]),
                freed + size * i64::from(self.uses[host] == 1),
            )
        })
    }

    fn run(&mut self, hosts: impl Iterator<Item = usize> + Clone) -> (i64, i64) {
        let change = self.change(hosts.clone());
        for host in hosts {
            self.is_born[host] = true;
            self.uses[host] -= 1;
        }
        change
    }
}
