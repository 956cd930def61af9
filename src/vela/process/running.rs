//! A Vela process that cannot outstay its limits, or this program.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::settings::VelaLimits;

/// More of a log than this is dropped.
const MAX_LOG_BYTES: u64 = 256 << 20;
const POLL: Duration = Duration::from_millis(2);

/// The processes that are running, or `None` once [`stop_vela`] was called.
static RUNNING: Mutex<Option<Vec<u32>>> = Mutex::new(Some(Vec::new()));

pub(super) struct Running {
    child: Child,
    deadline: Option<Instant>,
    /// Files, unlike pipes, need nobody to drain them.
    logs: [File; 2],
}

pub(super) struct Ended {
    /// `None` if the time ran out.
    pub status: Option<ExitStatus>,
    pub stdout: String,
    pub stderr: String,
}

/// Ends every Vela that this program has started, and lets no other start. It is for a program
/// that is about to exit on a signal.
pub fn stop_vela() {
    running().take().into_iter().flatten().for_each(system::kill_group);
}

fn running() -> MutexGuard<'static, Option<Vec<u32>>> {
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Running {
    pub(super) fn start(
        program: &Path,
        words: &[OsString],
        limits: VelaLimits,
    ) -> io::Result<Self> {
        let logs = [tempfile::tempfile()?, tempfile::tempfile()?];
        let mut command = Command::new(program);
        command.args(words).stdin(Stdio::null());
        command.stdout(logs[0].try_clone()?).stderr(logs[1].try_clone()?);
        // NumPy would reserve memory for a thread on every core, and Vela uses none of them.
        command.env("OPENBLAS_NUM_THREADS", "1");
        let mut running = running();
        let running = running.as_mut().ok_or(io::ErrorKind::Interrupted)?;
        let child = system::spawn(command, limits)?;
        running.push(child.id());
        Ok(Self { child, deadline: Instant::now().checked_add(limits.time), logs })
    }

    pub(super) fn finish(mut self) -> io::Result<Ended> {
        let mut status = self.child.try_wait()?;
        while status.is_none() && self.deadline.is_none_or(|deadline| Instant::now() < deadline) {
            std::thread::sleep(POLL);
            status = self.child.try_wait()?;
        }
        let read = |mut log: &File| {
            let mut bytes = Vec::new();
            log.rewind()?;
            log.take(MAX_LOG_BYTES).read_to_end(&mut bytes)?;
            io::Result::Ok(String::from_utf8_lossy(&bytes).into_owned())
        };
        Ok(Ended { status, stdout: read(&self.logs[0])?, stderr: read(&self.logs[1])? })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if !matches!(self.child.try_wait(), Ok(Some(_))) {
            system::kill_group(self.child.id());
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
        running().iter_mut().for_each(|all| all.retain(|&id| id != self.child.id()));
    }
}

#[cfg(unix)]
mod system {
    use std::os::unix::process::CommandExt;

    use rustix::process::{self, Pid, Signal};

    use super::*;

    /// In a group of its own, so that a wrapper script's children end with it.
    pub(super) fn spawn(mut command: Command, limits: VelaLimits) -> io::Result<Child> {
        let child = command.process_group(0).spawn()?;
        #[cfg(target_os = "linux")]
        {
            use process::{Resource, Rlimit};
            // The limit on processor time also ends a Vela whose parent was killed outright.
            let seconds = limits.time.as_secs().saturating_add(2);
            for (resource, most) in [(Resource::Data, limits.memory), (Resource::Cpu, seconds)] {
                let limit = Rlimit { current: Some(most), maximum: Some(most) };
                // This fails only if the process has ended, or has a lower limit already.
                let _ = process::prlimit(Some(Pid::from_child(&child)), resource, limit);
            }
        }
        #[cfg(not(target_os = "linux"))]
        let _ = limits;
        Ok(child)
    }

    pub(super) fn kill_group(id: u32) {
        if let Some(group) = i32::try_from(id).ok().and_then(Pid::from_raw) {
            let _ = process::kill_process_group(group, Signal::KILL);
        }
    }
}

/// The console sends its interrupt to Vela too.
#[cfg(not(unix))]
mod system {
    use super::*;

    pub(super) fn spawn(mut command: Command, _: VelaLimits) -> io::Result<Child> {
        command.spawn()
    }

    pub(super) fn kill_group(_: u32) {}
}
