//! The numbers in a FlexBuffer map, which is how custom operators keep their options.

use byteorder::{ByteOrder, LittleEndian};

const INT: u8 = 1;
const UINT: u8 = 2;
const FLOAT: u8 = 3;
const MAP: u8 = 9;
const BOOL: u8 = 26;

fn cell(bytes: &[u8], at: usize, width: usize) -> Option<&[u8]> {
    bytes.get(at..)?.get(..width).filter(|_| [1, 2, 4, 8].contains(&width))
}

fn size(bytes: &[u8], at: usize, width: usize) -> Option<usize> {
    LittleEndian::read_uint(cell(bytes, at, width)?, width).try_into().ok()
}

/// An offset points backwards from where it lies.
fn follow(bytes: &[u8], at: usize, width: usize) -> Option<usize> {
    at.checked_sub(size(bytes, at, width)?)
}

/// The number or bool under `key`. `None` if there is none, or if the bytes are no map.
pub(super) fn number(bytes: &[u8], key: &str) -> Option<f64> {
    let (rest, &[kind, root_width]) = bytes.split_last_chunk()?;
    let (root_width, width) = (usize::from(root_width), 1 << (kind & 3));
    let values = follow(bytes, rest.len().checked_sub(root_width)?, root_width)?;
    // Before the values come the offset of the keys, the width of each and their count.
    let header = values.checked_sub(3 * width).filter(|_| kind >> 2 == MAP)?;
    let (keys, key_width) = (follow(bytes, header, width)?, size(bytes, header + width, width)?);
    let count = size(bytes, header + 2 * width, width).filter(|&count| count < bytes.len())?;
    let place = (0..count).find(|place| {
        let start = follow(bytes, keys + place * key_width.min(8), key_width);
        let after = start.and_then(|start| bytes[start..].strip_prefix(key.as_bytes()));
        after.is_some_and(|after| after.starts_with(&[0]))
    })?;
    let value = cell(bytes, values + place * width, width)?;
    match (bytes.get(values + count * width + place)? >> 2, width) {
        (INT, _) => Some(LittleEndian::read_int(value, width) as f64),
        (UINT | BOOL, _) => Some(LittleEndian::read_uint(value, width) as f64),
        (FLOAT, 4) => Some(LittleEndian::read_f32(value).into()),
        (FLOAT, 8) => Some(LittleEndian::read_f64(value)),
        _ => None,
    }
}
