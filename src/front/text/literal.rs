//! Constant data as text: `(1, 2, 3)` where that is exact and short, otherwise `x"010203"`.

use std::fmt;

use half::{bf16, f16};

use super::Style;
use super::cursor::Cursor;
use crate::Error;
use crate::ir::{DType, data};

/// The most elements that a lossless listing spells out, and that a brief one shows.
const LISTED: usize = 1024;
const SHOWN: usize = 8;

fn element_text(dtype: DType, element: i64) -> Option<String> {
    let float = match dtype {
        DType::F32 => f32::from_bits(element as u32),
        DType::F16 => f16::from_bits(element as u16).to_f32(),
        DType::Bf16 => bf16::from_bits(element as u16).to_f32(),
        _ => return dtype.bounds().map(|_| element.to_string()),
    };
    Some(format!("{float:?}"))
}

fn parse_element(dtype: DType, word: &str) -> Option<i64> {
    let float = || word.parse::<f32>().ok();
    // A number too large for the type would otherwise become infinity unnoticed.
    let held = |finite: bool, bits: i64| {
        (finite || !word.contains(|c: char| c.is_ascii_digit())).then_some(bits)
    };
    match dtype {
        DType::F32 => float().and_then(|it| held(it.is_finite(), it.to_bits().into())),
        DType::F16 => {
            float().map(f16::from_f32).and_then(|it| held(it.is_finite(), it.to_bits().into()))
        }
        DType::Bf16 => {
            float().map(bf16::from_f32).and_then(|it| held(it.is_finite(), it.to_bits().into()))
        }
        DType::Bool if word.eq_ignore_ascii_case("true") => Some(1),
        DType::Bool if word.eq_ignore_ascii_case("false") => Some(0),
        _ => {
            let (least, greatest) = dtype.bounds()?;
            word.parse().ok().filter(|it| (least..=greatest).contains(it))
        }
    }
}

/// `count` elements between commas, unless the style needs them exact and they would not be.
pub(super) fn elements(dtype: DType, bytes: &[u8], count: usize, style: Style) -> Option<String> {
    let most = if style == Style::Brief { SHOWN } else { LISTED };
    if style == Style::Lossless && dtype.byte_len(count.min(most) as u64) < Some(bytes.len() as u64)
    {
        return None;
    }
    let words = data::unpack(dtype, bytes, count.min(most)).map(|it| element_text(dtype, it));
    let mut words = words.collect::<Option<Vec<_>>>()?;
    if style == Style::Lossless {
        let parsed = words.iter().map(|word| parse_element(dtype, word));
        return (data::pack(dtype, parsed.flatten()) == bytes).then(|| words.join(", "));
    }
    if count.min(data::capacity(dtype, bytes)) > most {
        words.push(format!("<{} more>", count - most));
    }
    (!words.is_empty()).then(|| words.join(", "))
}

/// Displays as `x"0102"`, a piece at a time, since weights can be large.
pub(super) struct Hexadecimal<'a>(pub &'a [u8], pub Style);

impl fmt::Display for Hexadecimal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(bytes, style) = *self;
        let shown = if style == Style::Brief { bytes.len().min(SHOWN) } else { bytes.len() };
        f.write_str("x\"")?;
        let mut buffer = [0; 1024];
        for piece in bytes[..shown].chunks(buffer.len() / 2) {
            let digits = &mut buffer[..2 * piece.len()];
            hex::encode_to_slice(piece, digits).map_err(|_| fmt::Error)?;
            f.write_str(str::from_utf8(digits).map_err(|_| fmt::Error)?)?;
        }
        if shown < bytes.len() {
            write!(f, "<{} more>", bytes.len() - shown)?;
        }
        f.write_str("\"")
    }
}

pub(super) fn at_hexadecimal(cursor: &Cursor<'_>) -> bool {
    cursor.at("x\"") || cursor.at("X\"")
}

pub(super) fn parse_hexadecimal(cursor: &mut Cursor<'_>) -> Result<Vec<u8>, Error> {
    let start = *cursor;
    cursor.eat_word("x");
    let digits = cursor.string()?;
    let checked = || hex::decode(&*digits);
    let bytes = decode_quickly(digits.as_bytes()).map_or_else(checked, Ok);
    bytes.map_err(|error| start.error(format!("in this data: {error}")))
}

/// Has no branch for a digit, since weights can be large. `None` if there is any mistake.
fn decode_quickly(digits: &[u8]) -> Option<Vec<u8>> {
    let (pairs, []) = digits.as_chunks() else { return None };
    let is_valid = digits.iter().fold(true, |all, digit| all & digit.is_ascii_hexdigit());
    // A letter has bit 6 set, and its low bits count from 1.
    let value = |digit: u8| (digit & 0xf) + 9 * (digit >> 6);
    is_valid.then(|| pairs.iter().map(|&[high, low]| value(high) << 4 | value(low)).collect())
}

pub(super) fn parse_one(cursor: &mut Cursor<'_>, dtype: DType) -> Result<i64, Error> {
    parse_element(dtype, cursor.peek_word())
        .ok_or_else(|| cursor.expected(&format!("a value that {dtype} can hold")))
        .and_then(|element| cursor.word("a value", |_| Some(element)))
}

/// The elements after an opening parenthesis, and whether they end in `...`.
pub(super) fn parse_list(cursor: &mut Cursor<'_>, dtype: DType) -> Result<(Vec<i64>, bool), Error> {
    let (mut elements, mut repeats) = (Vec::new(), false);
    cursor.list(")", |cursor| {
        if repeats {
            return Err(cursor.expected("`)` after `...`"));
        }
        repeats = !elements.is_empty() && cursor.eat("...");
        if !repeats {
            elements.push(parse_one(cursor, dtype)?);
        }
        Ok(())
    })?;
    Ok((elements, repeats))
}

/// `elements` packed over and over until there are `count`.
pub(super) fn repeat(dtype: DType, elements: &[i64], count: u64) -> Vec<u8> {
    // Two rounds end on a byte even for int4.
    let twice = data::pack(dtype, elements.iter().chain(elements).copied());
    let len = dtype.byte_len(count).unwrap_or(0) as usize;
    let mut bytes = twice.repeat(len.div_ceil(twice.len()));
    bytes.truncate(len);
    if let (DType::I4, 1, Some(last)) = (dtype, count % 2, bytes.last_mut()) {
        *last &= 0xf;
    }
    bytes
}
