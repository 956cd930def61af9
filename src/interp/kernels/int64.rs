//! Operators on int64, which TOSA 1.0 lacks but front ends use for indices.
//!
//! They run as their int32 forms, so a value past int32 ends the run.

use super::{Call, Computed, Failure, for_narrow_types};
use crate::interp::Tensor;
use crate::ir::DType;

pub(super) fn as_int32(call: &Call<'_>) -> Computed {
    let narrowed = |operand: &Tensor| match operand.dtype() {
        DType::I64 => operand.converted(DType::I32).map_err(|flat| {
            let value = operand.cell(flat);
            Failure::whole(format!("{value} is past i32, and only CAST takes such an i64"))
        }),
        _ => Ok(operand.clone()),
    };
    let operands = call.iter().map(narrowed).collect::<Result<Vec<_>, _>>()?;
    let kernel = for_narrow_types(call.op).expect("the plan chose this kernel for its int32 form");
    let dtype = if call.dtype == DType::I64 { DType::I32 } else { call.dtype };
    let result = kernel(&Call { operands: &operands, dtype, ..*call })?;
    Ok(result.converted(call.dtype).expect("widening keeps every value"))
}
