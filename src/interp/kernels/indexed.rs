//! Operators that look cells up by value: TABLE, GATHER and SCATTER.

use super::{Call, Computed, Failure};
use crate::ir::DType;

pub(super) fn table(call: &Call<'_>) -> Computed {
    let table = call[1].narrow();
    if call[0].dtype() == DType::I8 {
        return call.map(|a| table[(a + 128) as usize]);
    }
    call.try_collect(call[0].narrow().iter().map(|&a| {
        let entry = (a + 32768) as usize >> 7;
        let (base, next) = (table[entry], table[entry + 1]);
        let slope = i16::try_from(next - base).map_err(|_| {
            format!("{a} falls between the entries {base} and {next}, whose gap overflows i16")
        })?;
        Ok(base * 128 + i32::from(slope) * (a & 127))
    }))
}

pub(super) fn gather(call: &Call<'_>) -> Computed {
    let (values, channels) = (call[0].narrow(), call.shape[2]);
    let mut cells = Vec::with_capacity(call.count());
    for position in 0..call[1].count() {
        let row = row(call, position).map_err(|reason| Failure::at(cells.len(), reason))?;
        cells.extend_from_slice(&values[row * channels..][..channels]);
    }
    call.narrow(cells)
}

pub(super) fn scatter(call: &Call<'_>) -> Computed {
    let (mut cells, channels) = (call[0].narrow().to_vec(), call.shape[2]);
    let mut written = vec![false; cells.len() / channels];
    for (position, update) in call[2].narrow().chunks(channels).enumerate() {
        let row = row(call, position).map_err(Failure::whole)?;
        if std::mem::replace(&mut written[row], true) {
            let reason = format!("the index {} is used twice", call[1].cell(position));
            return Err(Failure::at(row * channels, reason));
        }
        cells[row * channels..][..channels].copy_from_slice(update);
    }
    call.narrow(cells)
}

/// The row of the first operand, counted across batches, that the index at `position` names.
fn row(call: &Call<'_>, position: usize) -> Result<usize, String> {
    let (rows, index) = (call[0].shape()[1], call[1].cell(position));
    let within = usize::try_from(index).ok().filter(|&it| it < rows);
    let within = within.ok_or_else(|| format!("the index {index} is outside 0 to {}", rows - 1))?;
    Ok(position / call[1].shape()[1] * rows + within)
}
