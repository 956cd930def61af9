//! Scores an input by the values that it is the first to produce inside the model.
//!
//! A saturated layer produces the same two values again and again, and a table that is read at
//! one end hides its other entries. So for each channel of each narrow tensor this keeps the set
//! of values seen, and inputs that add to the sets are the ones to breed from.

use crate::interp::Tensor;
use crate::interp::plan::Graph;
use crate::ir::{DType, OpKind, ValueId};

/// Channels past this many share their sets.
const MOST_CHANNELS: usize = 256;
/// Of a larger tensor, only the first elements count.
const MOST_ELEMENTS: usize = 1 << 14;
/// One bit for each int8, or for each segment of an int16 TABLE.
type Seen = [u64; 8];

pub(super) struct Novelty {
    /// For each value, a set for each channel; none if it is not followed.
    seen: Vec<Vec<Seen>>,
    score: f64,
}

impl Novelty {
    pub(super) fn new(graph: &Graph<'_>) -> Self {
        let block = graph.block;
        let mut seen = vec![Vec::new(); block.values.len()];
        for op in graph.ops() {
            let (id, channels) = match op.kind {
                OpKind::Rescale => (op.outputs[0], op.output().dims.last().map_or(1, |&last| last)),
                OpKind::Table => (op.inputs[0], 1),
                _ => continue,
            };
            if matches!(block[id].dtype, DType::I8 | DType::I16) {
                seen[id.index()] = vec![Seen::default(); MOST_CHANNELS.min(channels as usize)];
            }
        }
        Self { seen, score: 0.0 }
    }

    pub(super) fn observe(&mut self, id: ValueId, tensor: &Tensor) {
        let sets = &mut self.seen[id.index()];
        if sets.is_empty() {
            return;
        }
        let shift = if tensor.dtype() == DType::I16 { 7 } else { 0 };
        let cells = &tensor.narrow()[..tensor.count().min(MOST_ELEMENTS)];
        let mut new = 0;
        for pixel in cells.chunks(sets.len()) {
            for (set, cell) in sets.iter_mut().zip(pixel) {
                let bit = (cell >> shift & 511) as usize;
                new += !set[bit / 64] >> (bit % 64) & 1;
                set[bit / 64] |= 1 << (bit % 64);
            }
        }
        self.score += new as f64 / cells.len() as f64;
    }

    /// The score of all that was observed since the last call.
    pub(super) fn take(&mut self) -> f64 {
        std::mem::take(&mut self.score)
    }
}
