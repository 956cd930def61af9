//! Finds Vela and its version.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use super::messages::{last_line, printable};
use super::running::Ended;
use super::settings::Error;
use crate::target::VelaVersion;

/// Earlier versions get many more graphs wrong, or read only TOSA 0.80.
const OLDEST: VelaVersion = VelaVersion(5, 1, 0);
/// Names the Vela to run when the settings do not.
const VARIABLE: &str = "TOSA_U55_VELA";

fn advice() -> String {
    let tested = VelaVersion::TESTED;
    format!("install it with `pip install ethos-u-vela=={tested}`, or name it in {VARIABLE}")
}

/// Prefers the Vela beside this program to the one on PATH, because pip installs the two together
/// into an environment that need not be activated.
pub(super) fn find(chosen: Option<&Path>) -> Result<PathBuf, Error> {
    let variable = env::var_os(VARIABLE).filter(|value| !value.is_empty());
    if let Some(chosen) = chosen.or(variable.as_deref().map(Path::new)) {
        let path = chosen.display();
        let missing =
            |_| Error::Unusable(format!("Vela was not found: {path} is no executable file"));
        return which::which(chosen).map_err(missing);
    }
    let beside = env::current_exe().and_then(fs::canonicalize).ok();
    let beside = beside.and_then(|program| which::which(program.with_file_name("vela")).ok());
    beside.or_else(|| which::which("vela").ok()).ok_or_else(|| {
        Error::Unusable(format!("Vela was not found beside this program or on PATH; {}", advice()))
    })
}

pub(super) fn cannot_start(vela: &Path, cause: &io::Error) -> Error {
    Error::Unusable(format!("cannot start Vela at {}: {cause}; {}", vela.display(), advice()))
}

/// Reads the answer to `--version`.
pub(super) fn version(
    vela: &Path,
    probe: io::Result<Ended>,
) -> Result<(VelaVersion, String), String> {
    let probe = probe.map_err(|cause| cannot_start(vela, &cause).to_string())?;
    let printed = last_line(&probe.stdout).unwrap_or_default();
    let mut numbers = printed.split('.').map_while(|part| part.parse::<u32>().ok());
    let version = numbers.next().zip(numbers.next());
    let problem = match version
        .map(|(major, minor)| VelaVersion(major, minor, numbers.next().unwrap_or(0)))
    {
        Some(version) if version >= OLDEST => return Ok((version, printable(printed))),
        Some(_) => {
            format!("is Vela {}, and the oldest that is supported is {OLDEST}", printable(printed))
        }
        None if probe.status.is_none() => "does not answer --version in time".into(),
        None => {
            let answer = printable(last_line(&probe.stderr).unwrap_or(printed));
            format!("is no working Vela: it answers --version with \"{answer}\"")
        }
    };
    Err(format!("{} {problem}; {}", vela.display(), advice()))
}
