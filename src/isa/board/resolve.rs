//! Makes a board of Vela's flags, as `architecture_features.py` in Vela does.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::config::{Config, Section};
use super::error::BoardError;
use super::named::NamedBoard;
use super::{Board, Memory, MemoryKind};
use crate::isa::accelerator::{Accelerator, Family};
use crate::isa::chip::Chip;

/// Vela finds this in its own package. All that it has for a U55 or U65 is built in.
const ARMS_FILE: &str = "Arm/vela.ini";
const MAX_FILE_BYTES: u64 = 1 << 20;
/// In the order of [`MemoryKind::ALL`].
const MEMORY_NAMES: [&str; 4] = ["Sram", "Dram", "OnChipFlash", "OffChipFlash"];

/// What a user says about their hardware. All but `board` are Vela's flags, and override it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct BoardOptions {
    /// The name of one of [`NamedBoard::ALL`].
    pub board: Option<String>,
    /// `--accelerator-config`.
    pub accelerator: Option<Accelerator>,
    /// `--config`. Their sections replace built-in ones of the same name.
    pub config_files: Vec<PathBuf>,
    /// `--system-config`. It is not needed if the files have only one.
    pub system: Option<String>,
    /// `--memory-mode`. It is not needed if the files have only one.
    pub mode: Option<String>,
    /// `--arena-cache-size`.
    pub arena_cache_size: Option<u64>,
}

/// A kind of section.
struct Kind {
    name: &'static str,
    prefix: &'static str,
    flag: &'static str,
}

const SYSTEM: Kind =
    Kind { name: "system configuration", prefix: "System_Config.", flag: "--system-config" };
const MODE: Kind = Kind { name: "memory mode", prefix: "Memory_Mode.", flag: "--memory-mode" };

impl Board {
    /// The system and the memory mode that Vela assumes for `accelerator`.
    pub fn standard(accelerator: Accelerator) -> Self {
        // The optimizer asks for every spelling that it prices.
        static BOARDS: [OnceLock<Board>; Accelerator::ALL.len()] = [const { OnceLock::new() }; _];
        let options = BoardOptions { accelerator: Some(accelerator), ..BoardOptions::default() };
        let resolve = || Self::resolve(&options).expect("the built-in settings are valid");
        let place = Accelerator::ALL.iter().position(|&known| known == accelerator);
        BOARDS[place.expect("there are no others")].get_or_init(resolve).clone()
    }

    /// The board that `options` describe. What they leave open is as in [`standard`](Self::standard).
    pub fn resolve(options: &BoardOptions) -> Result<Self, BoardError> {
        let (mut files, mut built_in) = (Config::default(), Config::default());
        built_in.read("the built-in settings", include_str!("built_in.ini"))?;
        for path in &options.config_files {
            if path != Path::new(ARMS_FILE) || path.exists() {
                let text =
                    read(path).map_err(|error| BoardError::Read { path: path.clone(), error })?;
                files.read(&path.to_string_lossy(), &text)?;
            }
        }
        let named = options.board.as_deref().map(find_board).transpose()?;
        let accelerator =
            options.accelerator.or(named.map(|it| it.accelerator)).unwrap_or_default();
        let usual = match (named, accelerator.family()) {
            (Some(named), _) => [named.system, named.mode],
            (None, Family::U55) => ["Ethos_U55_High_End_Embedded", "Shared_Sram"],
            (None, Family::U65) => ["Ethos_U65_Client_Server", "Dedicated_Sram_384KB"],
        };
        let system = SYSTEM.choose(options.system.as_deref(), usual[0], &files, &built_in)?;
        let mode = MODE.choose(options.mode.as_deref(), usual[1], &files, &built_in)?;
        let mut board = assemble(accelerator, &system, &mode)?;
        if let Some(named) = named {
            board.name = Some(named.name);
            board.clock =
                board.clock.filter(|_| named.has_own_clock || board.system != named.system);
            board.arena_cache_size = board.arena_cache_size.or(named.arena_cache_size);
        }
        board.arena_cache_size = options.arena_cache_size.or(board.arena_cache_size);
        Ok(board)
    }
}

fn read(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("it is longer than 1 MiB, so it is no configuration file"));
    }
    // A comment may be in any encoding.
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn find_board(name: &str) -> Result<&'static NamedBoard, BoardError> {
    NamedBoard::find(name).ok_or_else(|| {
        let known = NamedBoard::ALL.iter().map(|board| board.name.into()).collect();
        BoardError::Unknown { kind: "board", name: name.into(), known }
    })
}

impl Kind {
    /// The section that was `given`, or else the only one in the files, or else the `usual` one.
    fn choose(
        &self,
        given: Option<&str>,
        usual: &str,
        files: &Config,
        built_in: &Config,
    ) -> Result<Section, BoardError> {
        let (kind, mut known) = (self.name, files.names(self.prefix));
        let name = match (given, &known[..]) {
            (Some(name), _) => name.to_owned(),
            (None, [only]) => only.clone(),
            (None, all)
                if all.is_empty() || all.iter().any(|it| it.eq_ignore_ascii_case(usual)) =>
            {
                usual.into()
            }
            (None, _) => return Err(BoardError::Undecided { kind, flag: self.flag, known }),
        };
        if name.to_lowercase().starts_with("ethos_u85") {
            return Err(BoardError::U85);
        }
        let Some(mut section) = files.section(&format!("{}{name}", self.prefix), built_in)? else {
            known.extend(built_in.names(self.prefix));
            known.sort();
            known.dedup();
            return Err(BoardError::Unknown { kind, name, known });
        };
        section.name = section.name.split_once('.').map_or(name, |parts| parts.1.into());
        Ok(section)
    }
}

fn assemble(
    accelerator: Accelerator,
    system: &Section,
    mode: &Section,
) -> Result<Board, BoardError> {
    let port =
        |area: &str| mode.value(area, "Axi0 or Axi1", |text| position(&["Axi0", "Axi1"], text));
    let ports = [port("const_mem_area")?, port("arena_mem_area")?, port("cache_mem_area")?];
    let ports = ports.map(Option::unwrap_or_default);
    let behind =
        [memory(accelerator, system, "axi0_port")?, memory(accelerator, system, "axi1_port")?];
    let board = Board {
        name: None,
        accelerator,
        clock: system.value("core_clock", "a number of hertz", |text| positive(text, 1.0))?,
        memories: ports.map(|port| behind[port]),
        system: system.name.clone(),
        mode: mode.name.clone(),
        arena_cache_size: mode
            .value("arena_cache_size", "a number of bytes", |text| text.parse().ok())?,
    };
    let why = match board.memories.map(|memory| memory.kind) {
        [_, flash @ (MemoryKind::OnChipFlash | MemoryKind::OffChipFlash), _] => {
            format!("it puts the arena in {flash}, which cannot be written")
        }
        [_, _, cache] if cache != MemoryKind::Sram => {
            format!("it puts the cache in {cache}, not in SRAM")
        }
        _ if accelerator.family() == Family::U55 && ports[1..].contains(&1) => {
            "the Ethos-U55 cannot write over AXI1, so choose a mode such as Shared_Sram".into()
        }
        _ => return Ok(board),
    };
    Err(BoardError::Mismatch { system: board.system, mode: board.mode, why })
}

/// What is not set is as in Vela: an SRAM at the NPU's clock, with no bursts and no latency.
fn memory(accelerator: Accelerator, system: &Section, port: &str) -> Result<Memory, BoardError> {
    let expected = "Sram, Dram, OnChipFlash or OffChipFlash";
    let index = system.value(port, expected, |text| position(&MEMORY_NAMES, text))?.unwrap_or(0);
    let key = |what: &str| format!("{}_{what}", MEMORY_NAMES[index]);
    let count =
        |what: &str| system.value(&key(what), "a whole number", |text| text.parse::<u32>().ok());
    let scale =
        system.value(&key("clock_scale"), "a positive number", |text| positive(text, 1e-9))?;
    Ok(Memory {
        kind: MemoryKind::ALL[index],
        bytes_per_cycle: Chip::of(accelerator).bus_bytes as f64 * scale.unwrap_or(1.0),
        burst_bytes: count("burst_length")?.unwrap_or(1),
        read_latency: count("read_latency")?.unwrap_or(0),
        write_latency: count("write_latency")?.unwrap_or(0),
    })
}

fn position(names: &[&str], text: &str) -> Option<usize> {
    names.iter().position(|name| name.eq_ignore_ascii_case(text))
}

/// The range keeps every time that is worked out from the number finite.
fn positive(text: &str, least: f64) -> Option<f64> {
    text.parse().ok().filter(|number| (least..1e15).contains(number))
}
