//! Runs every `tests/cases/AREA/NAME.tir` through the `tosa-u55` command.
//!
//! A case is a model in the text form whose comments hold its steps. A comment that starts with
//! any other word and a colon is an error.
//!
//! ```text
//! # run: rewrite %s -o out.tosa    the command's arguments; `|` pipes one run into the next
//! # exit: 1                        the status of the run above, if it is not 0
//! # absent: out.tosa               this file must not exist
//! # same: a.tosa b.tosa            these files must be equal
//! ```
//!
//! The steps run in a new folder with a copy of the case, which `%s` names. `%root` is the
//! repository. What they print must equal `NAME.stdout` and `NAME.stderr`, where a missing file
//! means nothing. `BLESS=1 cargo test --test cli` rewrites those files.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Output};

use libtest_mimic::{Arguments, Failed, Trial};
use snapbox::{Assert, Data, IntoData};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn main() -> ExitCode {
    let mut trials = Vec::new();
    for area in entries(&Path::new(ROOT).join("tests/cases")) {
        for file in entries(&area) {
            let name = format!("{}::{}", stem(&area), stem(&file));
            match file.extension().and_then(|it| it.to_str()) {
                Some("tir") => trials.push(Trial::test(name, move || run_case(&file))),
                Some("stdout" | "stderr") if !file.with_extension("tir").exists() => {
                    trials.push(Trial::test(name, move || Err("no .tir for this output".into())));
                }
                _ => {}
            }
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap_or_else(|error| panic!("{folder:?}: {error}"));
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn stem(path: &Path) -> &str {
    path.file_stem().and_then(|it| it.to_str()).unwrap()
}

enum Step<'a> {
    Run { line: &'a str, status: i32 },
    Absent(&'a str),
    Same(&'a str, &'a str),
}

fn parse_steps(case: &str) -> Result<Vec<Step<'_>>, Failed> {
    let mut steps = Vec::new();
    let is_key =
        |(key, _): &(&str, &str)| key.trim().bytes().all(|byte| byte.is_ascii_alphabetic());
    let comments = case.lines().filter_map(|line| line.strip_prefix('#'));
    for (key, value) in comments.filter_map(|comment| comment.split_once(':')).filter(is_key) {
        let value = value.trim();
        match (key.trim(), steps.last_mut()) {
            ("run", _) => steps.push(Step::Run { line: value, status: 0 }),
            ("exit", Some(Step::Run { status, .. })) => *status = value.parse()?,
            ("exit", _) => return Err("`exit:` must follow a `run:`".into()),
            ("absent", _) => steps.push(Step::Absent(value)),
            ("same", _) => {
                let (left, right) = value.split_once(' ').ok_or("`same:` takes two files")?;
                steps.push(Step::Same(left, right));
            }
            (key, _) => return Err(format!("`{key}:` is no step").into()),
        }
    }
    if steps.is_empty() {
        return Err("the case does not start with a `# run:` line".into());
    }
    Ok(steps)
}

fn run_case(path: &Path) -> Result<(), Failed> {
    let case = fs::read_to_string(path)?;
    let steps = parse_steps(&case)?;
    let folder = tempfile::tempdir()?;
    let name = format!("{}.tir", stem(path));
    fs::write(folder.path().join(&name), &case)?;
    let expand = |word: &str| word.replace("%root", ROOT).replace("%s", &name);
    let locate = |word| folder.path().join(expand(word));
    let several = steps.iter().filter(|step| matches!(step, Step::Run { .. })).count() > 1;

    let mut printed = [String::new(), String::new()];
    for step in steps {
        match step {
            Step::Run { line, status } => {
                let words = shlex::split(line).ok_or("unbalanced quotes")?;
                let words: Vec<_> = words.iter().map(|word| expand(word)).collect();
                let output = run_pipeline(&words, folder.path())?;
                if output.status.code() != Some(status) {
                    let said = [output.stdout, output.stderr].concat();
                    let (said, got) = (String::from_utf8_lossy(&said), output.status);
                    return Err(format!("`{line}`: expected {status}, got {got}\n{said}").into());
                }
                for (all, new) in printed.iter_mut().zip([output.stdout, output.stderr]) {
                    if several && !new.is_empty() {
                        *all += &format!("$ {line}\n");
                    }
                    *all += &String::from_utf8(new)?.replace(ROOT, "%root");
                }
            }
            Step::Absent(file) if locate(file).exists() => {
                return Err(format!("{file} exists").into());
            }
            Step::Same(left, right) if fs::read(locate(left))? != fs::read(locate(right))? => {
                return Err(format!("{left} and {right} differ").into());
            }
            Step::Absent(_) | Step::Same(..) => {}
        }
    }
    compare(&printed[0], &path.with_extension("stdout"))?;
    compare(&printed[1], &path.with_extension("stderr"))
}

/// The last command's output with every command's standard error. The others must succeed.
fn run_pipeline(words: &[String], folder: &Path) -> Result<Output, Failed> {
    let mut so_far = Output { status: Default::default(), stdout: vec![], stderr: vec![] };
    for arguments in words.split(|word| word == "|") {
        if !so_far.status.success() {
            let said = String::from_utf8_lossy(&so_far.stderr);
            return Err(format!("a command before `|` failed\n{said}").into());
        }
        let output = snapbox::cmd::Command::new(env!("CARGO_BIN_EXE_tosa-u55"))
            .args(arguments)
            .current_dir(folder)
            .env_remove("RUST_LOG")
            // What is printed must not depend on whether Vela is installed.
            .env("TOSA_U55_VELA", "absent")
            .env("NO_COLOR", "1")
            .env("COLUMNS", "100")
            .stdin(so_far.stdout)
            .output()?;
        so_far.stderr.extend(output.stderr);
        so_far = Output { stderr: so_far.stderr, ..output };
    }
    Ok(so_far)
}

fn compare(actual: &str, file: &Path) -> Result<(), Failed> {
    if std::env::var_os("BLESS").is_some() {
        if !actual.is_empty() {
            fs::write(file, actual)?;
        } else if file.exists() {
            fs::remove_file(file)?;
        }
        return Ok(());
    }
    let expected = if file.exists() { fs::read_to_string(file)? } else { String::new() };
    Assert::new()
        .try_eq(Some(&"printed"), Data::text(actual), expected.raw())
        .map_err(|diff| format!("{} differs; BLESS=1 updates it{diff}", file.display()).into())
}
