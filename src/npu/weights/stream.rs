//! Writes slices.
//!
//! After its header, a slice has the indices and the runs of zeros as Rice codes, in *chunks*. A
//! chunk has a fixed number of *slots* for quotients, and the remainders of the chunk before it.

use std::ops::Range;

use super::ALIGNMENT;
use super::palette::{CODES, PLAIN, Palette, TRUNCATED, Zeros};

// What a header has in place of the width of a remainder.
const WITHOUT_RUNS: u64 = 6;
const END_OF_STREAM: u64 = 7;
const PLAIN_WIDTH: u64 = 7;

/// The indices that may be written ahead of their runs.
const MAX_LEAD: usize = 8;

/// How a slice writes its numbers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Coding {
    /// Of the indices, as in [`super::palette::Costs`].
    pub mode: usize,
    /// Of a run's remainder, if the palette has runs.
    pub run_width: u32,
}

pub(super) struct Stream {
    bits: Bits,
    /// The one in force, and the index of each code under it.
    palette: Option<Palette>,
    index_of: [u16; CODES],
    /// Of the slice being written.
    indices: Vec<u16>,
    runs: Vec<u16>,
}

impl Stream {
    pub fn with_capacity(weights: usize) -> Self {
        Self {
            bits: Bits { bytes: Vec::with_capacity(weights), partial: 0, partial_bits: 0 },
            palette: None,
            index_of: [0; CODES],
            indices: Vec::new(),
            runs: Vec::new(),
        }
    }

    /// Writes `codes`, which are at most a window, as one slice.
    pub fn write(&mut self, codes: &[u16], palette: &Palette, coding: Coding) {
        let has_runs = palette.zeros == Zeros::InRuns;
        if has_runs && codes.iter().all(|&code| code == 0) {
            self.indices = vec![0];
            self.runs = vec![0, codes.len() as u16 - 1];
            self.palette = None;
            return self.write_numbers(
                &Palette::of_zeros(),
                true,
                Coding { mode: PLAIN, ..coding },
            );
        }
        let is_other = self.palette.as_ref() != Some(palette);
        if is_other {
            for &(code, index) in &palette.indices {
                self.index_of[usize::from(code)] = index;
            }
            self.palette = Some(palette.clone());
        }
        let is_new = is_other || has_runs && codes[0] == 0;
        let index = |code: u16| self.index_of[usize::from(code) % CODES];
        self.indices.clear();
        self.runs.clear();
        if has_runs {
            // Without a branch, which would be a guess for each weight.
            self.indices.resize(codes.len() + 1, 0);
            self.runs.resize(codes.len() + 1, 0);
            let (mut count, mut run) = (0, 0);
            for &code in codes {
                (self.indices[count], self.runs[count]) = (index(code), run);
                count += usize::from(code != 0);
                run = (run + 1) * u16::from(code == 0);
            }
            self.indices.truncate(count);
            self.runs.truncate(count);
            self.runs.push(run);
            self.runs.drain(..usize::from(!is_new));
        } else {
            self.indices.extend(codes.iter().map(|&code| index(code)));
        }
        self.write_numbers(palette, is_new, coding);
    }

    fn write_numbers(&mut self, palette: &Palette, is_new: bool, coding: Coding) {
        let Self { bits, indices, runs, .. } = self;
        let plain_bits = palette.plain_bits.filter(|_| coding.mode == PLAIN);
        let width = plain_bits.map_or((coding.mode % TRUNCATED) as u32, u32::from);
        let is_truncated = (TRUNCATED..PLAIN).contains(&coding.mode);
        bits.put(if runs.is_empty() { WITHOUT_RUNS } else { coding.run_width.into() }, 3);
        bits.put(indices.len() as u64 - 1, 15);
        bits.put(if plain_bits.is_some() { PLAIN_WIDTH } else { width.into() }, 3);
        bits.put(is_truncated.into(), 1);
        bits.put(is_new.into(), 1);
        if is_new {
            bits.put(palette.offset.into(), 5);
            bits.put(palette.entries.len().saturating_sub(1) as u64, 5);
            bits.put(u64::from(palette.entry_bits) - 2, 3);
            bits.put_low_bits(&palette.entries, palette.entry_bits.into());
        }

        let mut index_slots = IndexSlots { width, is_truncated, ..IndexSlots::default() };
        let mut run_slots = RunSlots { width: coding.run_width, ..RunSlots::default() };
        // The numbers whose quotients the last chunk completed.
        let (mut due_indices, mut due_runs): (Range<usize>, Range<usize>) = (0..0, 0..0);
        while due_indices.start < indices.len() || due_runs.start < runs.len() {
            let (mut index_end, mut run_end) = (due_indices.end, due_runs.end);
            let has_indices =
                index_end < indices.len() && (runs.is_empty() || index_end < run_end + MAX_LEAD);
            let has_runs = run_end < runs.len() && run_end <= index_end;
            let mut second_bits = (0, 0);
            if has_indices && plain_bits.is_some() {
                index_end = indices.len().min(index_end + if width > 5 { 8 } else { 12 });
            } else if has_indices {
                (index_end, second_bits) = index_slots.write(indices, bits);
            }
            if has_runs {
                run_end = run_slots.write(runs, bits);
            }
            bits.put(second_bits.0, second_bits.1);
            bits.put_low_bits(&indices[due_indices.clone()], width);
            bits.put_low_bits(&runs[due_runs.clone()], coding.run_width);
            (due_indices, due_runs) = (due_indices.end..index_end, due_runs.end..run_end);
        }
    }

    pub fn finish(self) -> Vec<u8> {
        let mut bits = self.bits;
        if !bits.bytes.is_empty() {
            bits.put(END_OF_STREAM, 3);
            bits.put(0x7f, 7);
            bits.bytes.resize(bits.bytes.len().next_multiple_of(ALIGNMENT), 0xff);
            bits.bytes.shrink_to_fit();
        }
        bits.bytes
    }
}

/// The quotients of indices. A slot holds 0, 1 or 2: its first bit says whether it has a second.
/// After a 2 the quotient goes on in the next slot, unless it is truncated.
#[derive(Default)]
struct IndexSlots {
    width: u32,
    is_truncated: bool,
    /// The indices that have been turned into slots.
    taken: usize,
    /// The bits not yet written, with their numbers.
    first: (u64, u32),
    second: (u64, u32),
}

impl IndexSlots {
    /// Writes the first bits of a chunk. Gives how many quotients are now complete, and the second
    /// bits with their number.
    #[inline]
    fn write(&mut self, indices: &[u16], bits: &mut Bits) -> (usize, (u64, u32)) {
        let ((mut first, mut slots), (mut second, mut seconds)) = (self.first, self.second);
        while slots < 12 && self.taken < indices.len() {
            let quotient = u32::from(indices[self.taken] >> self.width);
            let (twos, nonzero) = (quotient / 2, quotient.div_ceil(2));
            first |= low_bits(nonzero) << slots;
            second |= low_bits(twos) << seconds;
            slots += if self.is_truncated { 1 } else { twos + 1 };
            seconds += nonzero;
            self.taken += 1;
        }
        let chunk = first & low_bits(12);
        bits.put(chunk, 12);
        let used = chunk.count_ones();
        self.first = (first >> 12, slots.saturating_sub(12));
        self.second = (second >> used, seconds - used);
        (self.taken - usize::from(slots > 12), (second & low_bits(used), used))
    }
}

/// The quotients of runs, as that many ones and a zero.
#[derive(Default)]
struct RunSlots {
    width: u32,
    complete: usize,
    /// The ones of the next quotient that earlier chunks hold.
    written: u32,
}

impl RunSlots {
    /// Writes the slots of a chunk, and gives how many quotients are now complete.
    #[inline]
    fn write(&mut self, runs: &[u16], bits: &mut Bits) -> usize {
        let slots = if self.width < 3 { 12 } else { 8 };
        let (mut chunk, mut slot) = (0, 0);
        while slot < slots && self.complete < runs.len() {
            let left = u32::from(runs[self.complete] >> self.width) - self.written;
            let ones = left.min(slots - slot);
            chunk |= low_bits(ones) << slot;
            slot += ones + 1;
            if slot > slots {
                self.written += ones;
            } else {
                (self.complete, self.written) = (self.complete + 1, 0);
            }
        }
        bits.put(chunk, slots);
        self.complete
    }
}

#[inline]
fn low_bits(count: u32) -> u64 {
    (1 << count) - 1
}

/// Fills each byte from its lowest bit up.
struct Bits {
    bytes: Vec<u8>,
    partial: u64,
    partial_bits: u32,
}

impl Bits {
    /// Appends `value`, which has `count` bits. That is at most 56.
    #[inline]
    fn put(&mut self, value: u64, count: u32) {
        let (word, bits) = (self.partial | value << self.partial_bits, self.partial_bits + count);
        let end = self.bytes.len() + bits as usize / 8;
        self.bytes.extend_from_slice(&word.to_le_bytes());
        self.bytes.truncate(end);
        (self.partial, self.partial_bits) = (word >> (bits & !7), bits & 7);
    }

    /// Appends the lowest `width` bits of each of `values`. That is at most 9.
    #[inline]
    fn put_low_bits(&mut self, values: &[u16], width: u32) {
        let (mut word, mut bits) = (0, 0);
        for &value in values {
            if bits + width > 56 {
                self.put(word, bits);
                (word, bits) = (0, 0);
            }
            word |= (u64::from(value) & low_bits(width)) << bits;
            bits += width;
        }
        self.put(word, bits);
    }
}
