//! Reads what `vela --output-format raw` leaves behind: an .npz and a summary .csv.
//!
//! Some members of the .npz are pickled. None that we need is, and we open no other.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::Path;

use npyz::NpyFile;
use zip::ZipArchive;

use super::{FAST_SCRATCH_REGION, SCRATCH_REGION, WEIGHTS_REGION};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The rank to which Vela pads the shape of every port.
const RANK: usize = 6;

pub(super) struct Raw {
    pub command_stream: Vec<u8>,
    pub weights: Vec<u8>,
    pub scratch_size: u64,
    pub fast_scratch_size: u64,
    pub inputs: Vec<Slot>,
    pub outputs: Vec<Slot>,
    pub variables: Vec<Slot>,
    pub summary: Summary,
}

/// Where a port lies in the scratch region. Vela gives it neither a name nor a type.
#[derive(Debug)]
pub(super) struct Slot {
    pub offset: u64,
    pub size: u64,
    pub element_size: u64,
}

pub(super) struct Summary {
    pub cycles: u64,
    pub sram: u64,
    pub system_config: String,
    pub memory_mode: String,
}

impl Raw {
    pub fn read(folder: &Path) -> Result<Self> {
        let file = File::open(folder.join("model_vela.npz")).map_err(|_| "it wrote no .npz")?;
        let mut npz = Npz(ZipArchive::new(BufReader::new(file))?);

        let command_stream = npz.bytes("cmd_data")?;
        if !command_stream.starts_with(b"COP1") {
            return Err("the core driver reads only the COP1 format, \
                        so leave out --cop-format and --separate-io-regions"
                .into());
        }
        let scratch_size = npz.number("scratch_size")?;
        let fast_scratch_size = npz.number("scratch_fast_size")?;
        npz.expect_region("weight_region", WEIGHTS_REGION)?;
        npz.expect_region("scratch_region", SCRATCH_REGION)?;
        if fast_scratch_size > 0 {
            npz.expect_region("scratch_fast_region", FAST_SCRATCH_REGION)?;
        }
        Ok(Self {
            command_stream,
            weights: npz.bytes("weight_data")?,
            scratch_size,
            fast_scratch_size,
            inputs: npz.slots("input", scratch_size)?,
            outputs: npz.slots("output", scratch_size)?,
            variables: npz.slots("variable", scratch_size)?,
            summary: Summary::read(folder)?,
        })
    }
}

struct Npz(ZipArchive<BufReader<File>>);

impl Npz {
    fn member(&mut self, name: &str) -> Result<NpyFile<impl Read>> {
        let member = self.0.by_name(&format!("{name}.npy"));
        Ok(NpyFile::new(member.map_err(|_| format!("the .npz lacks {name}"))?)?)
    }

    /// Vela stores these as one byte string, whose trailing zeros a typed read would drop.
    fn bytes(&mut self, name: &str) -> Result<Vec<u8>> {
        let member = self.member(name)?;
        if member.uses_pickled_array() {
            return Err(format!("{name} is a pickled object").into());
        }
        let mut bytes = Vec::new();
        member.into_inner().read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn numbers(&mut self, name: &str) -> Result<Vec<u64>> {
        let member = self.member(name)?;
        if member.len() == 0 {
            return Ok(Vec::new()); // NumPy saves an empty list as floats
        }
        let numbers = member.into_vec::<i64>().map_err(|cause| format!("{name}: {cause}"))?;
        let unsigned = numbers.into_iter().map(|number| u64::try_from(number).ok());
        Ok(unsigned.collect::<Option<_>>().ok_or(format!("{name} is negative"))?)
    }

    fn number(&mut self, name: &str) -> Result<u64> {
        match self.numbers(name)?[..] {
            [number] => Ok(number),
            _ => Err(format!("{name} is not one number").into()),
        }
    }

    fn expect_region(&mut self, name: &str, expected: u8) -> Result<()> {
        let regions = self.numbers(name)?;
        match regions.iter().find(|&&region| region != u64::from(expected)) {
            Some(region) => Err(format!("{name} is {region}, not {expected}").into()),
            None => Ok(()),
        }
    }

    fn slots(&mut self, kind: &str, scratch_size: u64) -> Result<Vec<Slot>> {
        self.expect_region(&format!("{kind}_region"), SCRATCH_REGION)?;
        let shapes = self.numbers(&format!("{kind}_shape"))?;
        let element_sizes = self.numbers(&format!("{kind}_elem_size"))?;
        let offsets = self.numbers(&format!("{kind}_offset"))?;
        if shapes.len() != RANK * offsets.len() || element_sizes.len() != offsets.len() {
            return Err(format!("its lists of {kind}s differ in length").into());
        }
        let slots = shapes.chunks(RANK).zip(element_sizes).zip(offsets);
        slots
            .map(|((shape, element_size), offset)| {
                let size = shape.iter().fold(element_size, |size, &n| size.saturating_mul(n));
                if offset.saturating_add(size) > scratch_size {
                    return Err(format!("it put an {kind} outside the scratch region").into());
                }
                Ok(Slot { offset, size, element_size })
            })
            .collect()
    }
}

impl Summary {
    fn read(folder: &Path) -> Result<Self> {
        // The rest of the file's name is the system configuration.
        let file = fs::read_dir(folder)?
            .flatten()
            .find(|file| file.file_name().to_string_lossy().starts_with("model_summary_"))
            .ok_or("it wrote no summary")?;
        let mut table = csv::Reader::from_path(file.path())?;
        let row: HashMap<String, String> =
            table.deserialize().next().ok_or("its summary is empty")??;
        let text = |name: &str| row.get(name).ok_or(format!("its summary lacks {name}"));
        let number = |name| Result::Ok(text(name)?.parse::<f64>()?);
        Ok(Self {
            cycles: number("cycles_total")? as u64,
            sram: (number("sram_memory_used")? * 1024.0).round() as u64,
            system_config: text("system_config")?.clone(),
            memory_mode: text("memory_mode")?.clone(),
        })
    }
}
