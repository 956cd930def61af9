//! Saves the steps of a build, for a user who wants to look.

use std::ops::Range;

use super::link::Linked;
use super::{Error, Options};

pub(super) fn parts(linked: &Linked<'_>, options: &Options) -> Result<(), Error> {
    let folders = linked.calls.iter().enumerate().map(|(number, call)| {
        let (mut files, step) = (call.part.files.clone(), &call.step);
        let bytes =
            |all: &[u8], range: &Range<u64>| all[range.start as usize..range.end as usize].to_vec();
        let places = serde_json::json!({
            "version": 1,
            "scratch_offset": step.scratch.start,
            "scratch_size": step.scratch.end - step.scratch.start,
            "scratch_fast_size": step.fast_scratch_size,
        });
        files.push(("commands.bin".into(), bytes(&linked.program.commands, &step.commands)));
        files.push(("weights.bin".into(), bytes(&linked.program.weights, &step.weights)));
        files.push(("call.json".into(), places.to_string().into()));
        if let Some(schedule) = call.schedule {
            files.push(("layers.txt".into(), schedule.layers().to_string().into()));
            files.push(("schedule.txt".into(), schedule.to_string().into()));
        }
        (format!("part_{number}").into(), files)
    });
    Ok(options.keep_files(folders)?)
}
