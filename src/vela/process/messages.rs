//! Makes sense of what Vela prints.

use super::running::Ended;
use super::settings::VelaLimits;
use crate::diag;

/// Vela prints this when the memory mode puts the weights in SRAM, and then counts them as flash.
const WEIGHTS_IN_SRAM: &str = "Changing const_mem_area from Sram to OnChipFlash";

pub(super) fn log(ended: &Ended) -> String {
    printable(&format!("{}{}", ended.stdout, ended.stderr).replace("\r\n", "\n"))
}

/// What Vela printed ahead of its summary, apart from what says nothing new.
pub(super) fn remarks(stdout: &str) -> impl Iterator<Item = String> {
    const ROUTINE: [&str; 5] = [
        "--disable-ifm-reuse is deprecated",
        "Using a default of",
        WEIGHTS_IN_SRAM,
        "Consider accessing the configuration",
        "--arena-cache-size",
    ];
    let lines = stdout.lines().take_while(|line| !line.starts_with("Network summary"));
    let is_news =
        |line: &&str| !line.trim().is_empty() && !ROUTINE.iter().any(|text| line.contains(text));
    lines.filter(is_news).map(printable)
}

/// The cause, if Vela says that a flag or its configuration file is at fault.
pub(super) fn refused_flag(ended: &Ended) -> Option<String> {
    const KINDS: [&str; 4] = [
        "vela: error: ",
        "ethosu.vela.errors.CliOptionError: ",
        "ethosu.vela.errors.ConfigOptionError: ",
        "ethosu.vela.errors.InputFileError: ",
    ];
    let line = last_line(&ended.stderr)?;
    let cause = KINDS.iter().find_map(|kind| line.strip_prefix(kind))?;
    let quoted = cause.strip_prefix(['\'', '"']).and_then(|cause| cause.strip_suffix(['\'', '"']));
    Some(printable(quoted.unwrap_or(cause).trim_start_matches("Error: ")))
}

fn timeout(limits: VelaLimits) -> String {
    let seconds = diag::counted(limits.time.as_secs() as usize, "second");
    format!("Vela was stopped after its limit of {seconds}")
}

pub(super) fn is_out_of_memory(ended: &Ended) -> bool {
    let signs = ["MemoryError", "bad_alloc", "Cannot allocate memory"];
    signs.iter().any(|sign| ended.stderr.contains(sign))
}

pub(super) fn failure(ended: &Ended, limits: VelaLimits) -> String {
    let Ended { stdout, stderr, status } = ended;
    let Some(status) = status else { return timeout(limits) };
    if is_out_of_memory(ended) {
        return format!("Vela ran out of its limit of {} MiB of memory", limits.memory >> 20);
    }
    if status.code().is_none() {
        let last_words = last_line(stderr).map(|line| format!(": {}", printable(line)));
        return format!("Vela crashed, {status}{}", last_words.unwrap_or_default());
    }
    let cause = exception(stderr).or_else(|| last_line(stderr).map(printable));
    format!(
        "Vela failed: {}",
        cause.or_else(|| remarks(stdout).last()).unwrap_or_else(|| status.to_string())
    )
}

/// The frames of a traceback are indented. The exception follows them, and may take several lines.
fn exception(stderr: &str) -> Option<String> {
    let (_, traceback) = stderr.rsplit_once("Traceback (most recent call last):")?;
    let lines = traceback.lines().skip_while(|line| line.is_empty() || line.starts_with(' '));
    let words: Vec<_> = lines.flat_map(str::split_whitespace).collect();
    Some(printable(words.join(" ").trim_start_matches("RuntimeError: ")))
}

pub(super) fn last_line(text: &str) -> Option<&str> {
    text.lines().map(str::trim).rfind(|line| !line.is_empty())
}

/// Vela quotes tensor names as they are, terminal controls included.
pub(super) fn printable(text: &str) -> String {
    text.split('\n').map(|line| diag::printable(line, usize::MAX)).collect::<Vec<_>>().join("\n")
}
