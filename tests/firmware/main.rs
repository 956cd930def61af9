//! `compile --backend vela` with a stand-in for Vela. `tools/test-firmware` has the tests that need the real one.
#![cfg(all(unix, feature = "cli"))]

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/firmware");
const PROGRAM: &str = env!("CARGO_BIN_EXE_tosa-u55");

fn stand_in() -> PathBuf {
    Path::new(HERE).join("stand-in-vela")
}

/// A folder that holds the recorded model as `model.tir`.
struct Project(TempDir);

impl Project {
    fn new() -> Self {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        fs::copy(format!("{HERE}/recorded/model.tir"), folder.path().join("model.tir")).unwrap();
        Self(folder)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn command(&self, program: impl AsRef<Path>, flags: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.0.path()).env("TOSA_U55_VELA", stand_in()).env_remove("RUST_LOG");
        command.args(["compile", "model.tir", "--output-dir", "out"]);
        command.args(["--backend", "vela"]).args(shlex::split(flags).unwrap());
        command
    }

    fn compile(&self, flags: &str) -> Command {
        self.command(PROGRAM, flags)
    }
}

/// Runs a command that must exit with `status`, and returns all that it printed.
#[track_caller]
fn printed(command: &mut Command, status: i32) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(status), "{text}");
    text
}

#[track_caller]
fn assert_fails(flags: &str, variables: &[(&str, &str)], status: i32, cause: &str) {
    let project = Project::new();
    let text = printed(project.compile(flags).envs(variables.iter().copied()), status);
    let errors: Vec<_> = text.lines().filter(|line| line.starts_with("error")).collect();
    assert!(matches!(errors[..], [error] if error.contains(cause)), "no {cause:?} in {text}");
    assert!(!text.contains("Traceback") && !text.contains('\x1b'), "{text}");
    assert!(!project.path("out").exists());
}

#[test]
fn prints_the_cost() {
    let text = printed(&mut Project::new().compile(""), 0);
    for line in [
        " 927 on the NPU",
        "SRAM    288 bytes",
        "flash   864 bytes",
        "simulator",
        "input \"unread\"",
    ] {
        assert!(text.contains(line), "no {line:?} in {text}");
    }
}

#[test]
fn each_failure_of_vela_is_one_message() {
    for (mode, status, cause) in [
        ("crash", 1, "Vela crashed, signal: 8"),
        ("traceback", 1, "Compilation failed: - Output tensor \\u{1b}[2J has no writers."),
        ("silent", 1, "it wrote no .npz"),
        ("truncated", 1, "Vela's output is unusable"),
        ("usage", 2, "Vela refused its flags: unrecognized arguments: --foo"),
        ("broken", 2, "No module named 'ethosu'"),
    ] {
        assert_fails("", &[("STAND_IN", mode)], status, cause);
    }
    assert_fails("", &[("STAND_IN_VERSION", "4.3.0")], 2, "the oldest that is supported is 5.1");
    assert_fails(
        "-- --max-block-dependency 9",
        &[("STAND_IN", "traceback")],
        2,
        "no model compiles",
    );
    assert_fails("--vela absent/vela", &[], 2, "absent/vela is no executable file");
}

#[test]
fn an_untested_version_and_velas_remarks_are_warnings() {
    let project = Project::new();
    let text = printed(project.compile("").env("STAND_IN_VERSION", "5.10.0"), 0);
    assert!(text.contains("Vela 5.10.0 is untested"), "{text}");
    let text = printed(project.compile("").env("STAND_IN", "remark"), 0);
    assert!(text.contains("section 'Typo'") && !text.contains("Using a default"), "{text}");
}

#[test]
fn a_version_cannot_end_the_comment_that_names_it() {
    let project = Project::new();
    printed(project.compile("").env("STAND_IN_VERSION", "5.3.0*/#error"), 0);
    assert_eq!(project.read("out/model.h").lines().next().unwrap().matches("*/").count(), 1);
}

#[test]
fn the_vela_beside_the_program_comes_before_the_one_on_path() {
    let project = Project::new();
    let program = project.path("bin/tosa-u55");
    fs::create_dir(project.path("bin")).unwrap();
    fs::hard_link(PROGRAM, &program).unwrap();
    // As pipx does, the command is a link into an environment.
    symlink(&program, project.path("linked")).unwrap();
    let run = |path: &Path, status| {
        let mut command = project.command(project.path("linked"), "");
        printed(command.env_remove("TOSA_U55_VELA").env("PATH", path), status)
    };
    assert!(run(&project.path("absent"), 2).contains("pip install ethos-u-vela==5.2.0"));

    // A Vela that does nothing is named in the message.
    fs::create_dir(project.path("other")).unwrap();
    symlink(PROGRAM, project.path("other/vela")).unwrap();
    assert!(run(&project.path("other"), 2).contains("other/vela is no working Vela"));
    symlink(PROGRAM, project.path("bin/vela")).unwrap();
    assert!(run(&project.path("other"), 2).contains("bin/vela is no working Vela"));
}

#[test]
fn what_vela_would_get_wrong_never_reaches_it() {
    let project = Project::new();
    fs::write(project.path("model.tir"), "%y: i8[1,8] = cast %x: i32[1,8]\noutput %y").unwrap();
    assert!(printed(project.compile("").env("STAND_IN", "crash"), 1).contains("error[U101]"));
    assert!(!project.path("out").exists());
}

/// The stand-in answers with the stream for other weights.
#[test]
fn a_wrong_stream_is_never_written_unasked() {
    let project = Project::new();
    let changed = project.read("model.tir").replace("(1, -2, 3,", "(1, -3, 3,");
    fs::write(project.path("model.tir"), changed).unwrap();
    let text = printed(&mut project.compile("--keep kept"), 1);
    assert!(text.contains("the firmware would be wrong") && text.contains("reduce"), "{text}");
    assert!(!project.path("out").exists() && project.path("kept/part_0/model.tosa").exists());
    assert!(printed(&mut project.compile("--no-verify"), 0).contains("unverified firmware"));
}

#[test]
fn strict_refuses_an_untested_vela() {
    assert_fails("--strict", &[("STAND_IN_VERSION", "5.1.0")], 1, "Vela 5.1.0 is untested");
}

#[cfg(target_os = "linux")]
mod a_vela_that_hangs {
    use std::os::unix::process::ExitStatusExt;
    use std::time::Duration;

    use super::*;

    fn wait_until(is_so: impl Fn() -> bool) {
        let pause = |_: &u32| std::thread::sleep(Duration::from_millis(10));
        assert!((0..6000).inspect(pause).any(|_| is_so()));
    }

    /// A process that nobody has reaped has no command line.
    fn wait_for_the_end(project: &Project) {
        let command = format!("/proc/{}/cmdline", project.read("hung").trim());
        wait_until(|| fs::read(&command).unwrap_or_default().is_empty());
    }

    #[test]
    fn is_stopped_at_its_limit() {
        let project = Project::new();
        let text = printed(project.compile("--vela-timeout 1").env("STAND_IN", "hang"), 1);
        assert!(text.contains("stopped after its limit of 1 second"), "{text}");
        wait_for_the_end(&project);
    }

    #[test]
    fn ends_with_the_command_and_leaves_no_file() {
        for signal in [rustix::process::Signal::INT, rustix::process::Signal::TERM] {
            let project = Project::new();
            fs::create_dir(project.path("tmp")).unwrap();
            let mut command = project.compile("");
            let mut child =
                command.env("STAND_IN", "hang").env("TMPDIR", project.path("tmp")).spawn().unwrap();
            wait_until(|| fs::read(project.path("hung")).is_ok_and(|pid| pid.ends_with(b"\n")));
            rustix::process::kill_process(rustix::process::Pid::from_child(&child), signal)
                .unwrap();
            assert_eq!(child.wait().unwrap().signal(), Some(signal.as_raw()));
            wait_for_the_end(&project);
            assert_eq!(fs::read_dir(project.path("tmp")).unwrap().count(), 0);
        }
    }
}

#[test]
fn a_budget_may_be_met_exactly() {
    printed(&mut Project::new().compile("--max-sram 0x120 --max-flash 864"), 0);
    assert_fails("--max-sram 287", &[], 1, "288 bytes of SRAM, 1 over the limit of 287");
    assert_fails("--max-cycles 400", &[], 1, "over the limit of 400");
    assert_fails("--max-flash 0.5kB", &[], 1, "864 bytes of flash, 352 over the limit of 512");
    assert_fails("--max-flash lots", &[], 2, "expected a number of bytes");
}

#[test]
fn bad_options_are_refused() {
    for (flags, cause) in [
        ("--name my-model", "must be a letter followed by"),
        ("--target tosa", "names no NPU"),
        ("--name stdint", "clashes with a header"),
        ("--weights-section 'a\"))'", "must consist of letters"),
        ("--accelerator ethos-u85-256", "invalid value"),
        ("--depfile ./out/model.c", "is another output too"),
        ("-- --output-format=tflite", "cannot be passed on to Vela"),
        ("-- --accel ethos-u99", "is none of"),
        ("--target u65 --accelerator ethos-u55-32", "conflicts with"),
        ("-- --cop-format COP2", "reads only COP1"),
    ] {
        assert_fails(flags, &[], 2, cause);
    }
}

#[test]
fn a_failure_replaces_no_file() {
    let project = Project::new();
    let model = project.read("model.tir");
    fs::create_dir_all(project.path("out/model_invoke.c")).unwrap();
    fs::write(project.path("out/model.c"), "old").unwrap();
    assert!(printed(&mut project.compile(""), 2).contains("not a regular file"));
    fs::remove_dir(project.path("out/model_invoke.c")).unwrap();
    assert!(printed(&mut project.compile("--depfile model.tir"), 2).contains("it is an input"));

    assert_eq!((project.read("out/model.c"), project.read("model.tir")), ("old".into(), model));
    assert_eq!(fs::read_dir(project.path("out")).unwrap().count(), 1);
}

#[test]
fn the_depfile_is_in_makes_spelling() {
    let project = Project::new();
    fs::write(project.path("my #1$.ini"), "[Memory_Mode.Mine]\ninherit=Memory_Mode.Shared_Sram")
        .unwrap();
    printed(&mut project.compile("--emit rust --depfile out/d -- --config 'my #1$.ini'"), 0);
    let text = project.read("out/d");
    assert!(text.starts_with("out/model.rs: model.tir /"), "{text}");
    for file in ["\nmodel.tir", r"/my\ \#1$$.ini", "/stand-in-vela", "/tosa-u55"] {
        assert!(text.contains(&format!("{file}:\n")), "no {file} in {text}");
    }
}

#[test]
fn completions_and_the_man_page_cover_the_subcommands() {
    for (what, flag) in [("bash", "--max-sram"), ("ZSH", "--max-sram"), ("--man", r"max\-sram")] {
        let text = printed(Command::new(PROGRAM).args(["completions", what]), 0);
        assert!(text.contains(flag), "{text}");
    }
}
