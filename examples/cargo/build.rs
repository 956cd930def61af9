//! Repairs the model, compiles it and writes `model.rs` into `OUT_DIR`.

use std::error::Error;
use std::fmt::Display;

use tosa_u55::{Source, firmware, rewrite};

const MODEL: &str = "../threshold.tosa";

fn main() {
    println!("cargo::rerun-if-changed={MODEL}");
    if let Err(error) = build() {
        log("error", error);
    }
}

fn build() -> Result<(), Box<dyn Error>> {
    let source = Source::open(MODEL)?;
    let model = source.model()?;

    let mut repairs = rewrite::Options::default();
    repairs.emulate = true;
    let rewritten = rewrite(&model, &repairs)?;
    log("warning", &rewritten);

    let mut options = firmware::Options::default();
    options.max_sram = Some(64 * 1024);
    let compiled = firmware::compile(&rewritten, &options)?;
    log("warning", compiled.warnings.join("\n"));
    log("warning", &compiled);
    for path in &compiled.dependencies {
        println!("cargo::rerun-if-changed={}", path.display());
    }

    let mut output = firmware::Output::new(std::env::var("OUT_DIR")?);
    output.language = firmware::Language::Rust;
    compiled.write(&output)?;
    Ok(())
}

/// Cargo hides all that a build script prints but warnings and errors, which take one line each.
fn log(level: &str, text: impl Display) {
    for line in text.to_string().lines() {
        println!("cargo::{level}={line}");
    }
}
