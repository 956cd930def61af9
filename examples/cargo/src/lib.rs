//! Firmware that runs a model which `build.rs` compiled for the NPU.
#![no_std]

pub mod model {
    include!(concat!(env!("OUT_DIR"), "/model.rs"));
}

/// Fills `labels` with 0 or 1, or returns the driver's error code.
///
/// # Safety
/// As for [`model::invoke`].
pub unsafe fn classify(
    driver: *mut core::ffi::c_void,
    scratch: &mut model::Scratch,
    image: &[i8; model::INPUTS[0].size],
    labels: &mut [i8; model::OUTPUTS[0].size],
) -> Result<(), i32> {
    *scratch.input_0() = *image;
    unsafe { model::invoke(driver, scratch, None) }?;
    *labels = *scratch.output_0();
    Ok(())
}
