//! Runs the commands of the manual, follows its links, and writes its page of flags.
//!
//! A command is a line of an `sh` block, or one after `$ ` in a `console` block. There, the lines
//! under it have to be among those that it prints, whatever their numbers. `# exits 1` gives its status.

#![cfg(feature = "cli")]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The commands that need more than our binary, by a piece of their text, with what covers each.
const ELSEWHERE: &[(&str, &str)] = &[
    ("--backend vela", "Vela; CI's tools/test-firmware, in test_pipeline.py"),
    ("make -C examples/qemu", "QEMU; CI's tools/test-firmware, in test_examples.py"),
    ("cargo test", "CI's first test step, and its step for the ignored tests"),
    ("cargo build", "CI's first test step, in the dev profile"),
    ("pip install '.[executorch]'", "PyTorch; tools/test-executorch, outside CI"),
    ("pip install .", "a package index; tools/test-install, outside CI"),
    ("cargo install", "a package index; tools/test-install, outside CI"),
    ("tools/", "Vela and public models; these are the benchmarks, outside CI"),
    ("target/oracles/", "the same"),
];

struct Page {
    /// From the root of the repository.
    path: PathBuf,
    /// The lines outside fenced blocks.
    prose: Vec<String>,
    commands: Vec<Example>,
}

struct Example {
    line: String,
    shown: Vec<String>,
}

impl Page {
    fn read(path: &Path) -> Self {
        let text = fs::read_to_string(Path::new(ROOT).join(path)).unwrap();
        let mut page = Self { path: path.into(), prose: Vec::new(), commands: Vec::new() };
        let mut language = None;
        for line in text.replace("\r\n", "\n").replace("\\\n", "").lines() {
            let example = |line: &str| Example { line: line.into(), shown: Vec::new() };
            match (language, line.strip_prefix("```"), line.strip_prefix("$ ")) {
                (None, Some(opened), _) => language = Some(opened),
                (Some(_), Some(_), _) => language = None,
                (None, None, _) => page.prose.push(line.into()),
                _ if ["", "..."].contains(&line) || line.starts_with('#') => {}
                (Some("sh"), ..) => page.commands.push(example(line)),
                (Some("console"), _, Some(command)) => page.commands.push(example(command)),
                (Some("console"), ..) => page.commands.last_mut().unwrap().shown.push(line.into()),
                _ => {}
            }
        }
        page
    }

    fn all() -> Vec<Self> {
        let docs = fs::read_dir(Path::new(ROOT).join("docs")).unwrap();
        let docs = docs.map(|entry| Path::new("docs").join(entry.unwrap().file_name()));
        let others = ["README.md", "CHANGELOG.md", "vela-fixtures/README.md"].map(PathBuf::from);
        docs.chain(others).filter(|path| is_page(path)).map(|path| Self::read(&path)).collect()
    }

    /// The targets of its links, outside code.
    fn links(&self) -> Vec<String> {
        let text: String = self.prose.join("\n").split('`').step_by(2).collect();
        text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap().into()).collect()
    }

    /// Whether a heading has this anchor, as GitHub spells it.
    fn has(&self, anchor: &str) -> bool {
        self.prose.iter().filter(|line| line.starts_with('#')).any(|heading| {
            let title = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            title.chars().filter(|&it| it.is_alphanumeric() || "-_".contains(it)).eq(anchor.chars())
        })
    }
}

fn is_page(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "md")
}

/// Runs our binary where it finds no other program.
fn tool(arguments: &[&str], folder: &Path) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tosa-u55"));
    command.args(arguments).current_dir(folder).env("PATH", "").env("COLUMNS", "100");
    command.env_remove("TOSA_U55_VELA").env_remove("RUST_LOG").output().unwrap()
}

/// A line without its numbers and their units, which change with every gain of the back end.
fn words(line: &str) -> Vec<&str> {
    let is_figure = |word: &str| {
        word.starts_with(|it: char| it.is_ascii_digit())
            || ["bytes", "KiB", "µs", "ms"].contains(&word)
    };
    line.split_whitespace().filter(|word| !is_figure(word)).collect()
}

impl Example {
    /// Runs it in `folder`, with a copy of each file of the repository that it names.
    fn run(&self, folder: &Path) -> Result<(), String> {
        let all = shlex::split(&self.line).ok_or("its quotes do not match")?;
        let all: Vec<&str> = all.iter().map(String::as_str).collect();
        let (["tosa-u55", arguments @ ..] | ["cargo", "run", "--release", "--", arguments @ ..]) =
            &all[..]
        else {
            return Err("it is neither ours nor listed in ELSEWHERE".into());
        };
        for path in arguments.iter().filter_map(|word| word.rsplit('=').next()) {
            let (from, to) = (Path::new(ROOT).join(path), folder.join(path));
            if path.contains('/') && from.is_file() && !to.exists() {
                fs::create_dir_all(to.parent().unwrap()).unwrap();
                fs::copy(from, to).unwrap();
            }
        }
        let output = tool(arguments, folder);
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        let status = self.line.split_once("# exits ").map_or(0, |it| it.1.parse().unwrap());
        if output.status.code() != Some(status) {
            return Err(format!("it ends with {}:\n{printed}", output.status));
        }
        let is_printed = |shown: &str| printed.lines().any(|line| words(line) == words(shown));
        match self.shown.iter().find(|shown| !is_printed(shown)) {
            Some(shown) => Err(format!("it does not print {shown:?}, but:\n{printed}")),
            None => Ok(()),
        }
    }
}

#[test]
fn the_commands_run() {
    let (mut ran, mut failures) = (0, Vec::new());
    for page in Page::all() {
        let folder = tempfile::tempdir().unwrap();
        for example in &page.commands {
            if ELSEWHERE.iter().any(|(piece, _)| example.line.contains(piece)) {
                continue;
            }
            ran += 1;
            if let Err(why) = example.run(folder.path()) {
                failures.push(format!("{}: {}: {why}", page.path.display(), example.line));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(ran >= 20, "only {ran} commands were found");
}

#[test]
fn the_links_lead_somewhere() {
    let (mut followed, mut broken) = (0, Vec::new());
    for page in Page::all() {
        for link in page.links().iter().filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let path =
                if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            let exists = Path::new(ROOT).join(&path).exists();
            followed += 1;
            if !exists || !anchor.is_empty() && !Page::read(&path).has(anchor) {
                broken.push(format!("{}: {link}", page.path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
    assert!(followed >= 100, "only {followed} links were found");
}

#[test]
fn the_readme_leads_to_every_page() {
    let links = Page::read("README.md".as_ref()).links();
    for Page { path, .. } in Page::all().iter().filter(|page| page.path.starts_with("docs")) {
        assert!(links.iter().any(|link| Path::new(link) == path), "{}", path.display());
    }
}

#[test]
fn the_page_of_flags_is_the_help() {
    let help = |arguments: &[&str]| {
        let text = String::from_utf8(tool(arguments, ROOT.as_ref()).stdout).unwrap();
        let lines = text.lines().map(str::trim_end).filter(|line| !line.is_empty());
        lines.map(|line| format!("{line}\n")).collect::<String>()
    };
    let overview = help(&["--help"]);
    let mut page = format!(
        "# Flags\n\n\
        <!-- Generated from `--help` by `SNAPSHOTS=overwrite cargo test --test manual`. -->\n\n\
        ```text\n{overview}```\n"
    );
    let listed = overview.lines().skip_while(|&line| line != "Commands:").skip(1);
    for command in listed.filter_map(|line| line.split_whitespace().next()) {
        if command == "help" {
            break;
        }
        page += &format!("\n## {command}\n\n```text\n{}```\n", help(&[command, "--help"]));
    }
    let stored = snapbox::Data::read_from(&Path::new(ROOT).join("docs/flags.md"), None);
    snapbox::assert_data_eq!(page, stored.raw());
}
