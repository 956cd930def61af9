//! A whole `.tflite` file, unpacked so that it can be changed and written again.
