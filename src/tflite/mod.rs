//! Reads a `.tflite` file and lowers it to TOSA.
