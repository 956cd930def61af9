//! NumPy's `.npy` files, and the `NAME=FILE` arguments that tie them to a model's ports.
//!
//! Files are written as Arm's reference model writes them, and read as NumPy users save them: in
//! any byte order, in C or Fortran order, and in any numeric type whose values fit.

use std::path::{Path, PathBuf};

use byteorder::{BigEndian, ByteOrder, LittleEndian};
use half::f16;
use npyz::{Endianness, NpyHeader, Order, TypeChar, TypeStr, WriterBuilder};
use tosa_u55::DType;
use tosa_u55::interp::{Port, Scalar, Tensor};

use super::Failure;
use super::io::{self, Input};

/// The position of the port that `argument` names, and its file. The only port needs no name.
///
/// Both a name and a path may hold `=`, so the names decide where to split.
pub(super) fn bind(
    argument: &str,
    role: &str,
    ports: &[Port],
) -> Result<(usize, PathBuf), Failure> {
    let named = ports.iter().enumerate().filter_map(|(position, port)| {
        Some((position, argument.strip_prefix(&port.name)?.strip_prefix('=')?))
    });
    if let Some((position, path)) = named.min_by_key(|(_, path)| path.len()) {
        return Ok((position, path.into()));
    }
    let problem = match argument.split_once('=') {
        None if ports.len() == 1 => return Ok((0, argument.into())),
        None => format!("--{role} takes NAME=FILE, not {argument:?}"),
        Some((name, _)) => format!("no {role} is named {name:?}"),
    };
    let known: Vec<String> = ports.iter().map(Port::to_string).collect();
    let known = if known.is_empty() { "none".into() } else { known.join(", ") };
    Err(format!("{problem}; the model has {known}").into())
}

/// The tensor that `arguments` give to each of the inputs `ports`, if any.
pub(super) fn read_inputs(
    arguments: &[String],
    ports: &[Port],
) -> Result<Vec<Option<Tensor>>, Failure> {
    let mut tensors = vec![None; ports.len()];
    for argument in arguments {
        let (position, path) = bind(argument, "input", ports)?;
        let (port, file) = (&ports[position], Input::open(&path)?);
        let tensor = decode(file.source.bytes(), port)
            .map_err(|reason| format!("{} does not suit the input {port}: {reason}", file.label))?;
        if tensors[position].replace(tensor).is_some() {
            return Err(format!("the input {:?} is given twice", port.name).into());
        }
    }
    Ok(tensors)
}

pub(super) fn write(path: &Path, tensor: &Tensor) -> Result<(), Failure> {
    let descr: TypeStr = match tensor.dtype() {
        DType::Bool => "|b1",
        DType::I4 | DType::I8 => "|i1",
        DType::I16 => "<i2",
        DType::I32 => "<i4",
        DType::F16 => "<f2",
        // NumPy has no bf16 or fp8.
        dtype if dtype.is_float() => "<f4",
        _ => "<i8",
    }
    .parse()?;
    let width = descr.size_field() as usize;
    let shape: Vec<u64> = tensor.shape().iter().map(|&it| it as u64).collect();
    let header = npyz::WriteOptions::new_header_only().dtype(npyz::DType::Plain(descr));
    let mut bytes = header.shape(&shape).writer(Vec::new()).write_header_only()?;
    for element in tensor.elements() {
        let bits = match element {
            Scalar::Int(value) => value,
            Scalar::Float(value) if width == 2 => f16::from_f32(value).to_bits().into(),
            Scalar::Float(value) => value.to_bits().into(),
        };
        bytes.extend_from_slice(&bits.to_le_bytes()[..width]);
    }
    io::write(path, &bytes)
}

fn decode(bytes: &[u8], port: &Port) -> Result<Tensor, Failure> {
    let (header, descr, data) = parse(bytes)?;
    let shape: Vec<usize> = header.shape().iter().map(|&it| it as usize).collect();
    // The reference model saves a rank-0 tensor with the shape [1].
    if shape != port.shape && !(port.shape.is_empty() && shape == [1]) {
        return Err(format!("its shape is {shape:?}").into());
    }
    let (count, width) = (shape.iter().product::<usize>(), descr.size_field() as usize);
    if data.len() < count * width {
        return Err(format!("it ends after {} of {count} elements", data.len() / width).into());
    }
    let cells = (0..count).map(|flat| {
        let place = if header.order() == Order::C { flat } else { column_major(&shape, flat) };
        match descr.endianness() {
            Endianness::Big => BigEndian::read_uint(&data[place * width..], width),
            _ => LittleEndian::read_uint(&data[place * width..], width),
        }
    });
    let integer = |cell: u64| match descr.type_char() {
        TypeChar::Int => (cell as i64) << (64 - 8 * width) >> (64 - 8 * width),
        _ => cell.try_into().unwrap_or(i64::MAX),
    };
    let float = |cell: u64| match (descr.type_char(), width) {
        (TypeChar::Float, 2) => f16::from_bits(cell as u16).into(),
        (TypeChar::Float, 4) => f32::from_bits(cell as u32).into(),
        (TypeChar::Float, _) => f64::from_bits(cell),
        _ => integer(cell) as f64,
    };
    if port.dtype.is_float() {
        return Ok(Tensor::from_floats(port.dtype, &port.shape, cells.map(float))?);
    }
    if descr.type_char() == TypeChar::Float {
        return Err("it holds floats; quantize them and save them as integers".into());
    }
    // A port that RESCALE reads as unsigned takes a uint8 image as well as its bits in an int8.
    let span = if port.unsigned { 1 << port.dtype.bits() } else { 0 };
    let signed = |value| if (span / 2..span).contains(&value) { value - span } else { value };
    Ok(Tensor::from_ints(port.dtype, &port.shape, cells.map(integer).map(signed))?)
}

/// The header, the element type and the data of a file of plain numbers.
fn parse(mut bytes: &[u8]) -> Result<(NpyHeader, TypeStr, &[u8]), Failure> {
    const NOT_NUMBERS: &str = "it is not an array of integers, bools or floats";
    if bytes.starts_with(b"PK") {
        return Err("it is a zip archive, such as .npz or .pt; save it with numpy.save".into());
    }
    let Some(rest) = bytes.strip_prefix(b"\x93NUMPY") else {
        return Err("it is not a .npy file; save it with numpy.save".into());
    };
    // Only record types nest, and the header's parser recurses on nesting.
    let text = rest.iter().skip(4).take_while(|&&byte| byte != b'\n');
    if text.filter(|byte| b"([{".contains(byte)).count() > 4 {
        return Err(NOT_NUMBERS.into());
    }
    let header = NpyHeader::from_reader(&mut bytes)
        .map_err(|error| format!("its header is damaged: {:?}", error.to_string()))?;
    let npyz::DType::Plain(descr) = header.dtype() else { return Err(NOT_NUMBERS.into()) };
    match (descr.type_char(), descr.size_field()) {
        (TypeChar::Bool | TypeChar::Int | TypeChar::Uint | TypeChar::Float, 1..=8) => {
            Ok((header, descr, bytes))
        }
        _ => Err(NOT_NUMBERS.into()),
    }
}

/// Where row-major element `flat` lies in Fortran order.
fn column_major(shape: &[usize], mut flat: usize) -> usize {
    shape.iter().rev().fold(0, |place, &extent| {
        let coordinate = flat % extent;
        flat /= extent;
        place * extent + coordinate
    })
}

#[cfg(test)]
mod tests {
    use tosa_u55::Model;
    use tosa_u55::interp::{Interpreter, Options};

    use super::*;

    fn inputs(text: &str) -> Vec<Port> {
        let model = Model::from_text(text).unwrap();
        Interpreter::new(&model, &Options::default()).unwrap().inputs().to_vec()
    }

    fn port(of_type: &str) -> Port {
        inputs(&format!("%y: {of_type} = identity %x: {of_type}\noutput %y")).remove(0)
    }

    fn file(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
        let text =
            format!("{{'descr': {descr}, 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
        [b"\x93NUMPY\x01\x00", &(text.len() as u16).to_le_bytes()[..], text.as_bytes(), data]
            .concat()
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
            assert_eq!(decode(&bytes, &port).unwrap(), expected);
        }
    }

    #[test]
    fn an_unsigned_port_takes_uint8() {
        let ports = inputs(
            "%y: i8[2] = rescale %x: i8[2], i32[1](1073741824), i8[1](30), i8[1](0), i8[1](0) \
             {scale32 = true, input_unsigned = true}\noutput %y",
        );
        let tensor = decode(&file("'|u1'", "False", "(2,)", &[7, 200]), &ports[0]).unwrap();
        assert_eq!(tensor, Tensor::from_ints(DType::I8, &[2], [7, -56]).unwrap());
    }

    #[test]
    fn a_bad_file_is_refused_with_the_cause() {
        let nested = format!("{}{}", "[".repeat(9000), "]".repeat(9000));
        for (bytes, cause) in [
            (file("'|u1'", "False", "(2,)", &[1, 200]), "200 at [1] does not fit i8"),
            (file("'|i1'", "False", "(1, 2)", &[1, 2]), "its shape is [1, 2]"),
            (file("'<i2'", "False", "(2,)", &[1, 2, 3]), "ends after 1 of 2"),
            (file("'<f4'", "False", "(2,)", &[0; 8]), "holds floats"),
            (file("'<U1'", "False", "(2,)", &[0; 8]), "not an array of"),
            (file(&nested, "False", "(2,)", &[]), "not an array of"),
            (file("'|i1'", "False", "(2,)", &[])[..20].to_vec(), "header is damaged"),
            (b"PK\x03\x04".to_vec(), ".npz"),
            (b"1,2\n".to_vec(), "not a .npy file"),
        ] {
            let message = decode(&bytes, &port("i8[2]")).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }

    #[test]
    fn what_is_written_reads_back() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("t.npy");
        for of_type in ["bool[2]", "i4[2]", "i16[2]", "i48[2]", "f16[2]", "bf16[2]", "f32[2]"] {
            let port = port(of_type);
            let tensor = match port.dtype {
                DType::Bool => Tensor::from_ints(port.dtype, &[2], [1, 0]),
                dtype if dtype.is_float() => Tensor::from_floats(dtype, &[2], [-1.5, f64::NAN]),
                dtype => Tensor::from_ints(dtype, &[2], [-7, 3]),
            };
            write(&path, tensor.as_ref().unwrap()).unwrap();
            assert_eq!(decode(&std::fs::read(&path).unwrap(), &port).unwrap(), tensor.unwrap());
        }
    }

    #[test]
    fn names_and_paths_may_hold_an_equals_sign() {
        let ports = inputs("%y: i32[1] = add %a: i32[1], %\"a=b\": i32[1]\noutput %y");
        assert_eq!(bind("a=b=c.npy", "input", &ports).unwrap(), (1, "c.npy".into()));
        assert_eq!(bind("a=lr=3.npy", "input", &ports).unwrap(), (0, "lr=3.npy".into()));
    }
}
