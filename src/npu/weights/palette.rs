//! Numbers the weights so that the frequent ones get small *indices*, which take fewer bits.
//!
//! The first indices name the entries of a palette. The others stand for the codes from an *offset*
//! up. So every code in use below the offset needs an entry, and an entry for any other code leaves
//! a hole among the indices.

use std::cmp::Reverse;

/// How many codes there are, and how many indices.
pub(super) const CODES: usize = 512;
const MAX_ENTRIES: usize = 32;
const MAX_OFFSET: u16 = 31;

/// The sizes and offsets to try. Code 1, which is minus zero, never needs an entry.
const SHAPES: [(usize, u16); 11] = [
    (2, 2),
    (3, 2),
    (4, 3),
    (4, 5),
    (8, 2),
    (8, 7),
    (16, 2),
    (16, 15),
    (32, 0),
    (32, 16),
    (32, 31),
];

/// The bits for an index in each *mode*: Rice codes with remainders of 0 to 5 bits, the same with
/// quotients of at most 2, and [`PLAIN`]. The rest only fills a vector register.
pub(super) type Costs = [u8; 16];
/// The first mode with truncated quotients.
pub(super) const TRUNCATED: usize = 6;
/// The mode in which all indices have one width.
pub(super) const PLAIN: usize = 12;
/// The cost of what a mode cannot express.
pub(super) const NEVER: u8 = u8::MAX;

static RICE_COSTS: [Costs; CODES] = {
    let mut costs = [[NEVER; 16]; CODES];
    let mut at = 0;
    while at < CODES * TRUNCATED {
        let (index, width) = (at / TRUNCATED, at % TRUNCATED);
        let quotient = index >> width;
        if quotient < 32 {
            costs[index][width] = (quotient + 1 + width) as u8;
        }
        if quotient < 3 {
            costs[index][TRUNCATED + width] = (quotient.div_ceil(2) + 1 + width) as u8;
        }
        at += 1;
    }
    costs
};

/// How zeros are written. This can only change along with the palette.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Zeros {
    Indexed,
    /// Each other weight is followed by the number of zeros after it.
    InRuns,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Palette {
    pub zeros: Zeros,
    /// None, or 2 to 32.
    pub entries: Vec<u16>,
    pub offset: u16,
    /// The width of an entry, or without entries that of a plain index.
    pub entry_bits: u8,
    /// The width of a plain index, if that reaches every code in use.
    pub plain_bits: Option<u8>,
    /// The codes in use, each with its index.
    pub indices: Vec<(u16, u16)>,
}

impl Palette {
    /// For a slice of nothing but zeros, which has to give one of them an index.
    pub fn of_zeros() -> Self {
        Self::new(Zeros::InRuns, &[0], 0, 0)
    }

    /// Numbers the `ranked` codes, of which the most frequent come first. At most `size` of them
    /// get entries, and those below `offset` must be few enough.
    fn new(zeros: Zeros, ranked: &[u16], size: usize, offset: u16) -> Self {
        let mut spare = size - ranked.iter().filter(|&&code| code < offset).count();
        let (mut entries, mut others) =
            (Vec::with_capacity(size), Vec::with_capacity(ranked.len()));
        for &code in ranked {
            if code < offset || spare > 0 {
                spare -= usize::from(code >= offset);
                entries.push(code);
            } else {
                others.push(code);
            }
        }
        let mut indices = Vec::with_capacity(ranked.len());
        indices.extend(entries.iter().copied().zip(0..));
        if entries.len() == 1 {
            entries.push(0);
        }
        let offset = others.iter().min().map_or(0, |&least| least.min(MAX_OFFSET));
        indices.extend(others.iter().map(|&code| (code, code - offset + entries.len() as u16)));
        let widest = if entries.is_empty() { &others } else { &entries }.iter().max();
        let entry_bits = widest.map_or(2, |&code| (code | 2).ilog2() as u8 + 1);
        let plain_bits = match entries.len() {
            0 => Some(entry_bits),
            size => others.is_empty().then(|| (size - 1).ilog2() as u8 + 1),
        };
        Self { zeros, entries, offset, entry_bits, plain_bits, indices }
    }

    /// What a slice's header grows by when it brings this palette.
    pub fn header_bits(&self) -> usize {
        13 + self.entries.len() * usize::from(self.entry_bits)
    }

    pub fn costs(&self, index: u16) -> Costs {
        let mut costs = RICE_COSTS[usize::from(index)];
        costs[PLAIN] = self.plain_bits.unwrap_or(NEVER);
        costs
    }

    fn fits(&self) -> bool {
        self.indices.iter().all(|&(_, index)| usize::from(index) < CODES)
    }
}

/// How often each code occurs, in at most a window.
pub(super) struct Histogram([u16; CODES]);

impl Histogram {
    pub fn of(codes: impl Iterator<Item = u16>) -> Self {
        let mut counts = [0; CODES];
        codes.for_each(|code| counts[usize::from(code) % CODES] += 1);
        Self(counts)
    }

    pub fn zeros(&self) -> usize {
        self.0[0].into()
    }

    /// The bits for all indices in the best single mode, and for index 0 in that mode.
    pub fn bits(&self, palette: &Palette) -> (usize, usize) {
        let (mut sums, mut worst) = ([0u32; 16], [0u8; 16]);
        for &(code, index) in &palette.indices {
            let (count, costs) = (self.0[usize::from(code)], &RICE_COSTS[usize::from(index)]);
            for mode in 0..16 {
                sums[mode] += u32::from(count) * u32::from(costs[mode]);
                worst[mode] = worst[mode].max(costs[mode]);
            }
        }
        if let Some(bits) = palette.plain_bits {
            let counts = palette.indices.iter().map(|&(code, _)| self.0[usize::from(code)]);
            (sums[PLAIN], worst[PLAIN]) = (u32::from(counts.sum::<u16>()) * u32::from(bits), bits);
        }
        let mode = (0..=PLAIN).min_by_key(|&mode| (worst[mode] == NEVER, sums[mode])).unwrap_or(0);
        (sums[mode] as usize, palette.costs(0)[mode].into())
    }

    /// The palettes worth trying: those that suit the whole window best, and some whose headers
    /// are short enough to go back and forth between.
    pub fn palettes(&self, with_runs: bool) -> Vec<Palette> {
        let mut ranked: Vec<u16> =
            (0..CODES as u16).filter(|&it| self.0[it as usize] > 0).collect();
        ranked.sort_by_key(|&code| Reverse(self.0[usize::from(code)]));
        let mut palettes = vec![Palette::new(Zeros::Indexed, &ranked, 0, 0)];
        let mut add = |palette: Option<Palette>| {
            palettes.extend(palette.filter(|it| it.fits() && !palettes.contains(it)));
        };
        add(Some(Palette::new(Zeros::Indexed, &ranked, 2, 3)));
        add(self.best(Zeros::Indexed, &ranked));
        if with_runs {
            ranked.retain(|&code| code != 0);
            add(Some(Palette::new(Zeros::InRuns, &ranked, 0, 0)));
            add(self.best(Zeros::InRuns, &ranked));
        }
        palettes
    }

    /// The palette with the fewest bits, if that is not one of the short ones.
    fn best(&self, zeros: Zeros, ranked: &[u16]) -> Option<Palette> {
        let bits = |palette: &Palette| self.bits(palette).0 + palette.header_bits();
        let shapes = SHAPES
            .iter()
            .filter(|&&(size, offset)| size < ranked.len() || (size, offset) == (MAX_ENTRIES, 0));
        let palettes = shapes.map(|&(size, offset)| Palette::new(zeros, ranked, size, offset));
        let short = Palette::new(zeros, ranked, 0, 0);
        palettes.filter(Palette::fits).min_by_key(bits).filter(|best| bits(best) < bits(&short))
    }
}
