//! Pieces of C.

use std::fmt::Write as _;
use std::io::{self, Write};

use indoc::writedoc;

use crate::firmware::emit::element::{Element, zero_point};
use crate::firmware::emit::source::{hex_lines, list};
use crate::program::Port;

/// Defines `tosa_u55_sync_cache`, `take_over`, `hand_over` and `run_to_end`.
pub const NPU: &str = concat!(include_str!("cache.c.in"), "\n", include_str!("npu.c.in"));
/// Defines `@NAME@_poll` and `@NAME@_wait`.
pub const POLL: &str = include_str!("poll.h.in");
/// Defines `add_to_crc`, `generate_inputs` and `add_outputs`.
pub const SELF_TEST: &str = include_str!("self_test.c.in");
/// Defines `diagnose`, and needs [`NPU`].
pub const DIAGNOSE: &str = include_str!("diagnose.c.in");

/// A string literal. Octal escapes end after three digits, whereas hex ones run on,
/// and a `?` could start a trigraph.
pub fn string(text: impl AsRef<[u8]>) -> String {
    let mut literal = String::from('"');
    for &byte in text.as_ref() {
        if (b' '..=b'~').contains(&byte) && !br#""\?"#.contains(&byte) {
            literal.push(byte.into());
        } else {
            let _ = write!(literal, "\\{byte:03o}");
        }
    }
    literal + "\""
}

/// A line of an array of `struct tosa_u55_port`.
pub fn port(port: &Port, region: u8) -> String {
    format!(
        "    {{{}, TOSA_U55_{}, {}, {{{}}}, {region}, {}, {}, {:e}f, {}}},\n",
        string(&port.name),
        Element::of(port).enumerator,
        port.shape.len(),
        // C has no empty initializer.
        list(if port.shape.is_empty() { &[0] } else { &port.shape }),
        port.offset,
        port.size,
        port.quantization.unwrap_or_default().scale,
        zero_point(port).unwrap_or(0),
    )
}

/// Defines an array that the NPU reads.
pub fn array(
    out: &mut dyn Write,
    declaration: &str,
    section: &str,
    alignment: u64,
    bytes: &[u8],
) -> io::Result<()> {
    writedoc!(
        out,
        r#"

        #ifndef __APPLE__ /* whose sections are named otherwise */
        __attribute__((section("{section}")))
        #endif
        __attribute__((aligned({alignment})))
        {declaration}[] = {{
        "#
    )?;
    hex_lines(out, bytes, ["0x", ",", ""])?;
    writeln!(out, "}};")
}
