//! What is refused, what stays opaque, and what is built although LiteRT cannot run it.

use itertools::Itertools;

use super::{case, read, stored};
use crate::interp::{self, Interpreter, Scalar, Tensor};
use crate::ir::{Attr, DType};
use crate::tflite::audit::OPTION_TABLES;
use crate::tflite::wire::*;

#[test]
fn what_a_lowering_would_ignore_is_refused_by_name() {
    for (name, cause) in [
        ("int64_product", "may need more than 32 bits"),
        ("weight_zero_point", "a zero point beside a scale for each channel"),
        ("matmul_channel_scales", "a scale for each channel"),
        ("concat_scales", "another scale or zero point than the result's"),
    ] {
        let message = read(&stored(&format!("odd/{name}"))).unwrap_err().to_string();
        assert!(message.contains(cause) && message.contains(" #"), "{name}: {message}");
    }
}

#[test]
fn every_option_of_the_schema_is_read() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let text = |path| std::fs::read_to_string(path).unwrap();
    let lowerings = std::fs::read_dir(root.join("src/front/tflite/lower")).unwrap();
    let files = lowerings.map(|entry| entry.unwrap().path()).filter(|path| path.is_file());
    let lowerings: String = files.map(text).collect();
    let schema = text(root.join("schema/tflite.fbs"));
    assert_eq!(OPTION_TABLES.len() + 1, BuiltinOptions::ENUM_VALUES.len());
    for (table, count, _) in OPTION_TABLES {
        let (_, body) = schema.split_once(&format!("table {table:?} {{")).unwrap();
        let fields = body.split_once('}').unwrap().0.trim().split_terminator(';').collect_vec();
        assert_eq!(fields.len(), *count, "{table:?}");
        for field in fields.into_iter().filter(|field| !field.contains("deprecated")) {
            let name = field.trim().split_once(':').unwrap().0;
            assert!(lowerings.contains(&format!(".{name}()")), "{table:?}.{name}");
        }
    }
}

/// A model of one operator from so many `[2]` of a type to another, with the options of an ADD.
fn one_operator(
    code: (BuiltinOperator, &str),
    type_: TensorType,
    operands: usize,
    is_fused: bool,
) -> Vec<u8> {
    let mut out = flatbuffers::FlatBufferBuilder::new();
    let custom_code = Some(out.create_string(code.1));
    let code = OperatorCodeArgs { builtin_code: code.0, custom_code, ..Default::default() };
    let code = OperatorCode::create(&mut out, &code);
    let shape = Some(out.create_vector(&[2]));
    let tensor = TensorArgs { shape, type_, ..Default::default() };
    let tensors = [crate::tflite::wire::Tensor::create(&mut out, &tensor); 2];
    let fused_activation_function = ActivationFunctionType(is_fused.into());
    let options = AddOptionsArgs { fused_activation_function, ..Default::default() };
    let [inputs, outputs] = [[0], [1]].map(|list| Some(out.create_vector(&list)));
    let operator = OperatorArgs {
        inputs: Some(out.create_vector(&vec![0; operands])),
        outputs,
        builtin_options_type: BuiltinOptions::AddOptions,
        builtin_options: Some(AddOptions::create(&mut out, &options).as_union_value()),
        custom_options: Some(out.create_vector(b"own")),
        ..Default::default()
    };
    let operator = Operator::create(&mut out, &operator);
    let (tensors, operators) =
        (Some(out.create_vector(&tensors)), Some(out.create_vector(&[operator])));
    let main = SubGraph::create(
        &mut out,
        &SubGraphArgs { tensors, inputs, outputs, operators, name: None },
    );
    let (operator_codes, subgraphs) =
        (Some(out.create_vector(&[code])), Some(out.create_vector(&[main])));
    let model = ModelArgs { version: 3, operator_codes, subgraphs, ..Default::default() };
    let model = Model::create(&mut out, &model);
    finish_model_buffer(&mut out, model);
    out.finished_data().into()
}

#[test]
fn an_option_or_operand_that_no_lowering_reads_is_refused() {
    let abs = |operands, is_fused| {
        let bytes = one_operator((BuiltinOperator::ABS, ""), TensorType::INT32, operands, is_fused);
        read(&bytes).map(drop).map_err(|error| error.to_string())
    };
    assert_eq!(abs(1, false), Ok(()));
    assert!(abs(1, true).unwrap_err().contains("field 1 of the options"));
    assert!(abs(2, false).unwrap_err().contains("an operand 1"));
}

#[test]
fn operators_without_a_lowering_stay_opaque_with_their_options() {
    let opaque = |code| {
        let bytes = one_operator(code, TensorType::UINT8, 1, true);
        let model = read(&bytes).unwrap();
        let main = model.main().unwrap();
        // It has the ports' own bits, so no change of sign is left before it.
        let op = main.ops.iter().find(|op| op.inputs[..] == main.inputs[..]).unwrap();
        let Attr::Custom { operator_name, domain_name, implementation_attrs } = op.attr.clone()
        else {
            panic!("{op:?}");
        };
        assert!(op.outputs[..] == main.outputs[..] && !op.location.contains('\x1b'));
        ([domain_name, operator_name].map(Option::unwrap).join(" "), implementation_attrs.to_vec())
    };
    assert_eq!(
        opaque((BuiltinOperator::CUSTOM, "A\x1bB")),
        ("tflite A\x1bB".into(), b"own".into())
    );
    let (name, options) = opaque((BuiltinOperator(999), ""));
    assert_eq!(name, "tflite.builtin BUILTIN_999");
    let options = flatbuffers::root::<AddOptions<'_>>(&options).unwrap();
    assert_eq!(options.fused_activation_function(), ActivationFunctionType::RELU);

    let compiled = one_operator((BuiltinOperator::CUSTOM, "ethos-u"), TensorType::INT8, 1, false);
    assert!(read(&compiled).unwrap_err().to_string().starts_with("Vela has already compiled"));
}

/// The distinct elements that a model of int8 gives for an input of sevens.
fn levels(bytes: &[u8]) -> Vec<Scalar> {
    let model = read(bytes).unwrap();
    let mut interpreter = Interpreter::new(&model, &interp::Options::default()).unwrap();
    let shape = interpreter.inputs()[0].shape.clone();
    let input = Tensor::from_ints(DType::I8, &shape, vec![7; shape.iter().product()]).unwrap();
    interpreter.run(&[input]).unwrap()[0].elements().dedup().collect()
}

/// LiteRT aborts on the first, and its sum overflows in the second.
#[test]
fn a_softmax_past_the_kernels_range_has_its_true_value() {
    assert_eq!(levels(&stored("odd/softmax_tiny_scale")), [Scalar::Int(256 / 5 - 128)]);
    let sixteenths = (9000f64.ln() * 16.0).round() as i64;
    assert_eq!(levels(&case("log_softmax_of_thousands-INT8-0")), [Scalar::Int(127 - sixteenths)]);
}
