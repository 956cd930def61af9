//! The user's descriptions of ports, and the file that holds them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::Deserialize;

use crate::firmware::Error;

const VERSION: u32 = 1;
const MAX_FILE_BYTES: u64 = 1 << 20;

/// What to call the ports, what their integers stand for, and which of them carry state.
///
/// A port is given by its name, by a name that it gets here, or as `input_0` or `output_0`.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Descriptions {
    /// A later one overrides an earlier.
    pub ports: Vec<PortDescription>,
    /// Each becomes a variable, and its two ports go.
    pub state: Vec<StatePair>,
}

/// What is known of one port.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct PortDescription {
    /// Which port.
    #[serde(skip)]
    pub port: String,
    /// Its new name, which the accessors get too.
    pub name: Option<String>,
    /// The real distance between two neighbouring integers.
    pub scale: Option<f32>,
    /// It has to be the graph's, which is the default.
    pub zero_point: Option<i32>,
}

impl PortDescription {
    /// Says nothing yet of `port`.
    pub fn of(port: impl Into<String>) -> Self {
        Self { port: port.into(), ..Self::default() }
    }
}

/// An output of one run that is an input of the next. Each may also be given by its number.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StatePair {
    /// The new state.
    pub output: String,
    /// The old state.
    pub input: String,
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(rename = "version")]
    _version: u32,
    #[serde(default)]
    ports: BTreeMap<String, PortDescription>,
    #[serde(default)]
    state: BTreeMap<String, String>,
}

impl Descriptions {
    /// Reads a TOML file:
    ///
    /// ```toml
    /// version = 1
    ///
    /// [ports]
    /// input_0 = { name = "audio", scale = 0.58, zero_point = 83 }
    ///
    /// [state]
    /// hidden_out = "hidden_in"
    /// ```
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let (path, mut bytes) = (path.as_ref(), Vec::new());
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|source| crate::Error::Read { path: path.into(), source })?;
        Self::parse(&bytes).map_err(|cause| Error::Usage(format!("{path:?}: {cause}")))
    }

    pub(super) fn parse(bytes: &[u8]) -> Result<Self, String> {
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err("a description of ports has at most 1 MiB".into());
        }
        let text = str::from_utf8(bytes).map_err(|_| "a description of ports is TOML, in UTF-8")?;
        let located = |error: toml::de::Error| {
            let before = &bytes[..error.span().map_or(0, |span| span.start.min(bytes.len()))];
            let line = before.split(|&byte| byte == b'\n').count();
            format!("line {line}: {}", error.message().replace(char::is_control, " "))
        };
        let Versioned { version } = toml::from_str(text).map_err(located)?;
        if version != VERSION {
            return Err(format!("this tosa-u55 reads version {VERSION}, not {version}"));
        }
        let Document { ports, state, .. } = toml::from_str(text).map_err(located)?;
        Ok(Self {
            ports: ports.into_iter().map(|(port, rest)| PortDescription { port, ..rest }).collect(),
            state: state.into_iter().map(|(output, input)| StatePair { output, input }).collect(),
        })
    }
}
