use tosa_u55::sim::npy::{Kind, write};

use super::*;

fn port(dtype: DType, shape: &[usize]) -> Port {
    let (name, shape) = (Some("x".into()), shape.into());
    Port { name, position: 0, dtype, shape, unsigned: false, quantization: None }
}

fn floats(shape: &[usize], values: &[f32]) -> Vec<u8> {
    write(Kind::Float, 4, shape, values.iter().map(|value| value.to_bits().into()))
}

/// The frames of `path` in a folder with `files`, as they are printed.
fn read(files: &[(&str, &[u8])], path: &str, port: &Port) -> Result<(Layout, String), String> {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    let data = Data::read(&folder.path().join(path), port).map_err(|error| error.to_string())?;
    let show = |frame: &Tensor| frame.elements().map(|element| port.value(element)).join(" ");
    Ok((data.layout, data.frames.iter().map(show).join(", ")))
}

#[test]
fn a_folder_is_read_in_the_order_of_its_numbers() {
    let unbatched = write(Kind::Signed, 8, &[2], [3, 4]);
    let files: [(_, &[u8]); 5] = [
        ("f10.BIN", &[5, 0, 0xfa, 0xff]),
        ("f2.npy", &unbatched),
        ("f1", &[1, 0, 2, 0]),
        (".DS_Store", &[0]),
        ("Thumbs.db", &[0]),
    ];
    let found = read(&files, "", &port(DType::I16, &[1, 2]));
    assert_eq!(found, Ok((Layout::Frames, "1 2, 3 4, 5 -6".into())));
}

#[test]
fn a_batch_and_raw_bytes_hold_frames() {
    let (port, batch) = (port(DType::I8, &[1, 2]), write(Kind::Signed, 1, &[3, 2], 1..=6));
    assert_eq!(read(&[("a", &batch)], "a", &port), Ok((Layout::Batch, "1 2, 3 4, 5 6".into())));
    assert_eq!(
        read(&[("a", &[1, 2, 3, 255])], "a", &port),
        Ok((Layout::Frames, "1 2, 3 -1".into()))
    );
    assert_eq!(read(&[("a", &[1, 2])], "a", &port), Ok((Layout::One, "1 2".into())));
}

#[test]
fn floats_are_quantized_as_tflite_does() {
    let signed = Port { quantization: Some((0.5, -3)), ..port(DType::I8, &[5]) };
    let file = floats(&[5], &[0.25, -0.25, 1.2, 1e30, f32::NEG_INFINITY]);
    assert_eq!(read(&[("a", &file)], "a", &signed).unwrap().1, "-2 -4 -1 127 -128");
    let unsigned = Port { unsigned: true, quantization: Some((0.5, 128)), ..signed };
    assert_eq!(read(&[("a", &file)], "a", &unsigned).unwrap().1, "129 127 130 255 0");
}

#[test]
fn a_file_that_does_not_fit_is_named_with_what_was_expected() {
    let port = Port { quantization: Some((0.5, 0)), ..port(DType::I8, &[1, 2]) };
    for (name, bytes, cause) in [
        ("odd.bin", &[0; 3][..], "it has 3 bytes, where one input takes 2"),
        ("empty.bin", &[], "it has 0 bytes"),
        ("floats.bin", &[0; 8], "4 inputs or one in floats"),
        ("text.csv", b"1,2\n", "not a .npy file"),
        ("nan.npy", &floats(&[2], &[0.0, f32::NAN]), "NaN"),
        ("wide.npy", &floats(&[2, 3], &[0.0; 6]), "its shape is [2, 3]"),
    ] {
        let message = read(&[("good.bin", &[1, 2]), (name, bytes)], "", &port).unwrap_err();
        let start = format!("{name} does not suit the input \"x\": i8[1, 2]");
        assert!(message.contains(&start) && message.contains(cause), "{message}");
    }
    assert!(read(&[], "", &port).unwrap_err().contains("has no files"));
}
