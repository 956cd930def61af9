//! A folder in which to run the command from a shell, with 2 GiB of address space.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    /// A new folder that holds `model` as `in.tir`.
    pub fn with(model: &str) -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        fs::write(sandbox.path("in.tir"), model).unwrap();
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).unwrap();
        let mut names: Vec<_> =
            entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// A shell that runs `script`, in which `tosa-u55` is the command under test.
    pub fn shell(&self, script: &str) -> Command {
        let built = PathBuf::from(env!("CARGO_BIN_EXE_tosa-u55"));
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("ulimit -c 0; ulimit -v 2097152; {script}")]);
        shell.current_dir(&self.0).env_clear();
        shell.env("PATH", format!("{}:/usr/bin:/bin", built.parent().unwrap().display()));
        shell
    }

    /// Runs `script`, which must exit with `status` and print `message` on either stream.
    #[track_caller]
    pub fn expect(&self, script: &str, status: i32, message: &str) {
        expect(self.shell(script), status, message);
    }
}

#[track_caller]
pub fn expect(mut command: Command, status: i32, message: &str) {
    let output = command.output().unwrap();
    let said = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
    let start: String = said.chars().take(2000).collect();
    assert_eq!(output.status.code(), Some(status), "{start}");
    assert!(said.contains(message), "no {message:?} in {start}");
}
