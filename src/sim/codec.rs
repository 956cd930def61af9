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
/// Far beyond any index, and with its remainder still within 32 bits.
const MAX_QUOTIENT: u32 = 1 << 26;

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
        indices.restart(length, if is_plain { palette.index_bits } else { index_width });
        // A slice with a new palette starts with a run.
        runs.restart(
            if run_width == NO_RUNS { 0 } else { length + usize::from(is_new) },
            run_width,
        );
        read_chunks(&mut bits, &mut indices, &mut runs, is_plain, is_truncated)?;

        let (indices, runs) = (&indices.values[..length], &runs.values[..runs.wanted]);
        if indices.iter().fold(0, |most, &index| index.max(most)) as usize >= palette.weights.len()
        {
            return Err(FaultKind::BadWeights("a weight has more than 9 bits"));
        }
        let named = indices.iter().map(|&index| palette.weights[index as usize]);
        if runs.is_empty() {
            weights.extend(named);
            continue;
        }
        let (leading, runs) = runs.split_at(usize::from(is_new));
        let mut at = weights.len().saturating_add(leading.iter().sum::<u32>() as usize);
        let after = |at: usize, &zeros: &u32| at.saturating_add(zeros as usize).saturating_add(1);
        weights.resize(count.min(runs.iter().fold(at, after)), 0);
        for (weight, zeros) in named.zip(runs) {
            let Some(place) = weights.get_mut(at) else { break };
            (*place, at) = (weight, after(at, zeros));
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
        let (had_indices, had_runs) = (indices.counted, runs.counted);
        let has_indices =
            had_indices < indices.wanted && (runs.wanted == 0 || had_indices < had_runs + 8);
        let has_runs = had_runs < runs.wanted && had_runs <= had_indices;
        let first_bits = if has_indices && !is_plain { bits.take(12)? } else { 0 };
        if has_runs {
            let unary = bits.take(run_slots)?;
            runs.count(run_slots, |slot| (unary >> slot & 1, unary >> slot & 1 == 0));
        }
        if has_indices && is_plain {
            indices.counted += index_slots;
        } else if has_indices {
            // A slot whose first bit is set has a second, and adds 2 if that is set too.
            let mut second_bits = bits.take(first_bits.count_ones())?;
            indices.count(12, |slot| {
                let first = first_bits >> slot & 1;
                let second = first & second_bits;
                second_bits >>= first;
                (first + second, (second == 0) | is_truncated)
            });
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
    /// Whole values up to `finished`, quotients up to `counted`, and room for a chunk after them.
    values: Vec<u32>,
    finished: usize,
    counted: usize,
    /// The quotient that is being counted.
    partial: u32,
}

impl Codes {
    fn restart(&mut self, wanted: usize, width: u32) {
        self.values.clear();
        self.values.resize(wanted + 16, 0);
        (self.wanted, self.width) = (wanted, width);
        (self.finished, self.counted, self.partial) = (0, 0, 0);
    }

    fn is_complete(&self) -> bool {
        self.finished == self.wanted
    }

    /// `slot` gives what each of a chunk's slots adds to the quotient, and whether it ends it.
    #[inline(always)]
    fn count(&mut self, slots: u32, mut slot: impl FnMut(u32) -> (u32, bool)) {
        // The ends are as good as random, so there is no branch on them.
        let room = &mut self.values[self.counted..][..16];
        let (mut counted, mut partial) = (0, self.partial);
        for index in 0..slots {
            let (amount, ends) = slot(index);
            room[counted % 16] = partial + amount;
            partial = (partial + amount) & u32::from(ends).wrapping_sub(1);
            counted += usize::from(ends);
        }
        (self.counted, self.partial) = (self.counted + counted, partial.min(MAX_QUOTIENT));
    }

    #[inline(always)]
    fn read_remainders(&mut self, bits: &mut Bits<'_>, up_to: usize) -> Decoded<()> {
        let (end, width) = (up_to.min(self.wanted), self.width);
        let mut position = bits.position;
        for value in &mut self.values[self.finished..end] {
            *value = *value << width | bits.field(position, width);
            position += width as usize;
        }
        self.finished = end;
        bits.skip_to(position)
    }
}

struct Palette {
    /// For each index that stands for one.
    weights: Vec<i16>,
    /// The width of an index that is not compressed.
    index_bits: u32,
}

impl Palette {
    fn read(bits: &mut Bits<'_>) -> Decoded<Self> {
        let (direct_offset, size, entry_bits) = (bits.take(5)?, bits.take(5)?, bits.take(3)? + 2);
        let size = if size == 0 { 0 } else { size + 1 };
        let index_bits = if size == 0 { entry_bits } else { size.next_power_of_two().ilog2() };
        // A weight is stored as its magnitude above its sign.
        let weight = |code: u32| (code >> 1) as i16 * if code & 1 == 1 { -1 } else { 1 };
        let mut weights = Vec::with_capacity(size as usize + 512);
        for _ in 0..size {
            weights.push(weight(bits.take(entry_bits)?));
        }
        weights.extend((direct_offset..512).map(weight));
        Ok(Self { weights, index_bits })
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
        let field = self.field(self.position, count);
        self.skip_to(self.position + count as usize).map(|()| field)
    }

    /// The `count` bits from `position` on, with zeros past the end.
    #[inline(always)]
    fn field(&self, position: usize, count: u32) -> u32 {
        let start = position / 8;
        let word = match self.stream.get(start..start + 4) {
            Some(&[a, b, c, d]) => u32::from_le_bytes([a, b, c, d]),
            _ => self.last_bytes(start),
        };
        word >> (position % 8) & ((1 << count) - 1)
    }

    #[cold]
    fn last_bytes(&self, start: usize) -> u32 {
        self.stream.iter().skip(start).rfold(0, |word, &byte| word << 8 | u32::from(byte))
    }

    #[inline(always)]
    fn skip_to(&mut self, position: usize) -> Decoded<()> {
        self.position = position;
        if position > self.stream.len() * 8 { Err(ENDS_EARLY) } else { Ok(()) }
    }
}
