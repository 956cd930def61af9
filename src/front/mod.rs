//! The forms in which a model is stored: `.tosa`, the text form and `.tflite`.

pub(crate) mod format;
pub(crate) mod storage;
pub(crate) mod text;
pub(crate) mod tflite;
