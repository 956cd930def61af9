//! What a function that the firmware supplies is declared as, and told.

use std::io::{self, Write};

use indoc::writedoc;
use itertools::Itertools;

use super::text::{port, string};
use crate::firmware::Compiled;
use crate::firmware::emit::names::Names;
use crate::firmware::emit::source::hex_lines;
use crate::firmware::emit::supplied::{Supplied, calls, function};

pub(super) fn declare(out: &mut dyn Write, model: &Compiled, names: &Names) -> io::Result<()> {
    let calls = calls(model);
    if !calls.is_empty() {
        write!(out, "\n{}", include_str!("operator.h.in"))?;
    }
    for function in calls.iter().map(|call| function(names, call.operator)).unique() {
        writedoc!(
            out,
            "

            /* The firmware supplies this. It writes every output, and returns 0 if it succeeds. */
            int {function}(const struct tosa_u55_operator *op,
                const void *const *inputs, void *const *outputs, void *user_arg);
            "
        )?;
    }
    Ok(())
}

/// Defines `operator_0` and so on.
pub(super) fn describe(out: &mut dyn Write, model: &Compiled) -> io::Result<()> {
    for (index, Supplied { operator, tensors, input_count }) in calls(model).iter().enumerate() {
        writeln!(
            out,
            "\n__attribute__((aligned(16))) static const uint8_t options_{index}[] = {{"
        )?;
        // C has no empty array.
        hex_lines(out, &[&operator.options[..], &[0]].concat(), ["0x", ",", ""])?;
        writedoc!(
            out,
            "
            }};
            static const struct tosa_u55_port tensors_{index}[] = {{
            {rows}}};
            static const struct tosa_u55_operator operator_{index} = {{
                {name}, {domain}, {index}, options_{index}, {options},
                tensors_{index}, {input_count}, tensors_{index} + {input_count}, {output_count}}};
            ",
            rows = tensors.iter().map(|(tensor, region)| port(tensor, *region)).join(""),
            name = string(&operator.name),
            domain = string(&operator.domain),
            options = operator.options.len(),
            output_count = tensors.len() - input_count,
        )?;
    }
    Ok(())
}
