//! A profile as text.

use std::fmt::{self, Write};

use super::report::{Advice, Entry, Overhead, Profile, Remedy, Subject};
use crate::diag::{counted, printable};
use crate::spec::Shown;

const LONGEST_NAME: usize = 48;

pub(super) fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", part as f64 * 100.0 / whole.max(1) as f64)
}

/// On one line, with what is not printable escaped.
impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operator = match self {
            Self::Operator(operator) => operator,
            Self::Overhead { overhead } => {
                return f.write_str(match overhead {
                    Overhead::NpuCalls => "(calls of the NPU)",
                    Overhead::Copies => "(copies)",
                    Overhead::Other => "(other)",
                });
            }
        };
        let name = printable(&operator.result, LONGEST_NAME);
        write!(f, "{} %{name}: {}", operator.operator, operator.result_type)?;
        operator.origin.iter().try_for_each(|origin| write!(f, "  {origin}"))
    }
}

impl Profile {
    /// The first `limit` entries that cost anything, a line for the rest, the totals and the advice.
    pub fn table(&self, limit: usize) -> String {
        let is_shown = |entry: &&Entry| entry.processor.is_some() || entry.flash > 0;
        let listed: Vec<_> = self.entries.iter().filter(is_shown).collect();
        let (shown, rest) = listed.split_at(limit.min(listed.len()));

        let mut rows =
            vec![["cycles", "share", "SRAM", "flash", "on", "operator"].map(String::from)];
        let mut add = |cycles: u64, sram: u64, flash: u64, processor: String, subject: String| {
            let sram = if sram == 0 { "-".into() } else { sram.to_string() };
            let share = percent(cycles, self.cycles);
            rows.push([cycles.to_string(), share, sram, flash.to_string(), processor, subject]);
        };
        for entry in shown {
            let processor = entry.processor.map_or("-".into(), |processor| processor.to_string());
            add(entry.cycles, entry.sram, entry.flash, processor, entry.subject.to_string());
        }
        if let Some(sram) = rest.iter().map(|entry| entry.sram).max() {
            let cycles = rest.iter().map(|entry| entry.cycles).fold(0, u64::saturating_add);
            let flash = rest.iter().map(|entry| entry.flash).sum();
            add(cycles, sram, flash, String::new(), format!("and {} more", rest.len()));
        }
        add(
            self.cycles,
            self.sram,
            self.flash,
            String::new(),
            format!("in all, on {}", self.accelerator),
        );

        let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
        let [first, second, third, fourth] = [0, 1, 2, 3].map(width);
        let mut text = String::new();
        for [cycles, share, sram, flash, processor, subject] in &rows {
            let figures =
                format!("{cycles:>first$}  {share:>second$}  {sram:>third$}  {flash:>fourth$}");
            let _ = writeln!(text, "{figures}  {processor:3}  {subject}");
        }
        text += "\nCycles are estimates. SRAM is all the bytes alive while an operator runs.\n";
        let peak = self.timeline.iter().rev().max_by_key(|moment| moment.sram);
        text.extend(peak.map(|moment| format!("peak: {}\n", self.entries[moment.entry].subject)));
        text.extend(self.notes.iter().map(|note| format!("note: {note}\n")));
        text.extend(self.advice.iter().map(|advice| format!("advice: {}\n", self.spell(advice))));
        text
    }

    fn spell(&self, advice: &Advice) -> String {
        let (change, bound) = match &advice.remedy {
            Remedy::Channels { from, to } => (
                format!(
                    "the NPU works on channels in blocks of 16, so retrain with {to} in place of {from}"
                ),
                "",
            ),
            Remedy::PortLayout { port, is_input, shape } => {
                let role = if *is_input { "input" } else { "output" };
                let (name, shape) = (printable(port, LONGEST_NAME), Shown(shape));
                (format!("the model transposes its {role} %{name}, so export that as {shape}"), "")
            }
            Remedy::Quantize { operators } => {
                let operators = counted(*operators, "operator");
                (format!("floats keep {operators} on the CPU, so quantize there too"), "up to ")
            }
        };
        let cycles = advice.cycles_saved;
        let mut line =
            format!("{change}: it saves {bound}{cycles} cycles ({})", percent(cycles, self.cycles));
        if advice.sram_saved > 0 {
            let share = percent(advice.sram_saved, self.sram);
            let _ = write!(line, " and {} bytes of SRAM ({share})", advice.sram_saved);
        }
        line
    }
}
