//! The order in which one core takes its weights, with the zeros that fill its micro-blocks.

use super::Arrangement;
use crate::isa::{KERNEL_PIECE, Order};

/// The input channels of a micro-block.
const MICRO_INPUTS: usize = 8;

/// A weight as the stream has it: the magnitude, above the sign.
pub(super) fn code(weight: i16) -> u16 {
    debug_assert!(weight.unsigned_abs() < 256);
    weight.unsigned_abs() << 1 | u16::from(weight < 0)
}

/// The loops of one core.
pub(super) struct Loops {
    /// For each block of output channels, the first channel of each micro-block.
    blocks: Vec<Vec<usize>>,
    /// For each piece of the kernel, its taps. `None` is padding.
    pieces: Vec<Vec<Option<usize>>>,
    /// The input channels that pass before the next piece, and before the next tap.
    inputs_per_piece: usize,
    inputs_per_tap: usize,
    /// The weights of one output channel in a micro-block.
    row: usize,
    shape: [usize; 4],
    micro_depth: usize,
    cores: usize,
}

impl Loops {
    pub fn new(shape: [usize; 4], arrangement: &Arrangement, core: usize) -> Self {
        let &Arrangement { traversal, block_depth, ifm_bytes, dilation, micro_depth, cores } =
            arrangement;
        let [outputs, height, width, _] = shape;
        let (inputs_per_piece, inputs_per_tap, tap_multiple) = match traversal {
            Order::DepthFirst => (32 / ifm_bytes, 32 / ifm_bytes, 1),
            Order::KernelFirst => (16, MICRO_INPUTS, 4 / ifm_bytes),
            Order::Depthwise => (1, 1, 4),
        };
        // The cores take turns at the channels.
        let own: Vec<_> = (core..outputs).step_by(cores).filter(|_| core < cores).collect();
        let own_depth = block_depth.saturating_sub(core).div_ceil(cores).max(1);
        let micro_blocks = |block: &[usize]| block.iter().copied().step_by(micro_depth).collect();
        let [rows, columns] = dilation.map(|dilation| KERNEL_PIECE / dilation);
        let mut pieces = Vec::new();
        for top in (0..height).step_by(rows) {
            for left in (0..width).step_by(columns) {
                let mut taps = Vec::new();
                for y in top..height.min(top + rows) {
                    taps.extend((left..width.min(left + columns)).map(|x| Some(y * width + x)));
                }
                taps.resize(taps.len().next_multiple_of(tap_multiple), None);
                pieces.push(taps);
            }
        }
        Self {
            blocks: own.chunks(own_depth).map(micro_blocks).collect(),
            pieces,
            inputs_per_piece,
            inputs_per_tap,
            row: inputs_per_tap.min(MICRO_INPUTS),
            shape,
            micro_depth,
            cores,
        }
    }

    /// How often a micro-block of output channels goes through the whole kernel.
    fn passes(&self) -> usize {
        let micro_blocks: usize = self.blocks.iter().map(Vec::len).sum();
        micro_blocks * self.shape[3].div_ceil(self.inputs_per_tap)
    }

    /// The number of weights, with padding.
    pub fn len(&self) -> usize {
        let taps: usize = self.pieces.iter().map(Vec::len).sum();
        self.passes() * taps * self.micro_depth * self.inputs_per_tap
    }

    /// About the number of stretches of padding.
    pub fn gaps(&self) -> usize {
        let [outputs, height, width, inputs] = self.shape;
        let micro_blocks: usize = self.blocks.iter().map(Vec::len).sum();
        let padded_pieces = self.pieces.iter().filter(|taps| taps.ends_with(&[None])).count();
        let per_tap = |is_short: bool, gaps: usize| usize::from(is_short) * gaps * height * width;
        self.passes() * padded_pieces
            + per_tap(inputs % self.inputs_per_tap != 0, micro_blocks)
            + per_tap(inputs % self.row != 0, micro_blocks * (self.micro_depth - 1))
            + per_tap(outputs % (self.micro_depth * self.cores) != 0, inputs.div_ceil(self.row))
    }

    /// The [`code`] of each weight.
    pub fn codes(&self, filters: &[i16]) -> Vec<u16> {
        let inputs = self.shape[3];
        let mut codes = vec![0; self.len()];
        let mut rest = codes.chunks_exact_mut(self.micro_depth * self.inputs_per_tap);
        for block in &self.blocks {
            for first in (0..inputs).step_by(self.inputs_per_piece) {
                let end = inputs.min(first + self.inputs_per_piece);
                for taps in &self.pieces {
                    for input in (first..end).step_by(self.inputs_per_tap) {
                        for &output in block {
                            for (tap, target) in taps.iter().zip(&mut rest) {
                                if let Some(tap) = *tap {
                                    self.fill(target, filters, [output, tap, input]);
                                }
                            }
                        }
                    }
                }
            }
        }
        codes
    }

    /// Fills in the micro-blocks of one tap, from the given output and input channel on.
    fn fill(&self, target: &mut [u16], filters: &[i16], [output, tap, input]: [usize; 3]) {
        let [outputs, height, width, inputs] = self.shape;
        let micro_blocks = target.chunks_exact_mut(self.micro_depth * self.row);
        for (input, micro_block) in (input..inputs).step_by(self.row).zip(micro_blocks) {
            let rows = micro_block.chunks_exact_mut(self.row);
            for (output, row) in (output..outputs).step_by(self.cores).zip(rows) {
                let start = (output * height * width + tap) * inputs;
                let source = &filters[start + input..start + inputs];
                if let (Some(row), Some(source)) = (row.first_chunk_mut(), source.first_chunk()) {
                    *row = <[i16; MICRO_INPUTS]>::map(*source, code);
                } else {
                    row.iter_mut().zip(source).for_each(|(to, &weight)| *to = code(weight));
                }
            }
        }
    }
}
