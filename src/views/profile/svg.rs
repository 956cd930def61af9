//! The SRAM that is alive over one run, as a chart.

use super::report::{Moment, Processor, Profile};
use super::table::percent;
use crate::diag::printable;

const PAGE_WIDTH: f64 = 960.0;
const LEFT: f64 = 84.0;
const TOP: f64 = 64.0;
const WIDTH: f64 = 850.0;
const HEIGHT: f64 = 280.0;
const LINE: f64 = 18.0;
/// This many entries are numbered in the chart and listed under it.
const LISTED: usize = 8;
/// Characters of 12-pixel monospace that fit a line of the list.
const LONGEST_LINE: usize = 116;
const INK: &str = "#1f2328";
const GRID: &str = "#d0d7de";

/// Two shades, so that neighbours differ.
fn colours(processor: Processor) -> [&'static str; 2] {
    match processor {
        Processor::Npu => ["#3b7dd8", "#7fabe8"],
        Processor::Cpu => ["#e08a1e", "#f0b76c"],
    }
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn text(x: f64, y: f64, anchor: &str, line: &str) -> String {
    format!("<text x=\"{x:.0}\" y=\"{y:.0}\" text-anchor=\"{anchor}\">{}</text>\n", escaped(line))
}

/// From 0 to `top`, in steps of a power of `base` times one of `factors`.
fn ticks(top: u64, base: u64, factors: &[u64]) -> impl Iterator<Item = u64> + use<> {
    let powers = std::iter::successors(Some(1u64), |power| power.checked_mul(base));
    let mut steps =
        powers.flat_map(|power| factors.iter().map(move |&factor| power.saturating_mul(factor)));
    let step = steps.find(|&step| top / step < 7).unwrap_or(u64::MAX);
    (0..=top / step).map(move |count| count * step)
}

impl Profile {
    /// A chart with cycles across and live SRAM up. Each bar names its operator when pointed at.
    pub fn to_svg(&self) -> String {
        let listed = self.entries.iter().take(LISTED).take_while(|entry| entry.cycles > 0).count();
        let (bottom, list) = (TOP + HEIGHT, TOP + HEIGHT + 3.5 * LINE);
        let height = list + listed as f64 * LINE;
        let mut svg = format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{PAGE_WIDTH}\" height=\"{height}\" \
             viewBox=\"0 0 {PAGE_WIDTH} {height}\" font-family=\"monospace\" font-size=\"12\" \
             fill=\"{INK}\">\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n"
        );
        let Self { accelerator, cycles, sram, flash, .. } = self;
        let title =
            format!("{accelerator}: {cycles} cycles, {sram} bytes of SRAM, {flash} bytes of flash");
        svg += &text(LEFT, 24.0, "start", &title);
        for (processor, x) in
            [(Processor::Npu, LEFT + WIDTH - 100.0), (Processor::Cpu, LEFT + WIDTH - 40.0)]
        {
            let [fill, _] = colours(processor);
            svg +=
                &format!("<rect x=\"{x}\" y=\"14\" width=\"11\" height=\"11\" fill=\"{fill}\"/>\n");
            svg += &text(x + 16.0, 24.0, "start", &processor.to_string());
        }

        svg += &text(LEFT - 8.0, TOP - LINE, "end", "live SRAM");
        for bytes in ticks(self.sram, 2, &[1]) {
            let y = self.y(bytes);
            let label = if bytes % 1024 == 0 {
                format!("{} KiB", bytes / 1024)
            } else {
                format!("{bytes} B")
            };
            svg += &format!("<path d=\"M{LEFT} {y:.1}h{WIDTH}\" stroke=\"{GRID}\"/>\n");
            svg += &text(LEFT - 8.0, y + 4.0, "end", &label);
        }
        for cycles in ticks(self.cycles, 10, &[1, 2, 5]) {
            let x = self.x(cycles);
            svg += &format!("<path d=\"M{x:.1} {bottom}v5\" stroke=\"{INK}\"/>\n");
            svg += &text(x, bottom + LINE, "middle", &cycles.to_string());
        }
        svg += &text(LEFT + WIDTH, bottom + 2.0 * LINE, "end", "estimated cycles");
        svg += &self.bars(listed);

        for (rank, entry) in self.entries[..listed].iter().enumerate() {
            let y = list + rank as f64 * LINE;
            let line = format!("{} {}", percent(entry.cycles, self.cycles), entry.subject);
            svg += &text(LEFT - 8.0, y, "end", &(rank + 1).to_string());
            svg += &text(LEFT, y, "start", &printable(&line, LONGEST_LINE));
        }
        svg + "</svg>\n"
    }

    fn x(&self, cycles: u64) -> f64 {
        LEFT + WIDTH * cycles as f64 / self.cycles.max(1) as f64
    }

    fn y(&self, bytes: u64) -> f64 {
        TOP + HEIGHT * (1.0 - bytes as f64 / self.sram.max(1) as f64)
    }

    fn bars(&self, listed: usize) -> String {
        let (mut svg, mut start) = (String::new(), 0u64);
        // For each listed entry: the width, middle and top of its widest bar.
        let mut widest = vec![(0.0, 0.0, 0.0); listed];
        let runs = self.timeline.chunk_by(|first, next| first.entry == next.entry).enumerate();
        for (number, moment) in
            runs.flat_map(|(number, run)| run.iter().map(move |moment| (number, moment)))
        {
            let &Moment { entry, processor, cycles, sram } = moment;
            let (x, y) = (self.x(start), self.y(sram).min(TOP + HEIGHT - 1.0));
            start = start.saturating_add(cycles);
            // A peak stays in view however short it is.
            let (width, height) = ((self.x(start) - x).max(0.5), TOP + HEIGHT - y);
            let fill = colours(processor)[number % 2];
            let subject = escaped(&self.entries[entry].subject.to_string());
            svg += &format!(
                "<rect x=\"{x:.1}\" y=\"{y:.1}\" width=\"{width:.1}\" height=\"{height:.1}\" \
                 fill=\"{fill}\"><title>{subject}\n{cycles} cycles, {sram} bytes</title></rect>\n"
            );
            if widest.get(entry).is_some_and(|&(known, ..)| width > known) {
                widest[entry] = (width, x + width / 2.0, y);
            }
        }
        let labelled = widest.into_iter().zip(1..).filter(|((width, ..), _)| *width >= 6.0);
        svg.extend(
            labelled
                .map(|((_, x, y), rank): (_, u32)| text(x, y - 5.0, "middle", &rank.to_string())),
        );
        svg
    }
}
