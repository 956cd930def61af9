//! A summary as a table that fits one screen.

use std::fmt;

use super::{CastCount, Port, Summary};
use crate::diag::{counted, printable};

/// The most inputs, and the most outputs, that are listed.
const PORTS_SHOWN: usize = 12;
const LIST_WIDTH: usize = 72;

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let writer =
            self.writer.as_deref().map(|it| format!(", by serializer {}", printable(it, 40)));
        let version = format!("TOSA {}{}", self.tosa_version, writer.unwrap_or_default());
        section(f, "format", [version])?;
        section(f, "requires", packed(self.requires.iter().cloned()))?;
        let shown =
            || [&self.inputs, &self.outputs].into_iter().flat_map(|it| it.iter().take(PORTS_SHOWN));
        let widths = [0, 1].map(|column| {
            shown().map(|port| cells(port)[column].chars().count()).max().unwrap_or(0)
        });
        section(f, "inputs", port_lines(&self.inputs, widths))?;
        section(f, "outputs", port_lines(&self.outputs, widths))?;

        let total: usize = self.operators.iter().map(|it| it.count).sum();
        let heading = format!("{total} in {}", counted(self.graphs, "graph"));
        let kinds = packed(self.operators.iter().map(|it| format!("{} {}", it.count, it.operator)));
        section(f, "operators", std::iter::once(heading).chain(kinds))?;
        section(f, "constants", [size(self.constant_bytes)])?;
        section(f, "casts", packed(self.casts.iter().map(cast)))
    }
}

fn section(
    f: &mut fmt::Formatter<'_>,
    title: &str,
    lines: impl IntoIterator<Item = String>,
) -> fmt::Result {
    let mut lines = lines.into_iter();
    writeln!(f, "{title:11}{}", lines.next().as_deref().unwrap_or("none"))?;
    lines.try_for_each(|line| writeln!(f, "{:11}{line}", ""))
}

/// Joins items with commas, starting a new line rather than splitting one.
fn packed(items: impl Iterator<Item = String>) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for item in items {
        match lines.last_mut() {
            Some(line) if line.len() + item.len() < LIST_WIDTH => *line += &format!(", {item}"),
            Some(line) => {
                line.push(',');
                lines.push(item);
            }
            None => lines.push(item),
        }
    }
    lines
}

fn port_lines(ports: &[Port], [name_width, type_width]: [usize; 2]) -> Vec<String> {
    let line =
        |[name, ty, size]: [String; 3]| format!("{name:name_width$}  {ty:type_width$}  {size}");
    let mut lines: Vec<_> = ports.iter().take(PORTS_SHOWN).map(cells).map(line).collect();
    if ports.len() > PORTS_SHOWN {
        lines.push(format!("and {} more", ports.len() - PORTS_SHOWN));
    }
    lines
}

fn cells(port: &Port) -> [String; 3] {
    let dim = |&dim: &i32| if dim < 0 { "?".to_owned() } else { dim.to_string() };
    let dims = port.shape.as_ref().map(|dims| dims.iter().map(dim).collect::<Vec<_>>().join(","));
    let dtype =
        if port.unsigned { format!("u{}", port.dtype.bits()) } else { port.dtype.to_string() };
    let scale = port.scale.map(|it| format!(", scale {it}")).unwrap_or_default();
    let zero_point = port.zero_point.map(|it| format!(", zero point {it}")).unwrap_or_default();
    [
        printable(&port.name, 120),
        format!("{dtype}[{}]", printable(dims.as_deref().unwrap_or("*"), 80)),
        port.bytes.map_or_else(|| "dynamic".to_owned(), size) + &scale + &zero_point,
    ]
}

fn cast(cast: &CastCount) -> String {
    let remark = if cast.in_tosa { "" } else { " (not in TOSA 1.0)" };
    format!("{} {} -> {}{remark}", cast.count, cast.from, cast.to)
}

/// `640 bytes`, or `3538984 bytes (3.4 MiB)`.
fn size(bytes: u64) -> String {
    let exact = format!("{bytes} byte{}", if bytes == 1 { "" } else { "s" });
    match [(30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter().find(|it| bytes >> it.0 > 0) {
        Some((shift, unit)) => {
            format!("{exact} ({:.1} {unit})", bytes as f64 / f64::from(1 << shift))
        }
        None => exact,
    }
}
