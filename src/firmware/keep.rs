//! Saves the steps of a build, for a user who wants to look.

use std::ops::Range;
use std::path::PathBuf;

use super::link::Linked;
use super::{Error, Options};
use crate::files::Outputs;

type Files = Vec<(PathBuf, Vec<u8>)>;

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
    save(folders, options)
}

/// Writes each set of files to its folder within the one that the options name, if they name any.
pub(super) fn save(
    folders: impl IntoIterator<Item = (PathBuf, Files)>,
    options: &Options,
) -> Result<(), Error> {
    let Some(root) = &options.keep else { return Ok(()) };
    let mut outputs = Outputs::new();
    outputs.create_folders();
    options.protected.iter().for_each(|input| _ = outputs.protect(input));
    for (folder, files) in folders {
        for (name, bytes) in files {
            outputs.add(root.join(&folder).join(name), |out| out.write_all(&bytes))?;
        }
    }
    Ok(outputs.commit()?)
}
