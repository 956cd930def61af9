//! The core driver's wrapper round a command stream.

use super::chip::Chip;

/// The low byte of a word that tells the driver what follows.
const CONFIGURATION: u32 = 1;
const COMMAND_STREAM: u32 = 2;
const NOP: u32 = 5;

/// The ID register of architecture 1.0.6, which every U55 and U65 has.
const ARCHITECTURE: u32 = 0x1006_6001;

/// A payload that the driver or the NPU would not take.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// It has another format.
    #[error("the payload does not start with COP1, the only format that the core driver reads")]
    NotCop1,
    /// It ends too soon.
    #[error("the payload ends before the command that stops the NPU")]
    Truncated,
    /// It was compiled for another NPU, such as the Ethos-U85.
    #[error("the payload's configuration word, {0:#010x}, is that of no Ethos-U55 or U65")]
    OtherNpu(u32),
    /// A word of it has no meaning.
    #[error("the payload is damaged at byte {offset}: {what}")]
    Damaged {
        /// Where the word is.
        offset: usize,
        /// What is wrong with it.
        what: &'static str,
    },
    /// It has more operations than this limit.
    #[error("the payload has more than {0} operations, which is the limit")]
    TooLong(usize),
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

    /// Where the next word is.
    pub fn offset(&self) -> usize {
        self.offset
    }

    pub fn is_at_end(&self) -> bool {
        self.offset == self.bytes.len()
    }

    /// The error for the word that was taken last.
    pub fn damaged(&self, what: &'static str) -> DecodeError {
        DecodeError::Damaged { offset: self.offset - 4, what }
    }
}

/// The NPU that `payload` is for, if it names one, and its command stream.
pub(super) fn open(payload: &[u8]) -> Result<(Option<&'static Chip>, Words<'_>), DecodeError> {
    if !payload.starts_with(b"COP1") {
        return Err(DecodeError::NotCop1);
    }
    let mut words = Words { bytes: payload, offset: 4 };
    let mut chip = None;
    loop {
        let word = words.take()?;
        match word & 0xff {
            CONFIGURATION => {
                let (configuration, _architecture) = (words.take()?, words.take()?);
                let known = Chip::from_configuration(configuration);
                chip = Some(known.ok_or(DecodeError::OtherNpu(configuration))?);
            }
            COMMAND_STREAM => {
                let length = ((word >> 16) | (word & 0xff00) << 8) as usize;
                let end = words.offset + 4 * length;
                words.bytes = payload.get(..end).ok_or(DecodeError::Truncated)?;
                return Ok((chip, words));
            }
            NOP => {}
            _ => return Err(words.damaged("the driver has no such action")),
        }
    }
}

/// The payload that gives `commands` to `chip`. They start at byte 32, as they have to be aligned.
pub(super) fn wrap(chip: &Chip, commands: &[u32]) -> Vec<u8> {
    let length = commands.len() as u32;
    let header = [
        u32::from_le_bytes(*b"COP1"),
        1 << 20 | CONFIGURATION,
        chip.configuration(),
        ARCHITECTURE,
        NOP,
        NOP,
        NOP,
        length << 16 | (length >> 8) & 0xff00 | COMMAND_STREAM,
    ];
    header.iter().chain(commands).flat_map(|word| word.to_le_bytes()).collect()
}
