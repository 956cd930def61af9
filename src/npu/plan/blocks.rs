//! Chooses the block of an operation by what the timeline says it takes.

use smallvec::SmallVec;

use crate::isa::{BRICK, Board, Kernel, LARGEST_BLOCK};
use crate::sim::time::Price;

/// For each height and depth, so many of the widest blocks that fit are priced.
const WIDTHS: usize = 3;

/// Gives `kernel` its fastest block. Returns its price, and its cycles behind a like operation.
pub(super) fn choose(board: &Board, kernel: &mut Kernel) -> (Price, f64) {
    let chip = board.chip();
    let [heights, widths] = [0, 1].map(|axis| sizes(kernel, axis, chip.micro_block[axis]));
    let whole = kernel.ofm.shape[2].next_multiple_of(chip.micro_block[2] * chip.cores);
    let mut depths = sizes(kernel, 2, BRICK);
    depths.retain(|depth| *depth < whole);
    depths.insert_many(0, (whole <= LARGEST_BLOCK[2]).then_some(whole));

    let mut best = None::<(f64, [usize; 3], Price, f64)>;
    for (&depth, &height) in itertools::iproduct!(&depths, &heights) {
        let mut priced = 0;
        for &width in &widths {
            kernel.block = [height, width, depth];
            if priced == WIDTHS || kernel.fit_buffers(chip).is_none() {
                continue;
            }
            priced += 1;
            let price = Price::of_kernel(board, kernel);
            // Only an operation of several blocks can start while the one before it ends.
            let blockdep = if kernel.blocks().iter().product::<usize>() >= 4 { 2 } else { 0 };
            let cycles = price.after(&price, blockdep);
            // The memories also serve the fetching of commands and weights.
            let score = cycles + price.busy.iter().sum::<f64>() / 32.0;
            if best.is_none_or(|best| score < best.0) {
                best = Some((score, kernel.block, price, cycles));
            }
        }
    }
    let (_, block, price, cycles) = best.expect("SHRAM has room for the smallest block");
    kernel.block = block;
    (price, cycles)
}

/// The multiples of `step` that cut an axis most evenly into some number of parts, largest first.
fn sizes(kernel: &Kernel, axis: usize, step: usize) -> SmallVec<[usize; 16]> {
    let (all, mut sizes) = (kernel.ofm.shape[axis], SmallVec::new());
    let mut most = LARGEST_BLOCK[axis];
    while most >= step {
        let size = all.div_ceil(all.div_ceil(most)).next_multiple_of(step);
        sizes.push(size);
        most = (size - step).min(size * 7 / 8 / step * step);
    }
    sizes
}
