//! How each tensor is stored: over which other, in bricks or not, and whether it could roll.

use std::ops::Range;

use itertools::Itertools;
use num_integer::lcm;

use crate::isa::BRICK;
use crate::npu::Ports;
use crate::npu::graph::{Graph, Layer, TensorId, View, Work};

/// The memory of a tensor, and of those that are computed in place over it.
#[derive(Clone, Debug, Default)]
pub(in crate::npu) struct Store {
    /// With all its rows, as stored. It is 0 for a constant, and for a tensor in another's store.
    pub size: u64,
    /// Only if no row of a view reaches from one row of the tensor into the next.
    pub rows: Option<Rows>,
    pub is_port: bool,
}

#[derive(Clone, Copy, Debug)]
pub(in crate::npu) struct Rows {
    /// The bytes of a row as views count them, and as it is stored.
    pub length: i64,
    pub pitch: i64,
    /// The bytes of a pixel as views count them, if the format is NHCWB16.
    pub bricks: Option<i64>,
    /// Whether some views take one of its rows as several, as after a RESHAPE.
    pub is_divided: bool,
}

pub(in crate::npu) struct Stores {
    /// By tensor: the one that owns its store.
    pub hosts: Vec<TensorId>,
    pub stores: Vec<Store>,
}

impl Stores {
    pub fn of(graph: &Graph, ports: &Ports) -> Self {
        let hosts = hosts(graph, ports);
        let mut views: Vec<Vec<(View, bool)>> = vec![Vec::new(); hosts.len()];
        for layer in &graph.layers {
            layer.reads().for_each(|view| views[hosts[view.tensor]].push((*view, false)));
            views[hosts[layer.output.tensor]].push((layer.output, true));
        }
        let mut stores = vec![Store::default(); hosts.len()];
        graph.inputs.iter().chain(&graph.outputs).for_each(|&it| stores[hosts[it]].is_port = true);
        for (id, store) in stores.iter_mut().enumerate() {
            let tensor = &graph.tensors[id];
            if hosts[id] == id && tensor.data.is_none() {
                store.rows = rows(tensor.size as i64, &views[id], store.is_port);
                let padded = |rows: Rows| tensor.size / rows.length as u64 * rows.pitch as u64;
                store.size = store.rows.map_or(tensor.size, padded);
            }
        }
        Self { hosts, stores }
    }

    pub fn of_view(&self, view: &View) -> &Store {
        &self.stores[self.hosts[view.tensor]]
    }

    /// The stored bytes that `view` lies among, if all rows are stored.
    pub fn span(&self, view: &View) -> Range<i64> {
        let store = self.of_view(view);
        match store.rows {
            Some(Rows { length, pitch, bricks, is_divided: false })
                if bricks.is_some() || length < store.size as i64 =>
            {
                let first = view.offset / length;
                first * pitch..(first + view.shape[0] as i64) * pitch
            }
            _ => view.span(),
        }
    }
}

/// An elementwise layer writes over an operand that nothing else reads.
fn hosts(graph: &Graph, ports: &Ports) -> Vec<TensorId> {
    let mut reads = vec![0; graph.tensors.len()];
    graph.layers.iter().flat_map(Layer::reads).for_each(|view| reads[view.tensor] += 1);
    let kept = graph
        .inputs
        .iter()
        .zip(&ports.inputs)
        .filter(|(_, port)| !port.is_spent || port.state.is_some());
    kept.map(|(input, _)| input).chain(&graph.outputs).for_each(|&tensor| reads[tensor] += 1);
    // A variable's next value has to wait for the old one's place, so it starts in no other's.
    let states: Vec<TensorId> = graph
        .outputs
        .iter()
        .zip(&ports.outputs)
        .filter(|it| it.1.is_some())
        .map(|it| *it.0)
        .collect();
    let mut hosts = (0..graph.tensors.len()).collect_vec();
    for layer in graph.layers.iter().filter(|it| matches!(it.work, Work::Elementwise { .. })) {
        let output = &layer.output;
        let is_twin = |view: &View| {
            (view.offset, view.shape, view.steps()) == (0, output.shape, output.steps())
                && [view, output].iter().all(|it| graph.tensors[it.tensor].size == output.bytes())
                && view.element.bytes == output.element.bytes
        };
        let is_free = |view: &&View| {
            let own = layer.reads().filter(|other| other.tensor == view.tensor && is_twin(other));
            !graph.is_constant(view) && own.count() == reads[view.tensor]
        };
        if let Some(operand) =
            layer.reads().find(is_free).filter(|_| !states.contains(&output.tensor))
        {
            hosts[output.tensor] = hosts[operand.tensor];
        }
    }
    hosts
}

/// `views` are all those of a store of `size` bytes, each with whether it is written.
fn rows(size: i64, views: &[(View, bool)], is_port: bool) -> Option<Rows> {
    let steps = |axis: usize| {
        views.iter().map(move |(view, _)| view.steps()[axis]).filter(|&step| step != 0)
    };
    let is_whole = |bytes: i64| bytes > 0 && size % bytes == 0;
    steps(0).all(is_whole).then_some(())?;
    let stepped = steps(0).reduce(lcm).unwrap_or(size);
    // A view of one row may be a band of many of the others'.
    let lines = views.iter().filter(|(view, _)| view.shape[0] == 1);
    let bands = lines.map(|(view, _)| view.bytes() as i64).filter(|&bytes| bytes > stepped);
    let length = bands.filter(|&bytes| is_whole(bytes)).fold(stepped, lcm);
    let is_in_a_row = |view: &View| {
        let Range { start, end } = view.cut(0, 0..1).span();
        let own = if view.steps()[0] == 0 { length } else { view.strides[0] };
        start == view.offset && start % own + end - start <= own
    };
    views.iter().all(|(view, _)| is_in_a_row(view)).then_some(())?;
    let is_divided = steps(0).any(|step| step != length);

    let width =
        views.iter().map(|(view, _)| i64::from(view.element.bytes)).all_equal_value().ok()?;
    let brick = BRICK as i64 * width;
    let padded = |pixel: i64| (pixel + brick - 1) / brick * brick;
    // Bricks move in longer bursts, which is worth a seventh more memory.
    let pixel = steps(1).all_equal_value().ok().filter(|&pixel| pixel > 0 && !is_divided);
    let bricks = pixel.filter(|&pixel| {
        let is_aligned = |(view, is_written): &(View, bool)| {
            let (start, end) = (view.offset % pixel, view.offset % pixel + view.pixel_bytes());
            start % brick == 0 && (end == pixel || end < pixel && (!is_written || end % brick == 0))
        };
        !is_port
            && pixel < length
            && length % pixel == 0
            && 7 * padded(pixel) <= 8 * pixel
            && views.iter().all(is_aligned)
    });
    Some(Rows {
        length,
        pitch: bricks.map_or(length, |pixel| length / pixel * padded(pixel)),
        bricks,
        is_divided,
    })
}
