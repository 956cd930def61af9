//! The rules that each operation has to keep by itself.
//!
//! The limits are those of `ethos_u55_constraints.cpp` and `SUPPORTED_OPS.md` in Vela.

use std::ops::Range;

use super::bytes::Bytes;
use super::{Findings, Rule, jobs};
use crate::isa::{
    Chip, Element, Family, Function, KERNEL_PIECE, Kernel, OUTPUT_BANKS, Operator, Pool,
    SCALE_BYTES, Second, Space, Transfer,
};

/// The products of 16-bit data that 32-bit sums can take for certain.
const SAFE_16_BIT_TERMS: usize = 256;

/// Reports `$rule` with the message unless `$holds`.
macro_rules! require {
    ($findings:expr, $rule:ident, $holds:expr, $($message:tt)*) => {{
        let holds: bool = $holds;
        if !holds {
            $findings.add(Rule::$rule, format!($($message)*));
        }
    }};
}

pub(super) struct Limits {
    pub chip: &'static Chip,
    /// The bytes of regions 0, 1 and 2.
    pub sizes: [u64; 3],
}

impl Limits {
    /// Returns whether the operation stays in bounds.
    pub fn kernel(&self, kernel: &Kernel, findings: &mut Findings) -> bool {
        self.buffers(kernel, findings);
        types(kernel, findings);
        window(kernel, findings);
        alignment(kernel, findings);
        let maps = kernel.inputs().map(|map| (map.space, map.span()));
        let constants = kernel.constants().map(|(space, range)| (space, range.clone()));
        let table = kernel.table().map(|range| (Space::Shram, range.clone()));
        let written = (kernel.ofm.space, kernel.ofm.span());
        if !self.bounds(maps.chain(constants).chain(table), written, findings) {
            return false;
        }
        let ofm = Bytes::of_map(&kernel.ofm);
        let mut constants = kernel.constants().map(|(space, range)| Bytes::of_range(space, range));
        require!(
            findings,
            Overlap,
            !constants.any(|it| it.meets(&ofm)),
            "overwrites its own weights"
        );
        let spoils = jobs::spoils_its_input(kernel);
        require!(findings, Overlap, !spoils, "overwrites its own operand before it has read it");
        true
    }

    /// Returns whether the copy stays in bounds.
    pub fn copy(&self, transfer: &Transfer, findings: &mut Findings) -> bool {
        let Transfer { from, to, length, .. } = transfer;
        let all = match self.chip.accelerator.family() {
            Family::U55 => from.address | to.address | length,
            Family::U65 if to.space == Space::Shram => to.address | length,
            Family::U65 => 0,
        };
        require!(
            findings,
            Alignment,
            all % 16 == 0,
            "has an address or length that is no multiple of 16"
        );
        let [read, written] = [from, to].map(|end| (end.space, transfer.span(end)));
        if !self.bounds([read].into_iter(), written, findings) {
            return false;
        }
        // Vela can copy a tensor exactly onto itself, which changes nothing in any order.
        let overlaps =
            from != to && Bytes::of_copy(transfer, from).meets(&Bytes::of_copy(transfer, to));
        require!(findings, Overlap, !overlaps, "overwrites its own source");
        true
    }

    fn bounds(
        &self,
        reads: impl Iterator<Item = (Space, Range<i64>)>,
        written: (Space, Range<i64>),
        findings: &mut Findings,
    ) -> bool {
        let address = written.1.start;
        require!(
            findings,
            Bounds,
            written.0 != Space::Weights,
            "writes among the weights, at byte {address}"
        );
        reads.chain([written]).all(|(space, range)| {
            let size = match space {
                Space::Shram => self.chip.shram_bytes() as u64,
                _ => self.sizes.get(usize::from(space.region())).copied().unwrap_or(0),
            };
            let size = size.min(1 << self.chip.address_bits);
            let is_inside = range.start >= 0 && range.end <= size as i64;
            require!(
                findings,
                Bounds,
                is_inside,
                "reaches bytes {range:?} of {space}, which has {size}"
            );
            is_inside
        })
    }

    fn buffers(&self, kernel: &Kernel, findings: &mut Findings) {
        let (chip, buffers, [height, width, depth]) = (self.chip, kernel.buffers, kernel.block);
        if !kernel.has_legal_block(chip) {
            return findings
                .add(Rule::Block, format!("cannot have blocks of {height}x{width}x{depth}"));
        }
        let (needed, last_bank) = (kernel.ifm_banks(chip), kernel.last_bank(chip));
        let first_end = if kernel.ifm2().is_some() { buffers.ifm2_start } else { buffers.ifm_end };
        let second = kernel.ifm2().map(|_| ("IFM2", first_end..buffers.ifm_end));
        for (name, banks) in [("IFM", OUTPUT_BANKS..first_end)].into_iter().chain(second) {
            let is_whole = name == "IFM2"
                || banks.end == last_bank
                || banks.len().is_multiple_of(kernel.ifm_granule(chip));
            let fits = is_whole && banks.len() >= needed && banks.end <= buffers.sums_start;
            require!(
                findings,
                Buffers,
                fits,
                "needs {needed} banks of SHRAM for its {name}, and cannot have them at {banks:?}"
            );
        }
        let (needed, banks) = (kernel.sum_banks(chip), buffers.sums_start..last_bank);
        let is_whole =
            kernel.window().is_none() || banks.len().is_multiple_of(kernel.sum_granule(chip));
        let fits = is_whole && banks.start + needed <= banks.end;
        require!(
            findings,
            Buffers,
            fits,
            "needs {needed} banks of SHRAM for its sums, and cannot have them at {banks:?}"
        );
    }
}

fn types(kernel: &Kernel, findings: &mut Findings) {
    let (from, to) = (kernel.ifm.element, kernel.ofm.element);
    let mut operands = vec![(from, kernel.ifm.zero_point)];
    let widest = match &kernel.function {
        Function::Elementwise(function) => {
            operands.extend(match function.second {
                Second::None => None,
                Second::Scalar { element, zero_point, .. } => Some((element, zero_point)),
                Second::Map(map) => Some((map.element, map.zero_point)),
            });
            let is_bitwise =
                matches!(function.operator, Operator::Clz | Operator::Shr | Operator::Shl);
            require!(findings, Types, !is_bitwise || from.bytes == 4, "takes 32 bits, not {from}");
            4
        }
        Function::Pool { mode: Pool::ReduceSum, .. } => {
            let is_too_wide = from.bytes == 4 && kernel.has_wide_sums();
            require!(findings, Types, !is_too_wide, "cannot add {from} in 40-bit sums");
            4
        }
        Function::Pool { .. } => 2,
        Function::Convolution { window, .. } => {
            let depth = if kernel.sums_over_depth() { kernel.ifm.shape[2] } else { 1 };
            let terms = window.size[0] * window.size[1] * depth;
            let is_safe = from.bytes == 1 || kernel.has_wide_sums() || terms <= SAFE_16_BIT_TERMS;
            require!(
                findings,
                Types,
                is_safe,
                "could overflow its 32-bit sums with {terms} products of {from}"
            );
            2
        }
    };
    require!(
        findings,
        Types,
        from.bytes <= widest && to.bytes <= 4,
        "cannot go from {from} to {to}"
    );
    for (element @ Element { bytes, .. }, zero_point) in operands {
        require!(findings, Types, bytes == from.bytes, "has operands of {from} and {element}");
        require!(
            findings,
            Types,
            bytes < 4 || zero_point == 0,
            "gives an operand of {element} a zero point"
        );
    }
    let [least, greatest] = kernel.activation.bounds.map(|bound| to.widen(bound));
    require!(findings, Types, least <= greatest, "clamps to the empty range {least}..={greatest}");
}

fn window(kernel: &Kernel, findings: &mut Findings) {
    let Some(window) = kernel.window() else { return };
    let ([rows, columns], depth) = (window.reach(), kernel.ofm.shape[2]);
    let (most_rows, most_taps) = match kernel.function {
        Function::Pool { mode: Pool::Average, .. } if window.is_padded() => {
            let fits = rows.max(columns) <= KERNEL_PIECE;
            require!(findings, Window, fits, "is a padded average of {rows}x{columns}, past 8x8");
            (256, 1 << 16)
        }
        Function::Pool { mode: Pool::ReduceSum, .. } => {
            require!(findings, Window, depth == 1, "sums over the depth into {depth} channels");
            (256, 1 << 16)
        }
        Function::Pool { .. } => (256, 1 << 16),
        _ => (64, 1 << 12),
    };
    let fits = rows <= most_rows && rows * columns <= most_taps;
    require!(
        findings,
        Window,
        fits,
        "has a kernel of {rows}x{columns}, past {most_rows} rows or {most_taps} taps"
    );
    for axis in 0..2 {
        let stride = window.stride[axis];
        require!(findings, Window, stride <= 3, "has a stride of {stride}, past 3");
        let padded = (kernel.ofm.shape[axis] - 1) * stride + window.reach()[axis];
        let fits = window.pad_before[axis] + window.pad_after[axis] <= padded;
        require!(findings, Window, fits, "has more padding than its window covers");
    }
    if let Some(weights) = kernel.weights() {
        let mut in_use = weights.streams.in_use().iter().take(depth);
        require!(findings, Weights, !in_use.any(Range::is_empty), "has no weights for a core");
    }
    if let Some(scales) = kernel.scale_streams() {
        for (core, range) in scales.in_use().iter().enumerate() {
            let channels = depth.saturating_sub(core).div_ceil(scales.cores);
            let is_enough = range.end - range.start >= (channels * SCALE_BYTES) as i64;
            require!(findings, Weights, is_enough, "has fewer scales than channels");
        }
    }
}

fn alignment(kernel: &Kernel, findings: &mut Findings) {
    let maps = [("IFM", Some(&kernel.ifm)), ("IFM2", kernel.ifm2()), ("OFM", Some(&kernel.ofm))];
    for (name, map) in maps.into_iter().filter_map(|(name, map)| Some((name, map?))) {
        let (step, strides) = (map.alignment(), map.usual_strides());
        let mut numbers = map.tiles().map(|tile| tile.base).chain(strides);
        let is_aligned = numbers.all(|number| number % step == 0);
        require!(
            findings,
            Alignment,
            is_aligned,
            "has an {name} whose addresses are no multiples of {step}"
        );
        let runs_backwards = map.bricks && strides.iter().any(|&stride| stride < 0);
        require!(
            findings,
            Alignment,
            !runs_backwards,
            "has an {name} in bricks with a negative stride"
        );
    }
    let is_aligned = kernel.constants().all(|(_, range)| (range.start | range.end) % 16 == 0);
    require!(
        findings,
        Alignment,
        is_aligned,
        "has weights or scales that are not aligned to 16 bytes"
    );
}
