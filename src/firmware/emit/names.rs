//! The names that the user chose, and those that ports get.

use itertools::Itertools;

use crate::firmware::Error;
use crate::program::Port;

/// The output folder is on the include path, so `NAME.h` would hide any of these: C's own headers,
/// those that glibc, newlib and picolibc include behind them, the usual POSIX ones and the driver's.
const HEADERS: &str = "\
    assert complex ctype errno fenv float inttypes iso646 limits locale math setjmp signal \
    stdalign stdarg stdatomic stdbit stdbool stdckdint stddef stdint stdio stdlib stdnoreturn \
    string tgmath threads time uchar wchar wctype \
    alloca endian features malloc memory newlib picolibc reent strings \
    fcntl pthread sched semaphore unistd \
    ethosu ethosu_device ethosu_driver ethosu_types pmu_ethosu tosa_u55";

/// The user's names, known to be safe in source code.
#[derive(Clone)]
pub(super) struct Names {
    pub prefix: String,
    pub upper: String,
    pub command_section: String,
    pub weights_section: String,
    /// Tells the files of one build from those of another.
    pub build_id: u32,
}

fn is_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic()) && name.chars().all(is_word)
}

impl Names {
    /// `sections` are the user's choices for the commands and for the weights.
    pub fn new(
        prefix: &str,
        sections: [&Option<String>; 2],
        weights_are_in_sram: bool,
    ) -> Result<Self, Error> {
        if !is_identifier(prefix) {
            return Err(Error::Usage(format!(
                "the name {prefix:?} must be a letter followed by letters, digits and `_`"
            )));
        }
        if let Some(taken) = HEADERS.split(' ').find(|taken| taken.eq_ignore_ascii_case(prefix)) {
            return Err(Error::Usage(format!(
                "the name {prefix:?} clashes with a header, {taken}.h, which it would hide"
            )));
        }
        let section = |chosen: &Option<String>, default: String| match chosen {
            None => Ok(default),
            Some(name)
                if !name.is_empty() && name.chars().all(|c| is_word(c) || ".$-".contains(c)) =>
            {
                Ok(name.to_owned())
            }
            Some(name) => Err(Error::Usage(format!(
                "the section {name:?} must consist of letters, digits and `_.$-`"
            ))),
        };
        let memory = if weights_are_in_sram { "sram" } else { "rodata" };
        Ok(Self {
            prefix: prefix.to_owned(),
            upper: prefix.to_ascii_uppercase(),
            command_section: section(sections[0], format!(".rodata.{prefix}_command_stream"))?,
            weights_section: section(sections[1], format!(".{memory}.{prefix}_weights"))?,
            build_id: 0,
        })
    }

    /// Those of an image's loader.
    pub fn of_loader(&self) -> Self {
        let (prefix, upper) = (format!("{}_image", self.prefix), format!("{}_IMAGE", self.upper));
        Self { prefix, upper, ..self.clone() }
    }

    /// The text of an `.in` file, for this model.
    pub fn fill(&self, template: &str) -> String {
        template.replace("@NAME@", &self.prefix).replace("@UPPER@", &self.upper)
    }
}

/// What each port is called in code: its number, and its name in small letters if that is an
/// identifier which no other of `ports` shares.
pub(super) fn labels(ports: &[Port]) -> impl Iterator<Item = (&Port, Vec<String>)> {
    let name = |port: &Port| port.name.to_ascii_lowercase();
    let counts = ports.iter().map(name).counts();
    ports.iter().enumerate().map(move |(index, port)| {
        let own = Some(name(port)).filter(|own| is_identifier(own) && counts[own] == 1);
        (port, [index.to_string()].into_iter().chain(own).collect())
    })
}
