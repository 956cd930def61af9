//! Weights as the NPU reads them: reordered and compressed.
