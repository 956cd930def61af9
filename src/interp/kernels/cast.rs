//! CAST, between any two types.

use super::{Call, Computed, Failure, limits, wrap};
use crate::interp::float::{Format, load, store};
use crate::interp::{Data, Tensor};
use crate::ir::DType;

pub(super) fn cast(call: &Call<'_>) -> Computed {
    let (input, to) = (&call[0], call.dtype());
    match (input.dtype().is_float(), Format::of(to)) {
        (true, Some(format)) => call.map(|a| store(format.round(load(a)))),
        // "Not equal to zero": NaN is true and -0.0 is false.
        (true, None) if to == DType::Bool => call.map(|a| (load(a) != 0.0).into()),
        (true, None) => {
            if let Some(element) = input.narrow().iter().position(|&a| load(a).is_nan()) {
                return Err(Failure::at(element, format!("NaN has no value in {to}")));
            }
            let (least, greatest) = limits(to);
            convert(call, |a| (load(a as i32).round_ties_even() as i64).clamp(least, greatest))
        }
        (false, Some(format)) => convert(call, |a| store(format.round(a as f64)).into()),
        (false, None) if to == DType::Bool => convert(call, |a| (a != 0).into()),
        (false, None) => convert(call, |a| wrap(a, to.bits())),
    }
}

fn convert(call: &Call<'_>, f: impl Fn(i64) -> i64) -> Computed {
    let data = match call[0].data() {
        Data::Narrow(cells) => Data::collect(call.dtype(), cells.iter().map(|&a| f(a.into()))),
        Data::Wide(cells) => Data::collect(call.dtype(), cells.iter().map(|&a| f(a))),
    };
    Ok(Tensor::new(call.dtype(), call.shape, data))
}
