//! Cuts a window into the slices that take the fewest bits, by Viterbi's algorithm.
//!
//! A *state* is a palette, a width for the runs of zeros if it has those, and a mode for the
//! indices. The states that differ only in mode form a *row* of bytes, which count the bits beyond
//! those of the palette's best state. So one step is a few vector instructions for each row.

use std::array;
use std::ops::Range;

use super::palette::{CODES, Costs, NEVER, PLAIN, Palette, Zeros};
use super::stream::Coding;

/// A run's remainder has up to 3 bits.
const RUN_WIDTHS: usize = 4;

/// The cost of a new slice in each mode: its header, and the half chunk of quotients that it is
/// expected to leave unused.
const NEW_SLICE: Costs = {
    let mut costs = [23 + 6; 16];
    costs[PLAIN] = 23;
    costs
};
/// What a slice with runs leaves unused besides.
const UNUSED_BY_RUNS: u8 = 5;

pub(super) struct Slice {
    pub range: Range<usize>,
    pub palette: usize,
    pub coding: Coding,
}

/// The states of one palette.
struct Track {
    /// By code. In runs, a zero costs nothing here.
    costs: Vec<Costs>,
    new_slice: Costs,
    header_bits: u32,
    rows: usize,
    /// The bits up to here of the best state.
    total: u32,
    /// The rows after each step.
    history: Vec<Costs>,
    /// For each step, by how many bits it was cheaper to come from another palette.
    leads: Vec<u8>,
}

impl Track {
    fn new(palette: &Palette, steps: usize) -> Self {
        let mut costs = vec![[0; 16]; CODES];
        for &(code, index) in &palette.indices {
            costs[usize::from(code)] = palette.costs(index);
        }
        let (rows, unused) = match palette.zeros {
            Zeros::Indexed => (1, 0),
            Zeros::InRuns => (RUN_WIDTHS, UNUSED_BY_RUNS),
        };
        // The modes that do not exist stay out of reach even where all weights are zero.
        let exists = |mode| mode < PLAIN || mode == PLAIN && palette.plain_bits.is_some();
        let new_slice =
            array::from_fn(|mode| if exists(mode) { NEW_SLICE[mode] + unused } else { NEVER });
        let mut history = Vec::with_capacity((steps + 1) * rows);
        history.resize(rows, [NEVER; 16]);
        let (header_bits, leads) = (palette.header_bits() as u32, Vec::with_capacity(steps));
        Self { costs, new_slice, header_bits, rows, total: u32::MAX, history, leads }
    }

    /// Takes in `codes`, after a best state of any palette that has `least` bits.
    ///
    /// With at most 8 codes the best state grows by at most 210 bits, so one that has saturated is
    /// further behind than a new slice costs, and is never continued.
    #[inline]
    fn advance<const ROWS: usize>(&mut self, codes: &[u16], least: u32, run_bits: [u8; ROWS]) {
        let start = self.total.min(least + self.header_bits);
        let lead = (self.total - start).min(NEVER.into()) as u8;
        let costs = &self.costs[..CODES];
        let added = codes.iter().fold([0; 16], |sum, &code| {
            combine(sum, costs[usize::from(code) % CODES], u8::saturating_add)
        });
        let before = &self.history[self.history.len() - ROWS..];
        let rows: [Costs; ROWS] = array::from_fn(|row| {
            let continued = combine(before[row], [lead; 16], u8::saturating_add);
            let entered = combine(continued, self.new_slice, u8::min);
            let indexed = combine(entered, added, u8::saturating_add);
            combine(indexed, [run_bits[row]; 16], u8::saturating_add)
        });
        let by_mode = rows.iter().fold([NEVER; 16], |best, &row| combine(best, row, u8::min));
        let best = by_mode.into_iter().fold(NEVER, u8::min);
        for row in rows {
            self.history.push(combine(row, [best; 16], u8::wrapping_sub));
        }
        self.leads.push(lead);
        self.total = start + u32::from(best);
    }

    /// The states after `steps` steps, row after row.
    fn states(&self, steps: usize) -> &[u8] {
        self.history[steps * self.rows..][..self.rows].as_flattened()
    }

    fn best_state(&self, steps: usize) -> usize {
        self.states(steps).iter().position(|&behind| behind == 0).unwrap_or(0)
    }

    /// Whether the best way through `state` in `step` starts a slice there.
    fn starts_slice(&self, step: usize, state: usize) -> bool {
        self.states(step)[state].saturating_add(self.leads[step]) > self.new_slice[state % 16]
    }
}

#[inline(always)]
fn combine(mut left: Costs, right: Costs, operation: impl Fn(u8, u8) -> u8) -> Costs {
    for mode in 0..16 {
        left[mode] = operation(left[mode], right[mode]);
    }
    left
}

/// The bits that `codes` add to the runs, for each width. `run` counts the zeros so far.
fn run_bits(codes: &[u16], run: &mut usize) -> [u8; RUN_WIDTHS] {
    // A byte for each width: a zero adds to the quotients whose remainders it overflows, and any
    // other weight starts a run.
    const AFTER: [u32; 8] = [0x0101_0101, 1, 0x101, 1, 0x1_0101, 1, 0x101, 1];
    const START: u32 = 0x0403_0201;
    let mut bits = 0;
    for &code in codes {
        let is_zero = usize::from(code == 0);
        *run = (*run + 1) * is_zero;
        bits += [START, AFTER[*run % 8]][is_zero];
    }
    bits.to_le_bytes()
}

/// The slices of `window`, which are looked for every `step` weights. That is at most 8.
pub(super) fn slices(window: &[u16], palettes: &[Palette], step: usize) -> Vec<Slice> {
    let steps = window.len().div_ceil(step);
    let mut tracks: Vec<_> = palettes.iter().map(|palette| Track::new(palette, steps)).collect();
    let has_runs = palettes.iter().any(|palette| palette.zeros == Zeros::InRuns);
    let (mut least, mut run) = (0, 0);
    // The best palette after each number of steps.
    let mut leaders = Vec::with_capacity(steps + 1);
    leaders.push(0);
    for codes in window.chunks(step) {
        let run_bits = if has_runs { run_bits(codes, &mut run) } else { [0; RUN_WIDTHS] };
        let mut best = u32::MAX;
        for (palette, track) in (0..).zip(&mut tracks) {
            match track.rows {
                1 => track.advance(codes, least, [0]),
                _ => track.advance(codes, least, run_bits),
            }
            best = best.min(track.total << 8 | palette);
        }
        least = best >> 8;
        leaders.push(best as u8);
    }

    let mut slices = Vec::new();
    let (mut end, mut palette) = (steps, usize::from(leaders[steps]));
    while end > 0 {
        let track = &tracks[palette];
        let state = track.best_state(end);
        let start = (0..end).rfind(|&step| track.starts_slice(step, state)).unwrap_or(0);
        let range = start * step..window.len().min(end * step);
        let coding = Coding { mode: state % 16, run_width: (state / 16) as u32 };
        slices.push(Slice { range, palette, coding });
        if track.leads[start] > 0 {
            palette = leaders[start].into();
        }
        end = start;
    }
    slices.reverse();
    give_zeros_to_runs(&mut slices, window, palettes);
    slices
}

/// Only a slice that brings a palette can start with a run, so the one before takes those zeros.
fn give_zeros_to_runs(slices: &mut Vec<Slice>, window: &[u16], palettes: &[Palette]) {
    slices.dedup_by(|next, before| {
        if next.palette == before.palette && palettes[next.palette].zeros == Zeros::InRuns {
            next.range.start +=
                window[next.range.clone()].iter().take_while(|&&it| it == 0).count();
            before.range.end = next.range.start;
        }
        next.range.is_empty()
    });
}
