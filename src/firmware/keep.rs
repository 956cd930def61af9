//! Saves the steps of a build, for a user who wants to look.

use std::path::PathBuf;

use super::link::Linked;
use super::{Error, Options};
use crate::files::Outputs;

type Files = Vec<(PathBuf, Vec<u8>)>;

pub(super) fn parts(linked: &Linked<'_>, options: &Options) -> Result<(), Error> {
    let folders = linked.calls.iter().enumerate().map(|(number, call)| {
        let mut files = call.part.files.clone();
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
