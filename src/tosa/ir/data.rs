//! How constants are packed: little-endian, int4 two to a byte, int48 in six bytes, bool in one.

use byteorder::{ByteOrder, LittleEndian};

use super::DType;

/// How many whole elements `bytes` holds.
pub(crate) fn capacity(dtype: DType, bytes: &[u8]) -> usize {
    (bytes.len() * 8).checked_div(dtype.bits() as usize).unwrap_or(0)
}

/// Element `index`, sign-extended. A bool is 0 or 1, and a float is its bit pattern.
pub(crate) fn element(dtype: DType, bytes: &[u8], index: usize) -> Option<i64> {
    match dtype.bits() {
        0 => None,
        4 => {
            let byte = *bytes.get(index / 2)?;
            let nibble_on_top = if index.is_multiple_of(2) { byte << 4 } else { byte };
            Some((nibble_on_top as i8 >> 4).into())
        }
        8 if dtype == DType::Bool => Some((*bytes.get(index)? != 0).into()),
        8 => Some((*bytes.get(index)? as i8).into()),
        32 => Some(i32::from_le_bytes(*bytes.as_chunks().0.get(index)?).into()),
        bits => {
            let width = bits as usize / 8;
            let cell = bytes.get(index.checked_mul(width)?..)?.get(..width)?;
            Some(LittleEndian::read_int(cell, width))
        }
    }
}

/// The first `count` elements, or as many as there are. Decoded as [`element`] does.
pub(crate) fn unpack(
    dtype: DType,
    bytes: &[u8],
    count: usize,
) -> impl ExactSizeIterator<Item = i64> + Clone + '_ {
    // Weights are int8 and by far the most, so they are spared the call.
    (0..count.min(capacity(dtype, bytes))).map(move |at| match dtype {
        DType::I8 => (bytes[at] as i8).into(),
        _ => element(dtype, bytes, at).unwrap_or(0),
    })
}

/// Packs the low bits of each element.
pub(crate) fn pack(dtype: DType, elements: impl IntoIterator<Item = i64>) -> Vec<u8> {
    let elements = elements.into_iter();
    let width = dtype.bits() as usize / 8;
    let mut bytes = Vec::with_capacity(elements.size_hint().0 * width);
    for (index, element) in elements.enumerate() {
        let cell = element.to_le_bytes();
        match (dtype.bits(), bytes.last_mut()) {
            (4, Some(last)) if index % 2 == 1 => *last |= cell[0] << 4,
            (4, _) => bytes.push(cell[0] & 0xf),
            (8, _) => bytes.push(cell[0]),
            _ => bytes.extend_from_slice(&cell[..width]),
        }
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packs_as_the_wire_format_does() {
        assert_eq!(pack(DType::I4, [1, -2, 7]), [0xe1, 0x07]);
        assert_eq!(pack(DType::I48, [-2]), [0xfe, 0xff, 0xff, 0xff, 0xff, 0xff]);
        assert_eq!(element(DType::Bool, &[0xff], 0), Some(1));
        assert_eq!(element(DType::I16, &[1, 2, 3], 1), None);
    }

    #[test]
    fn the_bounds_of_each_type_survive() {
        for &dtype in DType::ALL {
            let Some((least, greatest)) = dtype.bounds() else { continue };
            let elements = [least, greatest, 0];
            assert!(unpack(dtype, &pack(dtype, elements), 3).eq(elements), "{dtype}");
        }
    }
}
