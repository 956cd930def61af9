//! Decodes the NPU's compressed weights.
//!
//! A stream is a series of *slices*. Each has a header, perhaps a new *palette* of up to 32
//! weights, and then *indices*: small ones name a palette entry, and the rest a weight directly.
//! In a sparse slice a *run* of zeros follows each weight.
//!
//! Indices and runs are Golomb-Rice codes: a quotient in unary, and a remainder of fixed width.
//! They come in *chunks*. A chunk has up to 12 bits of quotients for each of the two, and then the
//! remainders that belong to the chunk before. The format is that of Vela's `mlw_decode.c`.

use super::fault::FaultKind;

type Decoded<T> = Result<T, FaultKind>;

const ENDS_EARLY: FaultKind = FaultKind::BadWeights("the stream ends too soon");

// Values of the field that otherwise gives the width of a remainder.
const NO_RUNS: u32 = 6;
const PADDING: u32 = 7;
const PLAIN_INDICES: u32 = 7;

/// The first `count` weights of `stream`, in the order in which the NPU takes them.
pub(super) fn decode(stream: &[u8], count: usize) -> Decoded<Vec<i16>> {
    let mut bits = Bits { stream, position: 0 };
    let mut palette = None;
    let mut weights = Vec::new();
    let (mut indices, mut runs) = (Codes::default(), Codes::default());
    while weights.len() < count {
        let run_width = bits.take(3)?;
        if run_width == PADDING {
            bits.position = bits.position.next_multiple_of(8);
            palette = None;
            continue;
        }
        let length = bits.take(15)? as usize + 1;
        let (index_width, is_truncated) = (bits.take(3)?, bits.take(1)? == 1);
        let is_new = bits.take(1)? == 1;
        if is_new {
            palette = Some(Palette::read(&mut bits)?);
        }
        let palette = palette.as_ref().ok_or(FaultKind::BadWeights("a slice has no palette"))?;
        if matches!(run_width, 4 | 5) || index_width == 6 {
            return Err(FaultKind::BadWeights("a slice has an invalid header"));
        }
        let is_plain = index_width == PLAIN_INDICES;
        indices.restart(length, if is_plain { palette.index_bits() } else { index_width });
        // A slice with a new palette starts with a run.
        runs.restart(
            if run_width == NO_RUNS { 0 } else { length + usize::from(is_new) },
            run_width,
        );
        read_chunks(&mut bits, &mut indices, &mut runs, is_plain, is_truncated)?;

        let mut runs = runs.values[..runs.wanted].iter();
        let mut append_run = |weights: &mut Vec<i16>| {
            if let Some(&zeros) = runs.next() {
                weights.resize(count.min(weights.len() + zeros as usize), 0);
            }
        };
        if is_new {
            append_run(&mut weights);
        }
        for &index in &indices.values[..length] {
            weights.push(palette.weight(index)?);
            append_run(&mut weights);
        }
    }
    weights.truncate(count);
    Ok(weights)
}

fn read_chunks(
    bits: &mut Bits<'_>,
    indices: &mut Codes,
    runs: &mut Codes,
    is_plain: bool,
    is_truncated: bool,
) -> Decoded<()> {
    let index_slots = if is_plain && indices.width > 5 { 8 } else { 12 };
    let run_slots = if runs.width < 3 { 12 } else { 8 };
    while !indices.is_complete() || !runs.is_complete() {
        // Neither kind may get far ahead of the other, since the NPU's queues are short.
        let (had_indices, had_runs) = (indices.values.len(), runs.values.len());
        let has_indices =
            had_indices < indices.wanted && (runs.wanted == 0 || had_indices < had_runs + 8);
        let has_runs = had_runs < runs.wanted && had_runs <= had_indices;
        let first_bits = if has_indices && !is_plain { bits.take(12)? } else { 0 };
        if has_runs {
            let unary = bits.take(run_slots)?;
            for slot in 0..run_slots {
                runs.count(unary >> slot & 1, unary >> slot & 1 == 0);
            }
        }
        if has_indices {
            // A slot whose first bit is set has a second, and adds 2 if that is set too.
            let mut second_bits = bits.take(first_bits.count_ones())?;
            for slot in 0..index_slots {
                let first = first_bits >> slot & 1;
                let second = first & second_bits;
                second_bits >>= first;
                indices.count(first + second, second == 0 || is_truncated);
            }
        }
        let finished = indices.finished + runs.finished;
        indices.read_remainders(bits, had_indices)?;
        runs.read_remainders(bits, had_runs)?;
        if !has_indices && !has_runs && finished == indices.finished + runs.finished {
            return Err(FaultKind::BadWeights("a slice's runs and weights do not pair up"));
        }
    }
    Ok(())
}

/// The indices or the runs of one slice.
#[derive(Default)]
struct Codes {
    wanted: usize,
    /// Of a remainder.
    width: u32,
    /// Whole values up to `finished`, and quotients after that.
    values: Vec<u32>,
    finished: usize,
    /// The quotient that is being counted.
    partial: u32,
}

impl Codes {
    fn restart(&mut self, wanted: usize, width: u32) {
        self.values.clear();
        (self.wanted, self.width, self.finished, self.partial) = (wanted, width, 0, 0);
    }

    fn is_complete(&self) -> bool {
        self.finished == self.wanted
    }

    #[inline]
    fn count(&mut self, amount: u32, ends: bool) {
        self.partial = self.partial.saturating_add(amount);
        if ends {
            self.values.push(std::mem::take(&mut self.partial));
        }
    }

    fn read_remainders(&mut self, bits: &mut Bits<'_>, up_to: usize) -> Decoded<()> {
        let end = up_to.min(self.wanted);
        for value in &mut self.values[self.finished..end] {
            *value = value.saturating_mul(1 << self.width) | bits.take(self.width)?;
        }
        self.finished = end;
        Ok(())
    }
}

struct Palette {
    entries: Vec<u32>,
    entry_bits: u32,
    /// What the first index past the entries stands for.
    direct_offset: u32,
}

impl Palette {
    fn read(bits: &mut Bits<'_>) -> Decoded<Self> {
        let (direct_offset, size, entry_bits) = (bits.take(5)?, bits.take(5)?, bits.take(3)? + 2);
        let size = if size == 0 { 0 } else { size + 1 };
        let entries = (0..size).map(|_| bits.take(entry_bits)).collect::<Decoded<_>>()?;
        Ok(Self { entries, entry_bits, direct_offset })
    }

    /// The width of an index that is not compressed.
    fn index_bits(&self) -> u32 {
        match self.entries.len() {
            0 => self.entry_bits,
            size => size.next_power_of_two().ilog2(),
        }
    }

    /// A weight is stored as its magnitude above its sign.
    #[inline]
    fn weight(&self, index: u32) -> Decoded<i16> {
        let code = match self.entries.get(index as usize) {
            Some(&entry) => entry,
            None => (index - self.entries.len() as u32).saturating_add(self.direct_offset),
        };
        if code > 511 {
            return Err(FaultKind::BadWeights("a weight has more than 9 bits"));
        }
        let magnitude = (code >> 1) as i16;
        Ok(if code & 1 == 1 { -magnitude } else { magnitude })
    }
}

/// Reads fields from the lowest bit of each byte up.
struct Bits<'s> {
    stream: &'s [u8],
    position: usize,
}

impl Bits<'_> {
    /// The next `count` bits, which are at most 16.
    #[inline]
    fn take(&mut self, count: u32) -> Decoded<u32> {
        let end = self.position + count as usize;
        if end > self.stream.len() * 8 {
            return Err(ENDS_EARLY);
        }
        let rest = &self.stream[self.position / 8..];
        let word = match rest.first_chunk() {
            Some(&bytes) => u32::from_le_bytes(bytes),
            None => rest.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte)),
        };
        let field = word >> (self.position % 8) & ((1 << count) - 1);
        self.position = end;
        Ok(field)
    }
}
