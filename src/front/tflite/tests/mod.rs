//! Holds the lowerings to outputs of LiteRT's reference kernels, which tools/tflite records.

mod choices;
mod refusals;

use std::io::Read;

use itertools::Itertools;

use super::operators::LOWERINGS;
use super::{Selection, file};
use crate::interp::{self, Interpreter, Port, Scalar, Tensor};
use crate::ir::{DType, data};
use crate::{Model, check};

fn read(bytes: &[u8]) -> Result<Model<'_>, crate::Error> {
    super::read(bytes, &Selection::default())
}

/// A model, and the bytes of its inputs and then its outputs for one run after another.
struct Case {
    name: String,
    model: Vec<u8>,
    runs: Vec<u8>,
}

/// The recorded cases, or those of the archive that `TFLITE_CASES` names.
fn cases() -> Vec<Case> {
    let recorded = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tflite/recorded.zip");
    let path = std::env::var_os("TFLITE_CASES").unwrap_or(recorded.into());
    let mut archive = zip::ZipArchive::new(std::fs::File::open(path).unwrap()).unwrap();
    let mut bytes = Vec::new();
    archive.by_name("cases-1").unwrap().read_to_end(&mut bytes).unwrap();
    let mut rest = &bytes[..];
    let fields = std::iter::from_fn(|| {
        let length = u32::from_le_bytes(rest.split_off(..4)?.try_into().unwrap());
        rest.split_off(..length as usize).map(Vec::from)
    });
    let case = |(name, model, runs)| Case { name: String::from_utf8(name).unwrap(), model, runs };
    fields.tuples().map(case).collect()
}

fn case(name: &str) -> Vec<u8> {
    cases().into_iter().find(|case| case.name == name).expect("it is recorded").model
}

/// A file of tests/tflite.
fn stored(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/tflite/{name}.tflite", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn take(bytes: &mut &[u8], port: &Port) -> Tensor {
    let count: usize = port.shape.iter().product();
    let own = bytes.split_off(..count * port.dtype.bits() as usize / 8).expect("a whole run");
    let cells = data::unpack(port.dtype, own, count);
    match port.dtype {
        DType::F32 => {
            let floats = cells.map(|bits| f64::from(f32::from_bits(bits as u32)));
            Tensor::from_floats(port.dtype, &port.shape, floats).unwrap()
        }
        _ => Tensor::from_ints(port.dtype, &port.shape, cells).unwrap(),
    }
}

/// Integers are equal, and floats close.
fn compare(case: &Case) -> Result<(), String> {
    let model = read(&case.model).map_err(|error| error.to_string())?;
    let report = check(&model, &check::Options::default());
    if let Some(finding) = report.errors().find(|finding| finding.code.starts_with('T')) {
        return Err(format!("invalid TOSA: {}", finding.message));
    }
    let forbid_wrapping = !case.name.contains("that_wraps");
    let options = interp::Options { forbid_wrapping, ..interp::Options::default() };
    let mut interpreter = Interpreter::new(&model, &options).map_err(|error| error.to_string())?;
    let mut bytes = &case.runs[..];
    assert!(!bytes.is_empty());
    while !bytes.is_empty() {
        let inputs: Vec<_> =
            interpreter.inputs().iter().map(|port| take(&mut bytes, port)).collect();
        let outputs = interpreter.run(&inputs).map_err(|error| error.to_string())?;
        for (port, found) in interpreter.outputs().iter().zip(outputs) {
            let header = [&[port.shape.len()], &port.shape[..]].concat().into_iter();
            let header = header.flat_map(|number| (number as u32).to_le_bytes()).collect_vec();
            if bytes.split_off(..header.len()) != Some(&header) {
                return Err(format!("{} has the shape {:?}", port.name, port.shape));
            }
            let differs = |pair: &(Scalar, Scalar)| match *pair {
                (Scalar::Float(a), Scalar::Float(b)) => {
                    let is_close = (a - b).abs() <= 1e-4 * a.abs().max(0.1);
                    a != b && !is_close && !(a.is_nan() && b.is_nan())
                }
                (a, b) => a != b,
            };
            let expected = take(&mut bytes, port);
            let wrong: Vec<_> = expected.elements().zip(found.elements()).filter(differs).collect();
            if !wrong.is_empty() {
                let (count, all) = (wrong.len(), found.elements().len());
                return Err(format!(
                    "{count} of {all} differ, such as {:?}",
                    &wrong[..count.min(3)]
                ));
            }
        }
    }
    Ok(())
}

#[test]
fn outputs_are_those_of_the_reference_kernels() {
    let failure = |case: &Case| compare(case).err().map(|error| format!("{}: {error}", case.name));
    let cases = cases();
    let failures: Vec<_> = cases.iter().filter_map(failure).collect();
    assert!(
        failures.is_empty(),
        "{} of {} fail:\n{}",
        failures.len(),
        cases.len(),
        failures.join("\n")
    );
}

#[test]
fn every_lowering_has_a_case_of_each_of_its_types() {
    let mut seen = Vec::new();
    for case in cases() {
        let file = file::File::verified(&case.model).unwrap();
        for graph in file.subgraphs() {
            for operator in graph.operators().unwrap_or_default() {
                let inputs = operator.inputs().unwrap_or_default().iter();
                let types = inputs.map(|index| {
                    file.tensor(graph, index).ok().map(|tensor| tensor.encoding.stored)
                });
                seen.push((file.code(operator).unwrap().0, types.collect_vec()));
            }
        }
    }
    let mut missing = Vec::new();
    for lowering in LOWERINGS {
        let uses = seen.iter().filter(|(code, _)| *code == lowering.code).collect_vec();
        assert!(!uses.is_empty(), "{:?} has no case", lowering.code);
        let is_used =
            |stored| uses.iter().any(|(_, types)| types[lowering.subject] == Some(stored));
        let unused = lowering.types.iter().filter(|&&stored| !is_used(stored));
        missing.extend(unused.map(|stored| format!("{:?} of {stored:?}", lowering.code)));
    }
    assert!(missing.is_empty(), "{missing:#?}");
}

#[test]
fn the_docs_list_the_operators() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/tflite-operators.md");
    let docs = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    let heading = "| Types of the data | Operators |\n|---|---|\n";
    let (before, _) = docs.split_once(heading).expect("the table ends the page");
    let mut expected = format!("{before}{heading}");
    for types in LOWERINGS.iter().map(|lowering| lowering.types).unique() {
        let operators = LOWERINGS.iter().filter(|lowering| lowering.types == types);
        let operators = operators.map(|lowering| format!("{:?}", lowering.code)).join(", ");
        let types = types.iter().map(|stored| format!("{stored:?}").to_lowercase()).join(", ");
        expected +=
            &format!("| {} | {operators} |\n", if types.is_empty() { "any" } else { &types });
    }
    snapbox::assert_data_eq!(expected, snapbox::Data::read_from(path.as_ref(), None).raw());
}

#[test]
fn ports_keep_their_names_signs_and_scales() {
    let bytes = case("ports");
    let model = read(&bytes).unwrap();
    let main = model.main().unwrap();
    let names = main.inputs.iter().chain(&main.outputs).map(|&port| &*main[port].name);
    assert_eq!(names.collect_vec(), ["camera:0", "input_1", "index", "scores", "scores_4"]);
    let ports = model.import.ports.iter().map(|port| {
        (port.unsigned, port.quantization.map(|steps| (steps.scale, steps.zero_point)))
    });
    let scores = (false, Some((0.25, -3)));
    assert_eq!(
        ports.collect_vec(),
        [(true, Some((0.5, 200))), (false, None), (false, None), scores, scores]
    );
    assert_eq!(
        model.import.caveats,
        ["\"index\": this int64 port is an int32 here, as TOSA has no int64"]
    );
    assert!(main.ops.iter().any(|op| op.location == "ARG_MAX #1 -> \"index\""));
}

#[test]
fn weights_stay_borrowed() {
    let bytes = case("depthwise_conv_2d-INT8-0");
    let model = read(&bytes).unwrap();
    let main = model.main().unwrap();
    let convolution =
        main.ops.iter().find(|op| op.kind == crate::ir::OpKind::DepthwiseConv2d).unwrap();
    assert!(bytes.as_ptr_range().contains(&main[convolution.inputs[1]].data.as_ptr()));
}

/// `TFLITE_MUTANTS` sets how many of each case are tried.
#[test]
fn damaged_files_are_refused_or_lowered_without_a_panic() {
    const EXTREMES: [i32; 12] = [0, 1, 2, 3, -1, -2, 7, 64, 1 << 15, 1 << 30, i32::MAX, i32::MIN];
    let rounds = std::env::var("TFLITE_MUTANTS").map_or(6, |rounds| rounds.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(rounds);
    let (mut lowered, mut refused, mut panics) = (0, 0, Vec::new());
    for case in cases().iter().filter(|case| case.model.len() < 4096) {
        for _ in 0..rounds {
            let mut bytes = case.model.clone();
            for _ in 0..random.usize(1..4) {
                let word = random.usize(2..bytes.len() / 4) * 4;
                match random.u8(..8) {
                    0..4 => bytes[word..][..4]
                        .copy_from_slice(&random.choice(EXTREMES).unwrap().to_le_bytes()),
                    4 | 5 => bytes[word + random.usize(..4)] = random.u8(..),
                    6 => bytes[word] = bytes[word].wrapping_add_signed(random.i8(-2..3)),
                    _ => bytes[word + 3] ^= 1 << random.u8(..8),
                }
            }
            match std::panic::catch_unwind(|| read(&bytes).as_ref().map(Model::to_bytes).is_ok()) {
                Ok(true) => lowered += 1,
                Ok(false) => refused += 1,
                Err(_) => panics.push(case.name.clone()),
            }
        }
        assert!(
            read(&case.model[..random.usize(..case.model.len() / 2)]).is_err(),
            "{}",
            case.name
        );
    }
    assert!(panics.is_empty(), "{panics:?}");
    assert!(
        lowered > refused / 20 && refused > lowered / 20,
        "{lowered} lowered, {refused} refused"
    );
}
