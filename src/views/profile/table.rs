//! A profile as text.

use std::fmt;

use itertools::Itertools;

use super::names::{SHORT, percent, rounded, size};
use super::report::{Advice, Entry, Overhead, Point, Profile, Remedy, Subject};
use crate::diag::{counted, printable};
use crate::spec::Shown;

impl Subject {
    /// Enough to tell it from the others.
    pub(super) fn label(&self) -> String {
        match self {
            Self::Operator(it) => match it.index {
                Some(index) => format!("{} #{index} {}", it.operator, it.short_name),
                None => format!("{} %{}", it.operator, it.short_name),
            },
            Self::Overhead { overhead: Overhead::NpuCalls } => "(calls of the NPU)".into(),
            Self::Overhead { overhead: Overhead::Copies } => "(copies)".into(),
            Self::Overhead { overhead: Overhead::Other } => "(other)".into(),
        }
    }
}

/// On one line, with what is not printable escaped.
impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label())?;
        let Self::Operator(operator) = self else { return Ok(()) };
        write!(f, ": {}", operator.result_type)?;
        // The origin of a TFLite operator only repeats its label.
        let mut origin = operator.origin.iter().filter(|_| operator.index.is_none());
        origin.try_for_each(|origin| write!(f, "  {origin}"))
    }
}

/// The first `figures` columns are aligned to the right, and the others to the left.
fn aligned<const N: usize>(rows: &[[String; N]], figures: usize) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    let cell = |(column, (cell, width)): (usize, (&String, usize))| match column < figures {
        true => format!("{cell:>width$}"),
        false => format!("{cell:width$}"),
    };
    let line = |row: &[String; N]| row.iter().zip(widths).enumerate().map(cell).join("  ");
    rows.iter().map(|row| line(row).trim_end().to_owned() + "\n").collect()
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

impl Profile {
    /// The first `limit` entries that cost anything, a line for the rest, the totals, the curve
    /// and the advice.
    pub fn table(&self, limit: usize) -> String {
        let mut text = self.entry_table(limit);
        text += "\nCycles are estimates. `use` is the share of the NPU's multipliers at work. \
                 SRAM is all that is alive.\n";
        let peak = self.timeline.iter().rev().max_by_key(|moment| moment.sram);
        text.extend(peak.map(|moment| format!("peak: {}\n", self.entries[moment.entry].subject)));
        let waits = self.timeline.iter().filter_map(|it| Some((it.waits_for?, it.cycles)));
        let waits = waits.into_grouping_map().sum().into_iter();
        let mut waits = waits.sorted_by_key(|&(cause, cycles)| (!cycles, cause)).peekable();
        if waits.peek().is_some() {
            let mut shares =
                waits.map(|(it, cycles)| format!("{it} {}", percent(cycles, self.cycles)));
            text += &format!("the NPU waits for: {}\n", shares.join(", "));
        }
        text.extend(self.notes.iter().map(|note| format!("note: {note}\n")));
        if self.curve.len() > 1 {
            text += &format!("\n{}", self.curve_table());
        }
        text.extend(self.advice.first().map(|_| "\n"));
        text.extend(self.advice.iter().map(|advice| format!("advice: {}\n", self.spell(advice))));
        text
    }

    fn time(&self, cycles: u64) -> String {
        or_dash(self.milliseconds_of(cycles).map(|time| format!("{time:.3}")))
    }

    fn entry_table(&self, limit: usize) -> String {
        let is_shown = |entry: &&Entry| entry.processor.is_some() || entry.flash > 0;
        let listed: Vec<_> = self.entries.iter().filter(is_shown).collect();
        let (shown, rest) = listed.split_at(limit.min(listed.len()));
        let row = |entries: &[&Entry], sram: u64, subject: String| {
            let sum = |of: fn(&Entry) -> u64| {
                entries.iter().map(|&it| of(it)).fold(0, u64::saturating_add)
            };
            let (cycles, macs) = (sum(|it| it.cycles), sum(|it| it.macs));
            let only = entries.first().filter(|only| only.subject.to_string() == subject);
            let of_only = |cell: fn(&Entry) -> String| only.map(|&it| cell(it)).unwrap_or_default();
            [
                cycles.to_string(),
                percent(cycles, self.cycles),
                self.time(cycles),
                or_dash((macs > 0).then(|| rounded(macs))),
                of_only(|it| or_dash(it.utilization.map(|it| format!("{:.0}%", 100.0 * it)))),
                or_dash((sram > 0).then_some(sram)),
                sum(|it| it.flash).to_string(),
                of_only(|it| or_dash(it.processor)),
                of_only(|it| or_dash(it.waits_for)),
                subject,
            ]
        };
        let titles = [
            "cycles",
            "share",
            "ms",
            "MACs",
            "use",
            "SRAM",
            "flash",
            "on",
            "waits for",
            "operator",
        ];
        let mut rows = vec![titles.map(String::from)];
        rows.extend(shown.iter().map(|&it| row(&[it], it.sram, it.subject.to_string())));
        let peak = rest.iter().map(|entry| entry.sram).max();
        rows.extend(peak.map(|sram| row(rest, sram, format!("and {} more", rest.len()))));
        rows.push(row(&listed, self.sram, format!("in all, on {}", self.accelerator)));
        aligned(&rows, 7)
    }

    fn curve_table(&self) -> String {
        let row = |&Point { sram, cycles, flash, chosen, max_sram }: &Point| {
            let flag =
                max_sram.map_or("(over the board's SRAM)".into(), |it| format!("--max-sram {it}"));
            let mark = if chosen { "<- this build" } else { "" };
            [
                sram.to_string(),
                cycles.to_string(),
                self.time(cycles),
                flash.to_string(),
                flag,
                mark.into(),
            ]
        };
        let titles = ["SRAM", "cycles", "ms", "flash", "build it with", ""].map(String::from);
        aligned(&[titles].into_iter().chain(self.curve.iter().map(row)).collect_vec(), 4)
    }

    fn spell(&self, advice: &Advice) -> String {
        let change = match &advice.remedy {
            Remedy::WeightsInSram => "weights in SRAM (--memory-mode Sram_Only)".into(),
            Remedy::MaxSram { bytes } if *bytes < self.sram => {
                format!("less SRAM (--max-sram {bytes})")
            }
            Remedy::MaxSram { bytes } => format!("more SRAM (--max-sram {bytes})"),
            Remedy::IntegerIo => "integer ports (--integer-io)".into(),
            Remedy::Optimize => "exact changes to the graph (--optimize)".into(),
            Remedy::Channels { from, to } => format!(
                "the NPU works on channels in blocks of 16, so retrain with {to} in place of {from}"
            ),
            Remedy::PortLayout { port, is_input, shape } => {
                let role = if *is_input { "input" } else { "output" };
                let (name, shape) = (printable(port, SHORT), Shown(shape));
                format!("the model transposes its {role} %{name}, so export that as {shape}")
            }
            Remedy::Quantize { operators } => {
                let operators = counted(*operators, "operator");
                format!("floats keep {operators} on the CPU, so quantize there too")
            }
        };
        let bound = if matches!(advice.remedy, Remedy::Quantize { .. }) { "at best " } else { "" };
        let memory = match advice.sram.abs_diff(self.sram) {
            0 => String::new(),
            more if advice.sram > self.sram => format!(", for {} more of SRAM", size(more)),
            less => format!(", in {} less of SRAM", size(less)),
        };
        let [new, old] = [advice.cycles, self.cycles].map(rounded);
        format!("{change}: {bound}{new} cycles instead of {old}{memory}")
    }
}
