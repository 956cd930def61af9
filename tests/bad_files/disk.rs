//! OUT is whole or untouched, whatever happens while it is written.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::{CommandExt, ExitStatusExt};

use tosa_u55::Model;

use crate::sandbox::{Sandbox, expect};

/// Larger than a pipe or a write buffer.
const MODEL: &str = "%y: i32[100000] = add %x: i32[100000], i32[100000](1, 2, ...)\noutput %y\n";

fn binary(text: &str) -> Vec<u8> {
    Model::from_text(text).unwrap().to_bytes().unwrap()
}

fn with_old_output() -> Sandbox {
    let sandbox = Sandbox::with(MODEL);
    fs::write(sandbox.path("out"), "old").unwrap();
    sandbox
}

#[test]
fn a_full_disk_leaves_the_old_output_and_nothing_else() {
    let sandbox = with_old_output();
    for form in ["tosa", "text"] {
        // Past this limit a write fails, as it does on a full disk.
        let script =
            format!("trap '' XFSZ; ulimit -f 200; tosa-u55 convert in.tir -o out --to {form}");
        sandbox.expect(&script, 2, "cannot write \"out\"");
        assert_eq!(sandbox.read("out"), b"old");
        assert_eq!(sandbox.names(), ["in.tir", "out"]);
    }
    sandbox.expect("tosa-u55 convert in.tir -o - >/dev/full", 2, "No space left");
}

#[test]
fn a_kill_in_mid_write_leaves_the_old_output() {
    let sandbox = with_old_output();
    // Without the trap, the write that passes the limit kills the process.
    let status = sandbox.shell("ulimit -f 200; exec tosa-u55 convert in.tir -o out").status();
    assert!(status.unwrap().signal().is_some());
    assert_eq!(sandbox.read("out"), b"old");
    sandbox.expect("tosa-u55 convert in.tir -o out", 0, "");
    assert!(sandbox.read("out") == binary(MODEL));
}

#[test]
fn a_read_only_folder_is_an_error() {
    const NOBODY: u32 = 65534;
    let sandbox = with_old_output();
    sandbox.expect("cp \"$(command -v tosa-u55)\" . && chmod a+rx . * && chmod a-w .", 0, "");
    let mut shell = sandbox.shell("./tosa-u55 convert in.tir -o out");
    // Permissions do not stop root.
    if fs::metadata(sandbox.path("out")).unwrap().uid() == 0 {
        shell.uid(NOBODY);
    }
    expect(shell, 2, "cannot write \"out\": Permission denied");
    assert_eq!(sandbox.read("out"), b"old");
    sandbox.expect("chmod u+w .", 0, "");
}

#[test]
fn a_path_that_is_no_file_is_an_error() {
    let sandbox = Sandbox::with(MODEL);
    sandbox.expect("tosa-u55 convert in.tir -o missing/out", 2, "No such file");
    sandbox.expect("tosa-u55 convert in.tir -o .", 2, "it names a folder");
    sandbox.expect("tosa-u55 convert . -o out", 2, "cannot read \".\": Is a directory");
    assert_eq!(sandbox.names(), ["in.tir"]);
}

#[test]
fn parallel_writers_do_not_collide() {
    let sandbox = Sandbox::with(MODEL);
    let models: Vec<_> = (3..9).map(|n| MODEL.replace("2,", &format!("{n},"))).collect();
    let writers = models.iter().enumerate().map(|(n, model)| {
        fs::write(sandbox.path(&format!("{n}.tir")), model).unwrap();
        let convert = format!("tosa-u55 convert {n}.tir -o");
        sandbox.shell(&format!("{convert} shared.tosa && {convert} {n}.tosa")).spawn().unwrap()
    });
    for (n, mut writer) in writers.collect::<Vec<_>>().into_iter().enumerate() {
        assert!(writer.wait().unwrap().success());
        assert!(sandbox.read(&format!("{n}.tosa")) == binary(&models[n]));
    }
    assert!(models.iter().any(|model| sandbox.read("shared.tosa") == binary(model)));
    assert_eq!(sandbox.names().len(), 2 * models.len() + 2);
}

#[test]
fn the_output_may_be_the_mapped_input_and_keeps_its_mode_and_links() {
    let sandbox = Sandbox::with(MODEL);
    fs::write(sandbox.path("model"), binary(MODEL)).unwrap();
    fs::set_permissions(sandbox.path("model"), Permissions::from_mode(0o640)).unwrap();
    sandbox.expect("ln -s model link && tosa-u55 convert link -o link", 0, "");
    assert!(sandbox.path("link").is_symlink());
    assert!(binary(str::from_utf8(&sandbox.read("model")).unwrap()) == binary(MODEL));
    sandbox.expect("umask 022; tosa-u55 convert in.tir -o new", 0, "");
    let mode = |name| fs::metadata(sandbox.path(name)).unwrap().mode() & 0o777;
    assert_eq!((mode("model"), mode("new")), (0o640, 0o644));
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let sandbox = Sandbox::with(MODEL);
    for arguments in ["convert in.tir -o -", "convert in.tir -o - --to text", "check in.tir -vv"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut shell = sandbox.shell(&format!("tosa-u55 {arguments} 2>&1"));
        assert_eq!(shell.stdout(writer).status().unwrap().code(), Some(0), "{arguments}");
    }
}
