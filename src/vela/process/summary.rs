//! Reads the table of figures that Vela writes beside its stream.

use std::collections::HashMap;
use std::error::Error;
use std::fs;
use std::path::Path;

use super::messages::WEIGHTS_IN_SRAM;

#[derive(Clone, Debug, Default)]
pub(crate) struct Summary {
    pub cycles: u64,
    pub system_config: String,
    pub memory_mode: String,
    /// Otherwise it is in SRAM.
    pub scratch_is_in_dram: bool,
    /// Whether the estimate takes the weights to be copied to SRAM.
    pub weights_are_in_sram: bool,
}

impl Summary {
    pub(super) fn read(folder: &Path, stdout: &str) -> Result<Self, Box<dyn Error>> {
        // The rest of the file's name is the system configuration.
        let file = fs::read_dir(folder)?
            .flatten()
            .find(|file| file.file_name().to_string_lossy().starts_with("model_summary_"))
            .ok_or("it wrote no summary")?;
        let mut table = csv::Reader::from_path(file.path())?;
        let row: HashMap<String, String> =
            table.deserialize().next().ok_or("its summary is empty")??;
        let text = |name: &str| row.get(name).ok_or(format!("its summary lacks {name}"));
        Ok(Self {
            cycles: text("cycles_total")?.parse::<f64>()? as u64,
            system_config: text("system_config")?.clone(),
            memory_mode: text("memory_mode")?.clone(),
            scratch_is_in_dram: text("feature_map_storage_area")? != "SRAM",
            weights_are_in_sram: stdout.contains(WEIGHTS_IN_SRAM)
                || text("weights_storage_area")? == "SRAM",
        })
    }
}
