//! Saves what Vela read and wrote, for a user who wants to look.

use std::path::{Path, PathBuf};

use super::vela::Vela;
use super::{Compiled, Error, Options};
use crate::files::Outputs;

pub(super) fn parts(compiled: &Compiled, options: &Options) -> Result<(), Error> {
    let Some(folder) = &options.keep else { return Ok(()) };
    let parts = compiled.parts.iter().enumerate();
    save(
        parts.map(|(number, part)| (folder.join(format!("part_{number}")), &part.run.files[..])),
        options,
    )
}

/// The first run of a build that failed.
pub(super) fn failure(vela: &Vela<'_>, options: &Options) -> Result<(), Error> {
    let Some((folder, files)) = options.keep.as_deref().zip(vela.first_files()) else {
        return Ok(());
    };
    save([(Path::join(folder, "failed"), files)].into_iter(), options)
}

fn save<'f>(
    runs: impl Iterator<Item = (PathBuf, &'f [(PathBuf, Vec<u8>)])>,
    options: &Options,
) -> Result<(), Error> {
    let mut outputs = Outputs::new();
    outputs.create_folders();
    options.protected.iter().for_each(|input| _ = outputs.protect(input));
    for (folder, files) in runs {
        for (name, bytes) in files {
            outputs.add(folder.join(name), |out| out.write_all(bytes))?;
        }
    }
    Ok(outputs.commit()?)
}
