//! Writing and reading `_vela.tflite` files. A build plays the file that it wrote against its model.
//!
//! In `micro`, `ssd_postprocess.u55-64.tflite` is what Vela 5.2.0 makes of [`DETECTOR`], and
//! `svdf_to_float.tflite` is the recorded case `svdf-INT8-0` with a DEQUANTIZE after it.

use std::io::Read;
use std::path::Path;

use itertools::Itertools;
use tosa_u55::binary::Binary;
use tosa_u55::firmware::{self, Compiled, Language, Options, Output};
use tosa_u55::isa::{Board, BoardOptions};
use tosa_u55::{DType, Loader, Model, interp, verify};

const VELAS: &str = "tests/micro/ssd_postprocess.u55-64.tflite";
const DETECTOR: &str = "tests/tflite/models/ssd_postprocess.tflite";

fn stored(path: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

/// The model of a case that was recorded from LiteRT.
fn recorded(name: &str) -> Vec<u8> {
    let (zip, mut all) = (std::io::Cursor::new(stored("tests/tflite/recorded.zip")), Vec::new());
    zip::ZipArchive::new(zip).unwrap().by_index(0).unwrap().read_to_end(&mut all).unwrap();
    let at = all.windows(name.len()).position(|it| it == name.as_bytes()).unwrap() + name.len();
    let (length, rest) = all[at..].split_first_chunk().unwrap();
    rest[..u32::from_le_bytes(*length) as usize].to_vec()
}

fn build(model: &Model<'_>) -> Result<Compiled, firmware::Error> {
    let mut options = Options::default();
    options.tflite = true;
    firmware::build(model, &options)
}

#[track_caller]
fn written(source: &[u8]) -> (Compiled, Vec<u8>) {
    let compiled = build(&Model::from_bytes(source).unwrap()).unwrap();
    assert!(compiled.verified.is_some());
    let bytes = compiled.tflite.as_ref().unwrap().bytes.clone();
    (compiled, bytes)
}

fn open(bytes: &[u8]) -> Binary {
    Binary::open(bytes).unwrap().unwrap()
}

fn few_trials() -> verify::Options {
    let mut options = verify::Options::default();
    options.trials = Some(3);
    options
}

fn find(bytes: &[u8], part: &[u8]) -> Option<usize> {
    bytes.windows(part.len()).position(|window| window == part)
}

#[test]
fn the_resolver_needs_only_what_the_npu_cannot_run() {
    let cases = [
        (recorded("svdf-INT8-0"), "ethos-u"),
        (recorded("svdf-FLOAT32-0"), "SVDF"),
        (
            recorded("variables-INT8-0"),
            "ASSIGN_VARIABLE CALL_ONCE READ_VARIABLE VAR_HANDLE ethos-u",
        ),
        (stored("tests/tflite/models/hybrid_layer.tflite"), "DEQUANTIZE FULLY_CONNECTED ethos-u"),
    ];
    for (source, operators) in cases {
        assert_eq!(written(&source).0.tflite.unwrap().operators.join(" "), operators);
    }
}

/// Or TFLite Micro could lend the memory of the state to the DEQUANTIZE.
#[test]
fn where_there_is_state_a_call_comes_last() {
    let binary = open(&written(&stored("tests/micro/svdf_to_float.tflite")).1);
    assert_eq!(binary.operators, [("DEQUANTIZE".into(), 1), ("ethos-u".into(), 2)]);
}

#[test]
fn the_npu_writes_an_int64_port_whole() {
    let binary = open(&written(&recorded("arg_max_and_min-INT8-0")).1);
    assert_eq!(binary.operators, [("ethos-u".into(), 1)]);
    assert!(binary.outputs().iter().any(|port| port.dtype == DType::I64));
}

#[test]
fn round_an_unknown_operator_each_call_is_verified_alone() {
    let mut source = stored(DETECTOR);
    let name = find(&source, b"TFLite_Detection_PostProcess").unwrap();
    source[name] = b'X';
    let (compiled, bytes) = written(&source);
    assert!(compiled.verified.unwrap().contains("each call alone"));
    let refusal = open(&bytes).player(&interp::Options::default()).err().unwrap().to_string();
    assert!(refusal.contains("XFLite_Detection_PostProcess"), "{refusal}");
}

#[test]
fn a_file_without_a_call_is_verified_as_a_model() {
    let (compiled, _) = written(&recorded("spectrum"));
    assert!(compiled.tflite.unwrap().operators.iter().all(|name| name != "ethos-u"));
}

#[test]
fn the_chosen_signature_is_kept_and_the_others_are_named() {
    let source = stored("tests/tflite/odd/two_signatures.tflite");
    let compiled = build(&Loader::new(&source).signature("decode").model().unwrap()).unwrap();
    assert!(compiled.warnings.iter().any(|warning| warning.contains("\"encode\" is left out")));
    assert!(find(&compiled.tflite.unwrap().bytes, b"\x06\0\0\0decode\0").is_some());
}

#[test]
fn the_npu_copies_variables_that_swap() {
    let (compiled, _) = written(
        b"tensor %a: i8[4](1, ...) {variable = true}
          tensor %b: i8[4](-9, ...) {variable = true}
          input %x: i8[4]
          %old: i8[4] = identity %a
          %a = bitwise_xor %b, %x
          %b = identity %old
          %y: i8[4] = bitwise_or %old, %x
          output %y, %old, %a",
    );
    assert_eq!(compiled.tflite.unwrap().operators, ["ethos-u"]);
}

#[test]
fn a_tosa_model_that_needs_the_cpu_is_refused() {
    let refusal = |text| build(&Model::from_text(text).unwrap()).unwrap_err().to_string();
    assert!(refusal("%y: f32[4] = exp %x: f32[4]\noutput %y").contains("EXP"));
    let uneven =
        "tensor %a: i8[2](1, 2) {variable = true}\n%a = bitwise_xor %a, %x: i8[2]\noutput %a";
    assert!(refusal(uneven).contains("first value"));
}

#[test]
fn the_ports_and_the_layout_are_those_of_velas_file() {
    let (compiled, bytes) = written(&stored(DETECTOR));
    let ports = |binary: Binary| {
        let all = binary.inputs().iter().chain(binary.outputs()).cloned();
        all.map(|it| (it.name, it.dtype, it.unsigned, it.shape, it.quantization)).collect_vec()
    };
    assert_eq!(ports(open(&bytes)), ports(open(&stored(VELAS))));
    assert!(!compiled.verified.as_ref().unwrap().contains("each call alone"));
    assert_eq!(find(&bytes, b"COP1").unwrap() % 16, 0);

    let folder = tempfile::tempdir().unwrap();
    let mut output = Output::new(folder.path());
    assert!(compiled.write(&output).is_err(), "it is no C");
    (output.language, output.name) = (Language::Tflite, "v1.0-a".into());
    compiled.write(&output).unwrap();
    assert_eq!(std::fs::read(folder.path().join("v1.0-a_vela.tflite")).unwrap(), bytes);
}

#[test]
fn a_port_that_the_plan_misplaces_is_a_mismatch() {
    let (source, mut bytes) = (stored(DETECTOR), stored(VELAS));
    let model = Model::from_bytes(&source).unwrap();
    assert!(open(&bytes).verify(&model, &few_trials(), |_| {}).is_equal());
    // After the count of tensors come those of the commands, the weights and the scratch.
    let offsets = find(&bytes, &[-1, -1, 0].map(i32::to_le_bytes).concat()).unwrap();
    bytes[offsets + 12] ^= 16;
    let outcome = open(&bytes).verify(&model, &few_trials(), |_| {});
    assert!(matches!(outcome, verify::Outcome::Mismatch(_)), "{outcome}");
    bytes[offsets + 12] ^= 17;
    assert!(open(&bytes).violations()[0].contains("no multiple of 16"));
}

#[test]
fn the_npus_own_tanh_is_no_mismatch() {
    let (source, mut bytes) = (stored(DETECTOR), stored(VELAS));
    let (no_activation, tanh) = ([0x25, 0x01, 0, 0], 3);
    let command = find(&bytes, &no_activation).unwrap();
    bytes[command + 2] = tanh;
    let outcome = open(&bytes).verify(&Model::from_bytes(&source).unwrap(), &few_trials(), |_| {});
    assert!(matches!(outcome, verify::Outcome::NotVerified(_)), "{outcome}");
    assert!(outcome.to_string().contains("own tanh"), "{outcome}");
}

#[test]
fn another_npu_and_too_little_memory_are_named() {
    let binary = open(&stored(VELAS));
    let misfits = |name: &str, sram| {
        let mut wanted = BoardOptions::default();
        (wanted.board, wanted.arena_cache_size) = (Some(name.into()), Some(sram));
        binary.misfits(&Board::resolve(&wanted).unwrap()).join("\n")
    };
    assert_eq!(misfits("himax-we2", binary.arena), "");
    assert!(misfits("himax-we2", binary.arena - 1).starts_with("its arena takes"));
    assert!(misfits("alif-ensemble", binary.arena).contains("built for an ethos-u55-64"));
}

fn image(model: &Model<'_>) -> Vec<u8> {
    let (folder, mut options) = (tempfile::tempdir().unwrap(), Options::default());
    let mut output = Output::new(folder.path());
    (options.auto, output.language) = (true, Language::Image);
    std::fs::read(&firmware::build(model, &options).unwrap().write(&output).unwrap()[0]).unwrap()
}

#[test]
fn an_image_is_played_with_its_state_unless_it_has_kernels() {
    let text = "tensor %a: i32[2](1, 2) {variable = true}\n%a = maximum %a, %x: i32[2]\noutput %a";
    let model = Model::from_text(text).unwrap();
    let mut bytes = image(&model);
    let outcome = open(&bytes).verify(&model, &few_trials(), |_| {});
    assert!(outcome.is_equal(), "{outcome}");
    *bytes.last_mut().unwrap() ^= 1;
    assert!(Binary::open(&bytes).err().unwrap().to_string().contains("checksum"));

    let with_kernels = open(&image(&Model::from_bytes(&recorded("lstm-FLOAT32-0")).unwrap()));
    assert_eq!(with_kernels.operators[0].0, "CPU kernel");
    assert!(with_kernels.player(&interp::Options::default()).is_err());
}

#[test]
fn a_damaged_file_is_refused_or_played_without_a_panic() {
    let source = recorded("variables-INT8-0");
    let (model, sound) = (Model::from_bytes(&source).unwrap(), written(&source).1);
    let (mut random, mut opened, mut options) = (fastrand::Rng::with_seed(1), 0, few_trials());
    options.limits.max_memory = 1 << 20;
    for _ in 0..1000 {
        let mut bytes = sound.clone();
        bytes[random.usize(..sound.len())] = random.choice([0, 1, 2, 16, 127, 255]).unwrap();
        if let Ok(Some(binary)) = Binary::open(&bytes) {
            binary.violations();
            let _ = binary.verify(&model, &options, |_| {});
            opened += 1;
        }
    }
    assert!((100..1000).contains(&opened));
}

#[cfg(feature = "cli")]
#[test]
fn the_commands_of_the_manual_run() {
    let folder = tempfile::tempdir().unwrap();
    for path in ["examples/stripes.tflite", DETECTOR, VELAS] {
        let copy = folder.path().join(path);
        std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
        std::fs::write(copy, stored(path)).unwrap();
    }
    let page = String::from_utf8(stored("docs/compile.md")).unwrap();
    let page = page.split("\n## ").find(|it| it.starts_with("Coming from Vela")).unwrap();
    let mut printed = String::new();
    for line in page.lines().filter_map(|line| line.strip_prefix("tosa-u55 ")) {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_tosa-u55"));
        let output = command.args(line.split(' ')).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
        printed += &String::from_utf8(output.stdout).unwrap();
    }
    for words in ["ethos-u in the resolver", "arena", "equals the model", "by cause"] {
        assert!(printed.contains(words), "{words} is not in {printed}");
    }
}
