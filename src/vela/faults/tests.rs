//! Holds every entry of the registry to its example.
//!
//! `vela-fixtures/faults` has what Vela makes of each example, before and after the cure: its
//! stream, or a `.failed` file that says why there is none. To record
//! what is missing or
//! out of date, run these tests with `VELA=path/to/vela`.

use std::fmt::Debug;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use itertools::Itertools;

use super::fault::Scope;
use super::{ALL, Cure, Fault, cure, detect};
use crate::edit::{Build, Editor};
use crate::ir::{DType, Model};
use crate::sim::{Archive, ArchiveError};
use crate::target::{Npu, Target};
use crate::verify::{self, Obstacle, Outcome};
use crate::{check, rewrite};

fn npu_with(fault: &Fault) -> Npu {
    let mut npu = Npu::default();
    match fault.scope {
        Scope::SmallShram => npu.accelerator = "ethos-u55-64".parse().unwrap(),
        Scope::TwoCores => npu.accelerator = "ethos-u65-512".parse().unwrap(),
        Scope::Always | Scope::Variables => {}
    }
    npu
}

fn example(fault: &Fault) -> Model<'static> {
    Model::from_text(fault.example).unwrap().detached()
}

fn codes(model: &Model<'_>, npu: Npu) -> Vec<&'static str> {
    let report = check::check(model, &check::Options::new(Target::Npu(npu)));
    report.errors().map(|finding| finding.code).unique().collect()
}

/// The example after a plain rewrite, unless the fault has no cure.
fn cured(fault: &Fault) -> Option<Model<'static>> {
    let (model, npu) = (example(fault), npu_with(fault));
    let options =
        rewrite::Options { check: check::Options::new(Target::Npu(npu)), ..Default::default() };
    let hits = detect(model.main().unwrap(), &npu);
    let has_cure = hits.iter().all(|hit| !matches!(hit.symptom.cure, Cure::None(_)));
    let rewritten = rewrite::rewrite(&model, &options);
    assert_eq!(rewritten.is_ok(), has_cure, "{fault:?}");
    Some(rewritten.ok()?.model.into_owned().detached())
}

fn comparison() -> verify::Options {
    verify::Options { trials: Some(4), sweep_work: 0, ..verify::Options::default() }
}

fn assert_exact(
    before: &Model<'_>,
    after: &Model<'_>,
    options: &verify::Options,
    what: &dyn Debug,
) {
    let outcome = verify::verify(before, after, options);
    assert!(outcome.is_equal(), "{what:?}: {outcome:?}");
}

/// A cure must not rely on wrapping either. Two have to rename a port.
fn assert_exact_cure(fault: &Fault, mut before: Model<'static>, after: &Model<'static>) {
    let id = before.main_id().unwrap();
    if fault.name == "unwritten-output" {
        assert!(after.to_text().unwrap().contains("%x_out: i8[4] = identity %x\noutput %x_out"));
        return;
    }
    for value in &mut before[id].values {
        value.name = value.name.replace('\0', "_").into();
    }
    assert_exact(&before, after, &verify::Options { forbid_wrapping: true, ..comparison() }, fault);
}

/// What Vela made of one model.
struct Record {
    /// Without an extension.
    path: PathBuf,
}

impl Record {
    fn of(fault: &Fault, state: &str, model: &Model<'_>) -> Self {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("vela-fixtures/faults");
        let record = Self { path: folder.join(format!("{}_{state}", fault.name)) };
        let read = || fs::read_to_string(record.path.with_extension("txt")).unwrap_or_default();
        let has_result = ["npz", "failed"].iter().any(|it| record.path.with_extension(it).exists());
        let is_current = has_result && read() == outline(model);
        if let Some(vela) = std::env::var_os("VELA").filter(|_| !is_current) {
            record.refresh(Path::new(&vela), model, npu_with(fault));
        }
        let recorded = read();
        assert_eq!(recorded, outline(model), "the record of {fault:?} is out of date; set VELA");
        record
    }

    fn refresh(&self, vela: &Path, model: &Model<'_>, npu: Npu) {
        let folder = tempfile::tempdir().unwrap();
        model.write(folder.path().join("model.tosa")).unwrap();
        // Needing more than 1 GiB for so small a model is a failure.
        let script = "ulimit -v 1048576; exec \"$0\" model.tosa --output-format raw --output-dir . --accelerator-config $1";
        let mut command = Command::new("sh");
        command
            .args(["-c", script])
            .arg(std::path::absolute(vela).unwrap())
            .arg(npu.accelerator.to_string());
        let output =
            command.current_dir(&folder).env("OPENBLAS_NUM_THREADS", "1").output().unwrap();
        assert_ne!(output.status.code(), Some(127), "{} does not run", vela.display());

        fs::write(self.path.with_extension("txt"), outline(model)).unwrap();
        let [stream, failure] = ["npz", "failed"].map(|kind| self.path.with_extension(kind));
        let _ = (fs::remove_file(&stream), fs::remove_file(&failure));
        let npz = folder.path().join("model_vela.npz");
        match Archive::open(&npz) {
            Ok(_) => compress(File::open(npz).unwrap(), &stream).unwrap(),
            Err(ArchiveError::Open(_)) => {
                assert!(!output.status.success(), "Vela wrote nothing, and reported no failure");
                fs::write(failure, "Vela fails\n").unwrap();
            }
            // Vela can list a slot that lies outside its memory.
            Err(error) => fs::write(failure, format!("{error}\n")).unwrap(),
        }
    }

    /// `None` if Vela failed.
    fn compare(&self, model: &Model<'_>) -> Option<Outcome> {
        if self.path.with_extension("failed").exists() {
            return None;
        }
        let archive = Archive::open(self.path.with_extension("npz"));
        let archive = archive.unwrap_or_else(|error| panic!("{}: {error}", self.path.display()));
        Some(verify::stream(model, &archive, &comparison(), |_| {}))
    }
}

/// The operators and their results, by which a record is known to be of this model.
fn outline(model: &Model<'_>) -> String {
    let block = model.main().unwrap();
    let ops = block.op_ids().map(|op| block.view(op)).filter(|op| !op.inputs.is_empty());
    let lines = ops.map(|op| format!("{} {}{:?}\n", op.kind, op.output().dtype, op.output().dims));
    format!("{} in, {} out\n{}", block.inputs.len(), block.outputs.len(), lines.format(""))
}

fn compress(archive: File, to: &Path) -> zip::result::ZipResult<()> {
    let mut archive = zip::ZipArchive::new(archive)?;
    let mut writer = zip::ZipWriter::new(File::create(to)?);
    for index in 0..archive.len() {
        let mut member = archive.by_index(index)?;
        writer.start_file(member.name()?.to_string(), zip::write::SimpleFileOptions::DEFAULT)?;
        std::io::copy(&mut member, &mut writer)?;
    }
    writer.finish().map(drop)
}

#[test]
fn each_example_is_detected_and_wrong_and_its_cure_is_exact_and_right() {
    let mut failures = Vec::new();
    for &fault in ALL {
        let (model, npu) = (example(fault), npu_with(fault));
        assert_eq!(codes(&model, npu), [fault.code], "{fault:?}");
        match Record::of(fault, "wrong", &model).compare(&model) {
            None | Some(Outcome::Mismatch(_)) => {}
            Some(Outcome::NotVerified(Obstacle::Slots(_) | Obstacle::Unplayable(_))) => {}
            Some(outcome) => failures.push(format!("{fault:?} is not wrong: {outcome:?}")),
        }

        let Some(cured) = cured(fault) else { continue };
        assert!(detect(cured.main().unwrap(), &npu).is_empty(), "{fault:?}");
        match Record::of(fault, "cured", &cured).compare(&cured) {
            Some(Outcome::Equal(_)) => {}
            outcome => failures.push(format!("{fault:?} is not cured: {outcome:?}")),
        }
        assert_exact_cure(fault, model, &cured);
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn each_fault_is_one_listed_file() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/vela/faults/known");
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name());
    let listed = ALL.iter().map(|fault| format!("{}.rs", fault.name.replace('-', "_")));
    let files = files.map(|name| name.into_string().unwrap()).filter(|name| name != "mod.rs");
    assert_eq!(listed.sorted().collect_vec(), files.sorted().collect_vec());
}

#[test]
fn a_fault_stays_within_its_scope() {
    let narrow = ALL.iter().filter(|fault| npu_with(fault) != Npu::default()).collect_vec();
    assert!(narrow.len() >= 2);
    for fault in narrow {
        assert_eq!(codes(&example(fault), Npu::default()), [""; 0], "{fault:?}");
    }
}

#[test]
fn a_fault_that_is_switched_off_is_left_alone() {
    for fault in ALL {
        let block = example(fault).main().unwrap().clone();
        let cures = cure(block.clone(), &npu_with(fault), &[fault.code]);
        assert!(cures.block == block && cures.uncured.is_empty(), "{fault:?}");
    }
}

#[test]
fn a_long_chain_of_faults_is_cured_at_once() {
    let mut graph = Editor::new();
    let mut value = graph.input("x", DType::I8, &[1, 1, 1, 2]);
    for layer in 0..2_000 {
        let weights = graph.constant(DType::I8, &[2, 1, 1, 2], [-128, 127, 5, 9]);
        let bias = graph.constant(DType::I32, &[1], [layer]);
        let sums = graph.conv2d(value, weights, bias, Default::default());
        value = graph.rescale(sums, DType::I8, &crate::edit::Rescale::by(1 << 30, 37));
    }
    graph.output("y", value);
    let model = graph.finish();
    let cures = cure(model.main().unwrap().clone(), &Npu::default(), &[]);
    assert!(cures.uncured.is_empty());
    assert!(cures.cured.len() >= 1_999);
    assert_exact(&model, &Model::of_block(cures.block), &comparison(), &"the chain");
}

#[test]
fn long_results_are_cut_into_exact_pieces() {
    let weights = "(1, -2, 3, 7, 5, ...), i32(9), i8(3), i8(0)";
    for text in [
        format!("%y: i32[1,23334,1,1] = conv2d %x: i8[1,70001,1,1], i8[1,3,1,1]{weights} {{pad = [2, 1, 0, 0], stride = [3, 1], dilation = [2, 1]}}"),
        "%y: i32[1,1,1,65537,1] = conv3d %x: i8[1,1,1,65537,1], i8[1,1,1,2,1](1, -2), i32(9), i8(3), i8(0) {pad = [0, 0, 0, 0, 1, 1], dilation = [1, 1, 2]}".into(),
        format!("%y: i32[1,2,80002,1] = transpose_conv2d %x: i8[1,1,40001,1], i8[1,2,3,1]{weights} {{stride = [2, 2], out_pad = [0, 0, -2, 1]}}"),
        "%y: i8[1,1,21846,17] = avg_pool2d %x: i8[1,1,65537,17], i8(0), i8(0) {kernel = [1, 3], stride = [1, 3], pad = [0, 0, 1, 0]}".into(),
        "%s: i48[1,65538,1,1] = conv2d %x: i16[1,65540,1,1], i8[1,2,1,1](5, -3), i48(9), i16(0), i8(0) {acc_type = i48, dilation = [2, 1]}
         %y: i16[1,65538,1,1] = rescale %s, i16(23170), i8(18), i48(0), i16(0) {scale32 = false}".into(),
    ] {
        let text = text + "\noutput %y";
        let model = Model::from_text(&text).unwrap();
        assert_eq!(codes(&model, Npu::default()), ["U136"], "{text}");
        let cures = cure(model.main().unwrap().clone(), &Npu::default(), &[]);
        let cured = Model::of_block(cures.block);
        assert_eq!(codes(&cured, Npu::default()), [""; 0], "{text}");
        assert_exact(&model, &cured, &verify::Options { trials: Some(2), ..comparison() }, &text);
    }
}

#[test]
fn a_table_goes_stale_only_in_velas_order() {
    let finds = |outputs: &str| {
        let text = format!(
            "%entries: i8[256] = const (1, 5, -7, 9, 3, ...)
             %alone: i8[4] = table %a: i8[4], %entries
             %first: i8[1,8,8] = table %b: i8[1,8,8], %entries
             %sums: i32[1,8,8] = matmul %first, %first, i8(0), i8(0)
             output {outputs}"
        );
        codes(&Model::from_text(&text).unwrap(), Npu::new("ethos-u55-32".parse().unwrap()))
    };
    // Vela starts with the last output.
    assert_eq!(finds("%alone, %sums"), ["U135"]);
    assert_eq!(finds("%sums, %alone"), [""; 0]);
}
