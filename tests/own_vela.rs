//! `rewrite` checks what the user's Vela makes of its result. A script stands in for Vela, and
//! answers with a stream recorded in `vela-fixtures/faults`.
#![cfg(all(unix, feature = "cli"))]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use tosa_u55::check::Rule;

const STAND_IN: &str = r#"#!/bin/sh
[ "$1" = --version ] && echo "$VERSION" && exit
for out; do :; done
case $ANSWER in
crash) kill -SEGV $$ ;;
hang) exec sleep 60 ;;
esac
cp "$RECORDS/$ANSWER.npz" "$out/model_vela.npz"
"#;

struct Outcome {
    status: Option<i32>,
    said: String,
    written: Option<Vec<u8>>,
}

/// Rewrites the example of the fault `name`, with a Vela of `version` that gives `answer`.
fn rewrite(name: &str, version: &str, answer: &str, flags: &[&str]) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    let vela = folder.path().join("vela");
    fs::write(folder.path().join("in.tir"), Rule::find(name).unwrap().example).unwrap();
    fs::write(&vela, STAND_IN).unwrap();
    fs::set_permissions(&vela, fs::Permissions::from_mode(0o755)).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_tosa-u55"))
        .args(["rewrite", "in.tir", "-o", "out.tosa"])
        .args(flags)
        .current_dir(&folder)
        .env("TOSA_U55_VELA", vela)
        .env("RECORDS", concat!(env!("CARGO_MANIFEST_DIR"), "/vela-fixtures/faults"))
        .envs([("VERSION", version), ("ANSWER", answer)])
        .output()
        .unwrap();
    Outcome {
        status: output.status.code(),
        said: String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        written: fs::read(folder.path().join("out.tosa")).ok(),
    }
}

/// One test, since a script cannot be run while another thread's child holds it open for writing.
#[test]
fn only_a_stream_that_is_not_known_to_be_wrong_is_written() {
    for name in ["unseen-image", "racing-slices", "unbuffered-operand", "large-kernel"] {
        let right = rewrite(name, "5.2.0", &format!("{name}_cured"), &[]);
        assert!(right.said.contains("checked with Vela: the command stream"), "{}", right.said);
        let unchecked = rewrite(name, "5.2.0", "crash", &["--no-verify"]);
        assert!(right.written.is_some() && right.written == unchecked.written, "{name}");

        let wrong = rewrite(name, "5.2.0", &format!("{name}_wrong"), &["--allow", name]);
        assert_eq!((wrong.status, wrong.written), (Some(1), None), "{}", wrong.said);
        for part in ["stream is wrong", "the first operator that goes wrong is", "--no-verify"] {
            assert!(wrong.said.contains(part), "{}", wrong.said);
        }
    }

    let crashed = rewrite("large-kernel", "5.2.0", "crash", &["--allow", "U144"]);
    assert_eq!((crashed.status, crashed.written), (Some(1), None));
    assert!(crashed.said.contains("goes wrong is CONV2D computing \"y\""), "{}", crashed.said);

    for (version, answer, reason) in
        [("5.2.0", "hang", "limit of 2 seconds"), ("5.0.0", "crash", "is Vela 5.0.0")]
    {
        let unchecked = rewrite("large-kernel", version, answer, &["--vela-timeout", "2"]);
        assert!(unchecked.status == Some(0) && unchecked.written.is_some(), "{}", unchecked.said);
        assert!(unchecked.said.contains("was not checked") && unchecked.said.contains(reason));
    }
}
