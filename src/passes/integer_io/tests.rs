use super::Direction::{Input, Output};
use super::*;

/// A port with its scale and zero point.
type Row = (String, Direction, DType, f32, i32);

/// The ports that were cut, and the operators left, without constants.
fn cut_text(text: &str) -> (Vec<Row>, Vec<String>) {
    let mut model = Model::from_text(text).unwrap();
    let ports_of = |model: &Model<'_>| {
        let block = model.main().unwrap();
        let ports = block.inputs.iter().chain(&block.outputs).map(|&it| &block[it]);
        ports.map(|port| (port.name.to_string(), port.dims.clone())).collect::<Vec<_>>()
    };
    let before = model.clone();
    let ports = cut(&mut model);
    assert_eq!(ports_of(&model), ports_of(&before));
    assert!(!ports.is_empty() || model == before);
    assert_eq!(cut(&mut model.clone()), []);
    let block = model.main().unwrap();
    let ops = block.op_ids().map(|op| block.view(op)).filter(|op| !op.inputs.is_empty());
    let ops = ops.map(|op| format!("{} {}>{}", op.kind, op.input(0).dtype, op.output().dtype));
    let row = |port: QuantizedPort| {
        let Quantization { scale, zero_point } = port.quantization;
        (port.name, port.direction, port.dtype, scale, zero_point)
    };
    (ports.into_iter().map(row).collect(), ops.collect())
}

const TFLITE: &str = "
    %scaled: f32[1,4] = mul %x: f32[1,4], f32[1,1](4.0), i8[1](0)
    %rounded: i32[1,4] = cast %scaled
    %shifted: i32[1,4] = add %rounded, i32[1,1](89)
    %q: i8[1,4] = cast %shifted
    %r: i8[1,4] = reverse %q {axis = 1}
    %real: f32[1,4] = cast %r
    %centred: f32[1,4] = sub %real, f32[1,1](-3.0)
    %y: f32[1,4] = mul %centred, f32[1,1](0.1), i8[1](0)
    output %y";

const EXECUTORCH: &str = "
    %t: f32[3,2] = transpose %x: f32[2,3] {perms = [1, 0]}
    %scaled: f32[3,2] = mul %t, f32[1,1](8.0), i8[1](0)
    %positive: bool[3,2] = greater_equal %scaled, f32[1,1](0.0)
    %up: f32[3,2] = add %scaled, f32[1,1](0.5)
    %down: f32[3,2] = sub %scaled, f32[1,1](0.5)
    %floor: f32[3,2] = floor %up
    %ceil: f32[3,2] = ceil %down
    %rounded: f32[3,2] = select %positive, %floor, %ceil
    %shifted: f32[3,2] = add %rounded, f32[1,1](-5.0)
    %clamped: f32[3,2] = clamp %shifted {min_val = -128.0, max_val = 127.0}
    %q: i8[3,2] = cast %clamped
    %wide: i32[3,2] = cast %q
    %centred: i32[3,2] = sub %wide, i32[1,1](7)
    %real: f32[3,2] = cast %centred
    %product: f32[3,2] = mul %real, f32[1,1](0.5), i8[1](0)
    %y: f32[6] = reshape %product, shape(6)
    output %y";

#[test]
fn cuts_what_tflite_writes() {
    let (ports, ops) = cut_text(TFLITE);
    let expected =
        [("x".into(), Input, DType::I8, 0.25, 89), ("y".into(), Output, DType::I8, 0.1, -3)];
    assert_eq!(ports, expected);
    assert_eq!(ops, ["reverse i8>i8"]);
}

#[test]
fn cuts_what_executorch_writes_and_keeps_the_moves() {
    let (ports, ops) = cut_text(EXECUTORCH);
    let expected =
        [("x".into(), Input, DType::I8, 0.125, -5), ("y".into(), Output, DType::I8, 0.5, 7)];
    assert_eq!(ports, expected);
    assert_eq!(ops, ["transpose i8>i8", "reshape i8>i8"]);
}

#[test]
fn a_narrower_clamp_stays_in_the_graph() {
    let text = EXECUTORCH.replace("i8[3,2]", "i16[3,2]").replace("-128.0", "-32767.0");
    let (ports, ops) = cut_text(&text.replace("127.0", "32767.0"));
    assert_eq!(ports[0], ("x".into(), Input, DType::I16, 0.125, -5));
    assert_eq!(ops, ["transpose i16>i16", "clamp i16>i16", "reshape i16>i16"]);
}

#[test]
fn an_input_that_is_not_plainly_quantized_stays_float() {
    let second_reader = "%other: i8[1,4] = cast %x\n output %other\n output %y";
    for text in [
        TFLITE.replace("f32[1,1](4.0)", "f32[1,4](4.0, 4.0, 4.0, 2.0)"),
        TFLITE.replace("f32[1,1](4.0)", "f32[1,1](-4.0)"),
        TFLITE.replace("f32[1,1](4.0)", "f32[1,1](0.0)"),
        TFLITE.replace("f32[1,1](4.0)", "%gain: f32[1,1]"),
        TFLITE.replace("output %y", second_reader),
        TFLITE.replace("output %y", "output %scaled\n output %y"),
        EXECUTORCH.replace("(-5.0)", "(-5.5)"),
        EXECUTORCH.replace("add %scaled, f32[1,1](0.5)", "add %scaled, f32[1,1](0.49)"),
        EXECUTORCH.replace("floor %up", "exp %up"),
    ] {
        let (ports, _) = cut_text(&text);
        assert!(ports.iter().map(|port| &port.0).eq(["y"]), "{text}: {ports:?}");
    }
}

#[test]
fn an_output_that_is_not_plainly_dequantized_stays_float() {
    for text in [
        TFLITE.replace("(-3.0)", "(-3.5)"),
        TFLITE.replace("f32[1,1](0.1)", "f32[1,4](0.1, 0.1, 0.2, 0.1)"),
        TFLITE.replace("sub %real, f32[1,1](-3.0)", "exp %real"),
    ] {
        let (ports, _) = cut_text(&text);
        assert!(ports.iter().map(|port| &port.0).eq(["x"]), "{text}: {ports:?}");
    }
}

#[test]
fn ports_that_would_be_one_tensor_are_copied() {
    let (ports, ops) = cut_text(
        "%q: i8[4] = cast %x: f32[4]
         %a: f32[4] = cast %q
         %b: f32[4] = mul %a, f32[1](2.0), i8[1](0)
         output %q
         output %a
         output %b",
    );
    assert_eq!(ports.iter().map(|port| port.3).collect::<Vec<_>>(), [1.0, 1.0, 2.0]);
    assert_eq!(ops, ["identity i8>i8"; 3]);
}

#[test]
fn malformed_operators_are_left_for_the_checker() {
    for text in ["%y: f32[4] = cast\n output %y", "%y: f32[4] = mul %x: f32[4]\n output %y"] {
        assert_eq!(cut_text(text).0, []);
    }
}

#[test]
fn a_port_serializes_flat() {
    let ports = cut(&mut Model::from_text(TFLITE).unwrap());
    assert_eq!(
        serde_json::to_string(&ports[0]).unwrap(),
        r#"{"name":"x","direction":"input","dtype":"i8","scale":0.25,"zero_point":89}"#
    );
}
