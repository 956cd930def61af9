//! The core driver's wrapper round a command stream, and the sizes of each NPU.

use super::fault::DecodeError;
use crate::target::{Accelerator, Family};

/// The low byte of a word that tells the driver what follows.
const CONFIGURATION: u8 = 1;
const COMMAND_STREAM: u8 = 2;
const NOP: u8 = 5;

/// The lookup tables take this much at the end of SHRAM.
pub(super) const TABLE_BYTES: usize = 2048;

/// What differs between the NPUs, as far as results go.
#[derive(Clone, Copy, Debug)]
pub(super) struct Hardware {
    pub accelerator: Accelerator,
    /// The payload does not name its NPU.
    pub is_assumed: bool,
    pub cores: usize,
    /// For each core.
    pub shram_bytes: usize,
    /// The OFM channels in a micro-block.
    pub micro_depth: usize,
    pub address_bits: u32,
    pub copies_in_flight: usize,
}

impl Hardware {
    pub fn of(accelerator: Accelerator) -> Self {
        let (macs, is_u65) = (accelerator.macs(), accelerator.family() == Family::U65);
        let shram_kib = match macs {
            ..=64 => 16,
            128 => 24,
            _ => 48,
        };
        Self {
            accelerator,
            is_assumed: false,
            cores: if macs == 512 { 2 } else { 1 },
            shram_bytes: shram_kib << 10,
            micro_depth: if macs == 32 { 4 } else { 8 },
            address_bits: if is_u65 { 40 } else { 32 },
            copies_in_flight: if is_u65 { 2 } else { 1 },
        }
    }

    /// The driver compares the product and the number of MACs with the NPU's.
    fn from_configuration(word: u32) -> Option<Self> {
        let family = *[Family::U55, Family::U65].get((word >> 28) as usize)?;
        let named = |npu: &Accelerator| npu.family() == family && npu.macs() == 1 << (word & 15);
        Accelerator::ALL.into_iter().find(named).map(Self::of)
    }

    /// Vela always names the NPU, but the driver does not insist, and some samples do not.
    fn assumed() -> Self {
        let largest_u55 = Accelerator::ALL[3];
        Self { is_assumed: true, ..Self::of(largest_u55) }
    }

    pub fn tables_start(&self) -> usize {
        self.shram_bytes - TABLE_BYTES
    }

    /// The two smallest NPUs have no SHRAM set aside for tables. An operation that uses no table
    /// keeps its own data there.
    pub fn shares_table_memory(&self) -> bool {
        self.shram_bytes <= 16 << 10
    }
}

/// The words of a payload, one after another.
pub(super) struct Words<'p> {
    bytes: &'p [u8],
    offset: usize,
}

impl Words<'_> {
    pub fn take(&mut self) -> Result<u32, DecodeError> {
        let word = self.bytes[self.offset..].first_chunk().ok_or(DecodeError::Truncated)?;
        self.offset += 4;
        Ok(u32::from_le_bytes(*word))
    }

    /// Where the word is that was taken last.
    pub fn last_offset(&self) -> usize {
        self.offset - 4
    }

    /// The error for the word that was taken last.
    pub fn damaged(&self, what: &'static str) -> DecodeError {
        DecodeError::Damaged { offset: self.last_offset(), what }
    }
}

/// The NPU that `payload` is for, and its command stream.
pub(super) fn open(payload: &[u8]) -> Result<(Hardware, Words<'_>), DecodeError> {
    if !payload.starts_with(b"COP1") {
        return Err(DecodeError::NotCop1);
    }
    let mut words = Words { bytes: payload, offset: 4 };
    let mut hardware = None;
    loop {
        let word = words.take()?;
        match word as u8 {
            CONFIGURATION => {
                let (configuration, _architecture) = (words.take()?, words.take()?);
                let known = Hardware::from_configuration(configuration);
                hardware = Some(known.ok_or(DecodeError::OtherNpu(configuration))?);
            }
            COMMAND_STREAM => {
                let hardware = hardware.unwrap_or_else(Hardware::assumed);
                let length = ((word >> 16) | (word & 0xff00) << 8) as usize;
                let end = words.offset + 4 * length;
                words.bytes = payload.get(..end).ok_or(DecodeError::Truncated)?;
                return Ok((hardware, words));
            }
            NOP => {}
            _ => return Err(words.damaged("the driver has no such action")),
        }
    }
}

/// Adds each command at its offset, in ascending order, to the stream in `payload`.
pub(super) fn insert(payload: &mut Vec<u8>, commands: &[(usize, u32)]) {
    let Ok((_, words)) = open(payload) else { return };
    let length = ((words.bytes.len() - words.offset) / 4 + commands.len()) as u32;
    let header = words.last_offset();
    for &(offset, command) in commands.iter().rev() {
        payload.splice(offset..offset, command.to_le_bytes());
    }
    let word = length << 16 | (length >> 8) & 0xff00 | u32::from(COMMAND_STREAM);
    payload[header..][..4].copy_from_slice(&word.to_le_bytes());
}
