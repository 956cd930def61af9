//! What a schedule keeps in flash: weights, scales, constant operands and tables.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use crate::ir::HashMap;
use crate::isa::{Chip, Space, Streams};
use crate::npu::graph::{Filters, Layer};
use crate::npu::kernel::arrangement;
use crate::npu::weights::{self, Arrangement};

/// Numbers are packed into pages of so many bytes, so that one copy brings many to SRAM.
const PAGE: usize = 64;

/// The scales and then the weights of some channels, each for every core.
pub(super) struct Encoded {
    pub bytes: Arc<[u8]>,
    ends: [i64; 4],
}

/// The encodings that any schedule of one graph has asked for.
#[derive(Default)]
pub(in crate::npu) struct Encodings(Mutex<HashMap<Key, Arc<Encoded>>>);

/// Equal filters are one, so their address names them.
type Key = (usize, Range<usize>, Arrangement);

impl Encoded {
    /// The weights and the scales, where its first byte is at `address`.
    pub fn streams(&self, space: Space, address: i64, cores: usize) -> [Streams; 2] {
        let [a, b, c, d] = self.ends.map(|end| address + end);
        [[b..c, c..d], [address..a, a..b]].map(|ranges| Streams { space, ranges, cores })
    }
}

impl Encodings {
    pub(super) fn get(
        &self,
        layer: &Layer,
        channels: Range<usize>,
        block_depth: usize,
        chip: &Chip,
    ) -> Option<Arc<Encoded>> {
        let (filters, arrangement) = (layer.filters()?, arrangement(layer, chip, block_depth));
        let key = (Arc::as_ptr(filters) as usize, channels.clone(), arrangement);
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let found = known().get(&key).cloned();
        Some(found.unwrap_or_else(|| {
            let encoded = Arc::new(encode(filters, channels, &arrangement));
            // Another thread may have been first, and the flash would hold both.
            known().entry(key).or_insert(encoded).clone()
        }))
    }
}

fn encode(filters: &Filters, channels: Range<usize>, arrangement: &Arrangement) -> Encoded {
    let [_, rows, columns, depth] = filters.shape;
    let length = rows * columns * depth;
    let own = &filters.weights[channels.start * length..channels.end * length];
    let weights = weights::encode(own, [channels.len(), rows, columns, depth], arrangement);
    let scales = weights::encode_scales(&filters.channels[channels], arrangement.cores);
    let (streams, mut end) = ([&scales[0], &scales[1], &weights[0], &weights[1]], 0);
    let ends = streams.map(|stream| {
        end += stream.len() as i64;
        end
    });
    Encoded { bytes: streams.into_iter().flatten().copied().collect(), ends }
}

/// Region 0, as a list of what lies where.
#[derive(Clone, Default)]
pub(super) struct Flash {
    contents: Vec<(u64, Arc<[u8]>)>,
    /// Small things are found by their bytes, and large ones by where they are held.
    by_bytes: HashMap<Arc<[u8]>, u64>,
    by_holder: HashMap<usize, u64>,
    pub size: u64,
    /// What is left of the page of numbers.
    page: Range<u64>,
}

impl Flash {
    /// The address of `bytes`, which are stored once.
    pub fn add(&mut self, bytes: &Arc<[u8]>) -> u64 {
        let (holder, is_small) = (bytes.as_ptr() as usize, bytes.len() <= 2048);
        let known =
            self.by_holder.get(&holder).or_else(|| is_small.then(|| self.by_bytes.get(bytes))?);
        if let Some(&address) = known {
            return address;
        }
        let mut address = self.size;
        if bytes.len() == 4 {
            if self.page.is_empty() {
                address = address.next_multiple_of(PAGE as u64);
                self.page = address..address + PAGE as u64;
                self.size = self.page.end;
            }
            address = self.page.start;
            self.page.start += 4;
        } else {
            self.size += bytes.len().next_multiple_of(16) as u64;
        }
        self.by_holder.insert(holder, address);
        self.by_bytes.extend(is_small.then(|| (bytes.clone(), address)));
        self.contents.push((address, bytes.clone()));
        address
    }

    /// What a copy has to take for `wanted`, which lies in something of `size` bytes.
    pub fn to_copy(wanted: Range<u64>, size: usize) -> Range<u64> {
        let unit = if size == 4 { PAGE as u64 } else { 16 };
        wanted.start / unit * unit..wanted.end.next_multiple_of(unit)
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut all = vec![0; self.size as usize];
        for (address, bytes) in &self.contents {
            all[*address as usize..][..bytes.len()].copy_from_slice(bytes);
        }
        all
    }
}
