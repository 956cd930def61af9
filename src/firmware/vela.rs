//! Finds Vela, runs it, and turns each way it can fail into one message.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use super::{Error, Options, raw::Raw};
use crate::diag;

/// The version whose behaviour `check` and `rewrite` are measured against.
const TESTED: &str = "5.2.0";
/// Earlier versions read TOSA 0.80.
const OLDEST: (u32, u32) = (4, 4);
/// Names the Vela to run when the options do not.
const VARIABLE: &str = "TOSA_U55_VELA";

/// The result of a successful run.
pub(super) struct Run {
    pub raw: Raw,
    pub version: String,
    pub warnings: Vec<String>,
    pub log: String,
    /// The files, apart from the model, that decided the result.
    pub dependencies: Vec<PathBuf>,
}

pub(super) fn run(model: &[u8], options: &Options) -> Result<Run, Error> {
    refuse_our_flags(&options.vela_flags)?;
    let vela = find(options.vela.as_deref())?;
    let folder = tempfile::tempdir().map_err(Error::writing(env::temp_dir()))?;
    let input = folder.path().join("model.tosa");
    fs::write(&input, model).map_err(Error::writing(&input))?;

    let cannot_start = |cause| {
        Error::VelaUnusable(format!(
            "cannot start Vela at {}: {cause}; {}",
            vela.display(),
            how_to_install()
        ))
    };
    let command = || {
        let mut command = Command::new(&vela);
        command.stdin(Stdio::null());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    };
    // Starting Python is half of a small compilation, so the two overlap.
    let probe = command().arg("--version").spawn().map_err(cannot_start)?;
    let mut compile = command();
    compile.arg(&input).args(&options.vela_flags);
    compile.args(["--accelerator-config", &options.accelerator.to_string()]);
    compile.args(["--output-format", "raw", "--output-dir"]);
    compile.arg(folder.path());
    tracing::debug!(command = ?compile, "running Vela");
    let output = compile.output();
    let probe = probe.wait_with_output().map_err(cannot_start)?;
    let version = version(&vela, &probe)?;
    let output = output.map_err(cannot_start)?;

    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    let log = printable(&format!("{stdout}{stderr}").replace("\r\n", "\n"));
    let untested = (version != TESTED)
        .then(|| format!("Vela {version} is untested: the U55's rules here are those of {TESTED}"));
    let raw = if output.status.success() {
        Raw::read(folder.path()).map_err(|cause| format!("Vela's output is unusable: {cause}"))
    } else if let Some(cause) = refused_flag(&stderr) {
        return Err(Error::Usage(format!("Vela refused its flags: {cause}")));
    } else {
        Err(failure(output.status, &stdout, &stderr))
    };
    match raw {
        Ok(raw) => {
            let mut warnings = Vec::from_iter(untested);
            if !options.asks_vela_for_details() {
                warnings.extend(remarks(&stdout).map(|line| format!("Vela says: {line}")));
            }
            let mut dependencies = config_files(&options.vela_flags);
            dependencies.push(vela);
            Ok(Run { raw, version, warnings, log, dependencies })
        }
        Err(mut message) => {
            message.extend(untested.map(|untested| format!(" ({untested})")));
            Err(Error::VelaFailed { message, log })
        }
    }
}

fn how_to_install() -> String {
    format!("install it with `pip install ethos-u-vela=={TESTED}`, or set --vela or {VARIABLE}")
}

/// Prefers the Vela beside this program to the one on PATH, because pip installs the
/// two together into an environment that need not be activated.
fn find(chosen: Option<&Path>) -> Result<PathBuf, Error> {
    let variable = env::var_os(VARIABLE).filter(|value| !value.is_empty());
    if let Some(chosen) = chosen.or(variable.as_deref().map(Path::new)) {
        return which::which(chosen).map_err(|_| {
            Error::VelaUnusable(format!(
                "Vela was not found: {} is no executable file",
                chosen.display()
            ))
        });
    }
    let beside = env::current_exe().and_then(fs::canonicalize).ok();
    beside
        .and_then(|program| which::which(program.with_file_name("vela")).ok())
        .or_else(|| which::which("vela").ok())
        .ok_or_else(|| {
            Error::VelaUnusable(format!(
                "Vela was not found beside this program or on PATH; {}",
                how_to_install()
            ))
        })
}

fn version(vela: &Path, probe: &std::process::Output) -> Result<String, Error> {
    let printed = String::from_utf8_lossy(&probe.stdout);
    let version = last_line(&printed).unwrap_or_default();
    let mut numbers = version.split('.').map(|part| part.parse::<u32>().ok());
    let problem = match numbers.next().flatten().zip(numbers.next().flatten()) {
        Some(found) if found >= OLDEST => return Ok(printable(version)),
        Some(_) => format!("is Vela {}, which cannot read TOSA 1.0", printable(version)),
        None => {
            let stderr = String::from_utf8_lossy(&probe.stderr);
            let answer = printable(last_line(&stderr).unwrap_or(version));
            format!("is no working Vela: it answers --version with \"{answer}\"")
        }
    };
    Err(Error::VelaUnusable(format!("{} {problem}; {}", vela.display(), how_to_install())))
}

/// Vela lets the last flag win, which would be ours, and the user's would be lost in silence.
fn refuse_our_flags(flags: &[OsString]) -> Result<(), Error> {
    for flag in flags {
        let flag = flag.to_string_lossy();
        let name = flag.split('=').next().unwrap_or_default();
        // Vela accepts any unambiguous prefix, and so `--accelerator`.
        let is = |ours: &str| name.len() > "--a".len() && ours.starts_with(name);
        let instead = if is("--accelerator-config") {
            "give --accelerator before the `--`"
        } else if is("--output-dir") {
            "give --output-dir before the `--`"
        } else if is("--output-format") {
            "the sources are made from its raw format"
        } else {
            continue;
        };
        return Err(Error::Usage(format!("{name} cannot be passed on to Vela: {instead}")));
    }
    Ok(())
}

/// The `--config` files that are the user's. `Arm/vela.ini` is a part of Vela.
fn config_files(flags: &[OsString]) -> Vec<PathBuf> {
    let apart = flags.windows(2).filter(|pair| pair[0] == "--config");
    let joined = flags.iter().filter_map(|flag| flag.to_str()?.strip_prefix("--config="));
    apart
        .map(|pair| PathBuf::from(&pair[1]))
        .chain(joined.map(PathBuf::from))
        .filter(|path| path.is_file())
        // CMake would look for a relative path in the build tree.
        .filter_map(|path| std::path::absolute(path).ok())
        .collect()
}

/// What Vela printed ahead of its summary, apart from which defaults it took.
fn remarks(stdout: &str) -> impl Iterator<Item = String> {
    stdout
        .lines()
        .take_while(|line| !line.starts_with("Network summary"))
        .filter(|line| !line.trim().is_empty() && !line.contains("Using a default of"))
        .map(printable)
}

fn refused_flag(stderr: &str) -> Option<String> {
    const KINDS: [&str; 4] = [
        "vela: error: ",
        "ethosu.vela.errors.CliOptionError: ",
        "ethosu.vela.errors.ConfigOptionError: ",
        "ethosu.vela.errors.InputFileError: ",
    ];
    let line = last_line(stderr)?;
    let cause = KINDS.iter().find_map(|kind| line.strip_prefix(kind))?;
    let quoted = cause.strip_prefix(['\'', '"']).and_then(|cause| cause.strip_suffix(['\'', '"']));
    Some(printable(quoted.unwrap_or(cause).trim_start_matches("Error: ")))
}

fn failure(status: ExitStatus, stdout: &str, stderr: &str) -> String {
    if status.code().is_none() {
        let last_words = last_line(stderr).map(|line| format!(": {}", printable(line)));
        return format!("Vela crashed, {status}{}", last_words.unwrap_or_default());
    }
    let cause = match stderr.rsplit_once("Traceback (most recent call last):") {
        // The frames are indented. The exception follows them, and may take several lines.
        Some((_, traceback)) => {
            let lines =
                traceback.lines().skip_while(|line| line.is_empty() || line.starts_with(' '));
            let words: Vec<_> = lines.flat_map(str::split_whitespace).collect();
            printable(words.join(" ").trim_start_matches("RuntimeError: "))
        }
        None => last_line(stderr)
            .map(printable)
            .or_else(|| remarks(stdout).last())
            .unwrap_or_else(|| status.to_string()),
    };
    format!("Vela failed: {cause}")
}

fn last_line(text: &str) -> Option<&str> {
    text.lines().map(str::trim).rfind(|line| !line.is_empty())
}

/// Vela quotes tensor names as they are, terminal controls included.
fn printable(text: &str) -> String {
    text.split('\n').map(|line| diag::printable(line, usize::MAX)).collect::<Vec<_>>().join("\n")
}
