use flatbuffers::{FlatBufferBuilder, WIPOffset};

use super::generated::tosa as wire;
use crate::ir::{
    Attr, Block, DType, Field, NanMode, Op, OpKind, ResizeMode, RoundingMode, Value, Version,
};
use crate::{Error, Model};

const STORED_TEXT: &str = include_str!("../../../tests/stored/0.1.tir");
const STORED_BINARY: &[u8] = include_bytes!("../../../tests/stored/0.1.tosa");

fn refusal(bytes: &[u8]) -> String {
    Model::from_bytes(bytes).expect_err("the file is refused").to_string()
}

#[track_caller]
fn assert_refused(bytes: &[u8], cause: &str) {
    let said = refusal(bytes);
    assert!(said.contains(cause), "{said:?} does not say {cause:?}");
}

/// Every operator, its fields all off their defaults but for flags other than number `flag`.
fn every_attribute(flag: usize) -> Model<'static> {
    let mut block = Block::default();
    for &kind in OpKind::ALL {
        let mut attr = kind.blank_attr();
        for (index, (name, field)) in attr.fields().into_iter().enumerate() {
            let number = index as i32 + 2;
            match field {
                Field::Int(it) => *it = -number,
                Field::Count(it) => *it = 32,
                Field::Flag(it) => *it = index == flag,
                Field::Ints(it) => *it = [number, i32::MIN, i32::MAX].into(),
                Field::Bytes(it) => *it = vec![0x80; number as usize].into(),
                Field::Text(it) => *it = Some(format!("{name} \"é\"\n").into()),
                Field::DType(it) => *it = DType::I48,
                Field::NanMode(it) => *it = NanMode::Ignore,
                Field::RoundingMode(it) => *it = RoundingMode::Double,
                Field::ResizeMode(it) => *it = ResizeMode::Bilinear,
            }
        }
        let result = block.add_value(Value::tensor(kind.name(), DType::I16, &[2]));
        block.add_op(Op::new(kind, attr, &[], &[result]));
    }
    Model::of_block(block)
}

#[track_caller]
fn assert_survives(model: &Model<'_>) {
    let (bytes, text) = (model.to_bytes().unwrap(), model.to_text().unwrap());
    assert_eq!(Model::from_bytes(&bytes).unwrap().regions, model.regions);
    assert_eq!(Model::from_text(&text).unwrap().regions, model.regions);
}

#[test]
fn every_attribute_survives_both_forms() {
    (0..5).for_each(|flag| assert_survives(&every_attribute(flag)));
}

#[test]
fn absent_vectors_and_unknown_enums_survive_both_forms() {
    let mut model = every_attribute(0);
    for op in &mut model.regions[0].blocks[0].ops {
        op.attr = op.kind.blank_attr();
    }
    assert_survives(&model);
}

/// The reader follows an attribute as the table that the operator list names for its tag, but the
/// verifier checked it as the table that the schema names.
#[test]
fn attribute_tags_agree() {
    let schema = include_str!("../../../schema/tosa.fbs");
    let members = schema.lines().skip_while(|it| *it != "union Attribute {").skip(1);
    let members: Vec<_> = members.take_while(|it| *it != "}").map(str::trim).collect();
    assert_eq!(members.len(), OpKind::ALL.len());
    for &kind in OpKind::ALL {
        let attr = format!("{:?}", kind.blank_attr());
        let (name, table) = (kind.spec_name(), attr.split(' ').next().unwrap());
        assert_eq!(members[kind.wire() as usize - 1], format!("{name}: {table}Fields,"));
        assert_eq!(wire::Attribute(kind.wire() as u8).variant_name(), Some(&*name));
        assert_eq!(wire::Op(kind.wire()).variant_name(), Some(&*name));
    }
}

#[test]
fn the_stored_files_still_open_and_agree() {
    let binary = Model::from_bytes(STORED_BINARY).unwrap();
    let text = Model::from_text(STORED_TEXT).unwrap();
    assert_eq!(binary.to_bytes().unwrap(), text.to_bytes().unwrap());
    let again = binary.to_text().unwrap();
    assert_eq!(Model::from_text(&again).unwrap().to_bytes().unwrap(), text.to_bytes().unwrap());
}

#[test]
fn regions_variables_locations_and_versions_are_read() {
    let model = Model::from_bytes(STORED_BINARY).unwrap();
    assert_eq!(model.version, Version { major: 1, minor: 1, patch: 0, draft: true });
    assert_eq!(model.writer.as_ref().unwrap().modifier.as_deref(), Some("dev1"));
    assert_eq!(model.compatibility.as_ref().unwrap().min_reader.as_ref().unwrap().minor, 7);
    let names: Vec<_> = model.blocks().map(|(id, block)| (id.region, &*block.name)).collect();
    assert_eq!(names, [(0, "main"), (1, "keep"), (1, "spare")]);
    let main = model.main().unwrap();
    let state = main.values.iter().find(|it| it.is_variable()).unwrap();
    assert_eq!(state.extras.as_ref().unwrap().variable_name, "hidden state");
    assert!(state.ints().eq([3, -4]));
    let conv = main.ops.iter().find(|op| op.kind == OpKind::Conv2d).unwrap();
    assert_eq!(conv.location, r#"loc("model.mlir":3:10)"#);
    assert_eq!(Model::from_bytes(&model.to_bytes().unwrap()).unwrap().regions, model.regions);
}

#[test]
fn constants_and_bounds_are_aligned_to_8_bytes() {
    let line = |n| format!("%{n}: i8[{n}] = clamp i8[{n}](1, ...) {{min_val = 0, max_val = 1}}\n");
    let text: String = (1..=17).map(line).collect();
    let bytes = Model::from_text(&text).unwrap().to_bytes().unwrap();
    let graph = wire::root_as_tosa_graph(&bytes).unwrap();
    let block = graph.regions().unwrap().get(0).blocks().unwrap().get(0);
    let clamps = block.operators().unwrap().iter().filter_map(|op| op.attribute_as_clamp());
    let vectors = clamps.flat_map(|it| [it.min_val(), it.max_val()]);
    let vectors = vectors.chain(block.tensors().unwrap().iter().map(|it| it.data()));
    let filled = vectors.flatten().filter(|it| !it.is_empty());
    let offsets = filled.map(|it| (it.bytes().as_ptr().addr() - bytes.as_ptr().addr()) % 8);
    assert_eq!(offsets.collect::<Vec<_>>(), [0; 3 * 17]);
}

type Builder = FlatBufferBuilder<'static>;
type Tensor = WIPOffset<wire::TosaTensor<'static>>;
type Operator = WIPOffset<wire::TosaOperator<'static>>;

/// A file that our writer would never make, padded with 7s to `len` bytes.
fn handmade(
    len: usize,
    fill: impl FnOnce(&mut Builder) -> (Vec<Tensor>, Vec<Operator>),
) -> Vec<u8> {
    let builder = &mut Builder::new();
    let (tensors, operators) = fill(builder);
    let block = wire::TosaBasicBlockArgs {
        tensors: Some(builder.create_vector(&tensors)),
        operators: Some(builder.create_vector(&operators)),
        ..Default::default()
    };
    let block = wire::TosaBasicBlock::create(builder, &block);
    let region = wire::TosaRegionArgs { name: None, blocks: Some(builder.create_vector(&[block])) };
    let region = wire::TosaRegion::create(builder, &region);
    let version = wire::VersionArgs { _major: 1, _minor: 0, _patch: 0, _draft: false };
    let graph = wire::TosaGraphArgs {
        version: Some(wire::Version::create(builder, &version)),
        regions: Some(builder.create_vector(&[region])),
        ..Default::default()
    };
    let graph = wire::TosaGraph::create(builder, &graph);
    wire::finish_tosa_graph_buffer(builder, graph);
    let mut bytes = builder.finished_data().to_vec();
    bytes.resize(len.max(bytes.len()), 7);
    bytes
}

/// `copies` tensors that keep their data at `offset`, in a file of `len` bytes.
fn external(len: usize, offset: u64, size: u64, copies: usize) -> Vec<u8> {
    let args = wire::TosaTensorArgs { offset, size, ..Default::default() };
    handmade(len, |builder| (vec![wire::TosaTensor::create(builder, &args); copies], vec![]))
}

#[test]
fn data_stored_by_offset_is_brought_inline() {
    let written = Model::from_bytes(&external(1000, 997, 3, 1)).unwrap().to_bytes().unwrap();
    let graph = wire::root_as_tosa_graph(&written).unwrap();
    let tensor = graph.regions().unwrap().get(0).blocks().unwrap().get(0).tensors().unwrap().get(0);
    assert_eq!(
        (tensor.data().unwrap().bytes(), tensor.offset(), tensor.size()),
        (&[7; 3][..], 0, 0)
    );
}

#[test]
fn data_past_the_end_is_refused() {
    for (offset, size) in [(998, 3), (1001, 0), (u64::MAX, 2), (2, u64::MAX)] {
        assert_refused(&external(1000, offset, size, 1), "truncated: a tensor has");
    }
}

#[test]
fn what_cannot_be_carried_is_listed_but_not_written() {
    let unknown_field = handmade(0, |builder| {
        let table = builder.start_table();
        builder.push_slot_always(wire::TosaTensor::VT_SCALE_SIZE + 2, 1u32);
        (vec![WIPOffset::new(builder.end_table(table).value())], vec![])
    });
    let with_attribute = |tag| {
        handmade(0, |builder| {
            let table = builder.start_table();
            builder.push_slot_always(6, 1u32);
            let args = wire::TosaOperatorArgs {
                attribute_type: tag,
                attribute: Some(builder.end_table(table).as_union_value()),
                ..Default::default()
            };
            (vec![], vec![wire::TosaOperator::create(builder, &args)])
        })
    };
    for (bytes, lost) in [
        (unknown_field, "an unknown field of a tensor"),
        (with_attribute(wire::Attribute::CONCAT), "an unknown field of an attribute"),
        (with_attribute(wire::Attribute(200)), "an attribute of unknown kind 200"),
    ] {
        let model = Model::from_bytes(&bytes).unwrap();
        assert!(model.to_brief_text().contains("unknown_0"));
        assert!(matches!(model.to_bytes(), Err(Error::Lossy(it)) if it == lost));
        assert!(matches!(model.to_text(), Err(Error::Lossy(it)) if it == lost));
    }
}

#[test]
fn some_sharing_is_read_and_a_lot_is_refused() {
    const MIB: usize = 1 << 20;
    let shared_data = |copies| external(2 * MIB, MIB as u64, MIB as u64, copies);
    assert!(Model::from_bytes(&shared_data(50)).is_ok());
    let shared_name = handmade(0, |builder| {
        let name = builder.create_string(&"n".repeat(1 << 16));
        let inputs = Some(builder.create_vector(&[name; 1100]));
        let args = wire::TosaOperatorArgs { inputs, ..Default::default() };
        (vec![], vec![wire::TosaOperator::create(builder, &args)])
    });
    let shared_dims = handmade(0, |builder| {
        let shape = Some(builder.create_vector(&[1; 1000]));
        let args = wire::TosaTensorArgs { shape, ..Default::default() };
        (vec![wire::TosaTensor::create(builder, &args); 100], vec![])
    });
    let shared_table = external(0, 0, 0, 1000);
    for bytes in [shared_data(100), shared_name, shared_dims, shared_table] {
        assert_refused(&bytes, "shared many times over");
    }
}

#[test]
fn too_many_operators_are_refused() {
    let bytes = handmade(9 * super::MAX_OPERATORS, |builder| {
        let operator = wire::TosaOperator::create(builder, &Default::default());
        (vec![], vec![operator; super::MAX_OPERATORS])
    });
    assert_refused(&bytes, "past the limit of 2000000 operators");
}

#[test]
fn every_truncation_is_refused() {
    for len in 8..STORED_BINARY.len() {
        assert_refused(&STORED_BINARY[..len], "truncated");
    }
}

#[test]
fn a_wrong_file_is_named() {
    let files: [(&[u8], &str); 17] = [
        (b"", "is empty"),
        (b"\x10\0\0\0TO", "truncated"),
        (b"\x08\x08\x12\x07pytorch\x1a\x052.5.0", "an ONNX model"),
        (b"\x08\x0a\x3a\x8f\x01\x0a\0", "an ONNX model"),
        (b"\x1c\0\0\0ET12\0\0", "ExecuTorch"),
        (b"ML\xefR\x0d", "MLIR bytecode"),
        (b"#loc = loc(unknown)\nmodule {\n}", "MLIR text"),
        (b"func.func @main()", "MLIR text"),
        (b"\xef\xbb\xbf{\"version\": {}}", "JSON"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0", "git lfs pull"),
        (b"PK\x03\x04\0\0\0\0", "archive"),
        (b"\xff\xfet\0i\0r\0", "UTF-16"),
        (&[&[b'#'; 70][..], b"\0"].concat(), "NUL bytes"),
        (b"# caf\xe9 au lait", "not UTF-8"),
        (b"\x0c\0\0\0\x08\0\x0c\0\x04\0", "no TOSA identifier"),
        (b"# a TOSA model\n\n", "only blank lines and comments"),
        (b"Dear diary", "line 1, column 1: expected a statement"),
    ];
    files.into_iter().for_each(|(bytes, cause)| assert_refused(bytes, cause));
}

#[test]
fn other_versions_are_named() {
    let stamped = |major, minor, draft| {
        let mut block = Block::default();
        // The drafts numbered operators and attributes apart.
        block.add_op(Op { attr_tag: None, ..Op::new(OpKind::Add, Attr::Empty {}, &[], &[]) });
        let version = Version { major, minor, patch: 0, draft };
        Model { version, ..Model::of_block(block) }.to_bytes().unwrap()
    };
    assert_refused(&stamped(0, 80, false), "TOSA 0.80.0 model; Vela 4.4 and later need TOSA 1.0");
    assert_refused(&stamped(2, 0, false), "reads TOSA 1.x only");
    assert_refused(&stamped(1, 0, true), "old draft layout");
    assert!(Model::from_bytes(&stamped(1, 1, true)).is_ok());
}
