//! A short, seeded run of what tools/fuzz does at length, and the files that it has found.

use std::fs;
use std::panic::catch_unwind;
use std::path::Path;

use fastrand::Rng;
use tosa_u55::Model;
use tosa_u55::check::Rule;

use crate::exercise::exercise;
use crate::hostile;

/// The small text-form models in a folder of the repository, without their comments.
fn models_in(folder: &str) -> Vec<String> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|it| it == "tir"));
    paths.sort();
    let bare = |text: String| {
        text.lines().filter(|it| !it.starts_with('#')).flat_map(|it| [it, "\n"]).collect()
    };
    paths.iter().map(|path| bare(fs::read_to_string(path).unwrap())).collect()
}

fn seeds() -> Vec<String> {
    let examples = Rule::all().map(|rule| format!("{}\n", rule.example)).collect();
    let mut seeds =
        [examples, models_in("vela-fixtures/limits"), models_in("tests/stored")].concat();
    seeds.retain(|it| Model::from_text(it).unwrap().to_bytes().unwrap().len() < 8192);
    seeds
}

/// As [`exercise`], but shows the file that fails.
fn survives(bytes: &[u8]) -> bool {
    catch_unwind(|| exercise(bytes)).unwrap_or_else(|_| match str::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => panic!("on this file:\n{text}"),
        _ => panic!("on this file: {}", bytes.escape_ascii()),
    })
}

#[test]
fn what_the_fuzzer_found() {
    for model in models_in("tests/bad_files/found") {
        Model::from_text(&model).unwrap();
        // Blank lines change which flags and inputs the file gets.
        (0..16).for_each(|lines| _ = survives((model.clone() + &"\n".repeat(lines)).as_bytes()));
    }
}

#[test]
fn damaged_files() {
    let (mut rng, mut parsed) = (Rng::with_seed(1), 0);
    for text in seeds() {
        let binary = Model::from_text(&text).unwrap().to_bytes().unwrap();
        for original in [&binary, &binary, &binary, text.as_bytes()] {
            let mut bytes = original.to_vec();
            for _ in 0..rng.usize(1..4) {
                let choices = [0, 1, 0x7f, 0xff, rng.u8(..), original[rng.usize(..original.len())]];
                bytes[rng.usize(..original.len())] = choices[rng.usize(..choices.len())];
            }
            parsed += usize::from(Model::from_bytes(&bytes).is_ok());
            survives(&bytes);
        }
    }
    assert!(parsed > 100, "only {parsed} files got past the reader");
}

#[test]
fn hostile_values() {
    let (mut rng, mut valid) = (Rng::with_seed(1), 0);
    for text in seeds() {
        valid += usize::from(survives(hostile::mutate(&text, &mut rng).as_bytes()));
    }
    assert!(valid > 30, "only {valid} models got past the checks");
}
