use tosa_u55::Model;
use tosa_u55::verify::Options;

use super::*;

fn inputs(text: &str) -> Vec<Port> {
    let model = Model::from_text(text).unwrap();
    Port::list(Options::default().inputs_of(&model).unwrap())
}

fn port(of_type: &str) -> Port {
    inputs(&format!("%y: {of_type} = identity %x: {of_type}\noutput %y")).remove(0)
}

fn file(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let text = format!("{{'descr': {descr}, 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(text.len() as u16).to_le_bytes()[..], text.as_bytes(), data].concat()
}

#[test]
fn any_integer_type_and_order_gives_the_same_tensor() {
    let port = port("i8[2,3]");
    let expected = Tensor::from_ints(DType::I8, &[2, 3], [1, 2, 3, 4, 5, -6]).unwrap();
    let wide = [1i64, 2, 3, 4, 5, -6].map(i64::to_le_bytes).concat();
    let big_endian = [1i16, 4, 2, 5, 3, -6].map(i16::to_be_bytes).concat();
    for bytes in
        [file("'<i8'", "False", "(2, 3)", &wide), file("'>i2'", "True", "(2, 3)", &big_endian)]
    {
        assert_eq!(decode(&bytes, &port).unwrap().tensor, expected);
    }
}

#[test]
fn an_unsigned_port_takes_uint8() {
    let port = Port { unsigned: true, ..port("i8[2]") };
    let tensor = decode(&file("'|u1'", "False", "(2,)", &[7, 200]), &port).unwrap().tensor;
    assert_eq!(tensor, Tensor::from_ints(DType::I8, &[2], [7, -56]).unwrap());
}

#[test]
fn the_reference_models_small_floats_are_read() {
    for (of_type, descr, data, expected) in [
        ("bf16[2]", "'<V2'", &[0xc0, 0xbf, 0x80, 0x7f][..], [-1.5, f64::INFINITY]),
        ("f8e5m2[2]", "'<f1'", &[0xbe, 0x7b], [-1.5, 57344.0]),
        ("f8e4m3[2]", "'<V1'", &[0x81, 0x7e], [-1.0 / 512.0, 448.0]),
    ] {
        let port = port(of_type);
        let tensor = decode(&file(descr, "False", "(2,)", data), &port).unwrap().tensor;
        assert_eq!(tensor, Tensor::from_floats(port.dtype, &[2], expected).unwrap());
    }
}

#[test]
fn a_bad_file_is_refused_with_the_cause() {
    let nested = format!("{}{}", "[".repeat(9000), "]".repeat(9000));
    for (bytes, cause) in [
        (file("'|u1'", "False", "(2,)", &[1, 200]), "200 at [1] does not fit i8"),
        (file("'|i1'", "False", "(2, 1)", &[1, 2]), "its shape is [2, 1]"),
        (file("'|i1'", "False", "(0, 2)", &[]), "its shape is [0, 2]"),
        (file("'<i2'", "False", "(2,)", &[1, 2, 3]), "ends after 1 of 2"),
        (file("'<f4'", "False", "(2,)", &[0; 8]), "holds floats"),
        (file("'<U1'", "False", "(2,)", &[0; 8]), "not an array of"),
        (file("'<V1'", "False", "(2,)", &[0; 2]), "not an array of"),
        (file(&nested, "False", "(2,)", &[]), "not an array of"),
        (file("'|i1'", "False", "(2,)", &[])[..20].to_vec(), "header is damaged"),
        (b"1,2\n".to_vec(), "not a .npy file"),
    ] {
        let message = decode(&bytes, &port("i8[2]")).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn what_is_written_reads_back() {
    for of_type in ["bool[2]", "i4[2]", "i16[2]", "i48[2]", "f16[2]", "bf16[2]", "f32[2]"] {
        let port = port(of_type);
        let tensor = match port.dtype {
            DType::Bool => Tensor::from_ints(port.dtype, &[2], [1, 0]),
            dtype if dtype.is_float() => Tensor::from_floats(dtype, &[2], [-1.5, f64::NAN]),
            dtype => Tensor::from_ints(dtype, &[2], [-7, 3]),
        };
        let tensor = tensor.unwrap();
        let bytes = encode(port.dtype, false, &[2], tensor.elements());
        assert_eq!(decode(&bytes, &port).unwrap().tensor, tensor);
    }
}

#[test]
fn names_and_paths_may_hold_an_equals_sign() {
    let ports = inputs("%y: i32[1] = add %a: i32[1], %\"a=b\": i32[1]\noutput %y");
    assert_eq!(bind("a=b=c.npy", "input", &ports).unwrap(), (1, "c.npy".into()));
    assert_eq!(bind("a=lr=3.npy", "input", &ports).unwrap(), (0, "lr=3.npy".into()));
}

#[test]
fn a_name_counts_before_a_number() {
    let ports = inputs("%y: i32[1] = add %a: i32[1], %\"0\": i32[1]\noutput %y");
    assert_eq!(bind("0=x.npy", "input", &ports).unwrap().0, 1);
    assert_eq!(bind("1=x.npy", "input", &ports).unwrap().0, 1);
    assert!(bind("2=x.npy", "input", &ports).is_err());
}
