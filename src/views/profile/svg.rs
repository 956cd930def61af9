//! A profile as a picture: the timeline, the SRAM that is alive under it, and the curve.

use itertools::Itertools;

use super::names::{percent, rounded, size};
use super::report::{Bottleneck, Moment, Profile};
use crate::diag::{printable, xml_text};

const PAGE_WIDTH: f64 = 1200.0;
const MARGIN: f64 = 16.0;
const LINE: f64 = 18.0;
/// Where the two charts over time start, and their width.
const LEFT: f64 = 500.0;
const WIDTH: f64 = 670.0;
const CHART_HEIGHT: f64 = 220.0;
/// This many entries have a lane of their own in the timeline.
const LANES: usize = 12;
/// Characters of 12-pixel monospace that fit beside a lane.
const LONGEST_LABEL: usize = 64;
const INK: &str = "#1f2328";
const GRID: &str = "#d0d7de";
const CHOSEN: &str = "#d55e00";

/// Okabe and Ito's colours, which the colour-blind can tell apart.
fn colour(waits_for: Option<Bottleneck>) -> &'static str {
    match waits_for {
        Some(Bottleneck::Arithmetic) => "#0072b2",
        Some(Bottleneck::Flash) => "#d55e00",
        Some(Bottleneck::Sram) => "#009e73",
        Some(Bottleneck::Dram) => "#cc79a7",
        Some(Bottleneck::Latency) => "#56b4e9",
        Some(Bottleneck::Commands) => "#777777",
        None => "#e69f00",
    }
}

fn text(x: f64, y: f64, anchor: &str, line: &str) -> String {
    format!("<text x=\"{x:.0}\" y=\"{y:.0}\" text-anchor=\"{anchor}\">{}</text>\n", xml_text(line))
}

fn heading(x: f64, y: f64, line: &str) -> String {
    format!("<g font-weight=\"bold\">{}</g>\n", text(x, y, "start", line))
}

/// What is short stays in view. `title` shows when it is pointed at.
fn bar([x, y, width, height]: [f64; 4], fill: &str, title: &str) -> String {
    format!(
        "<rect x=\"{x:.1}\" y=\"{y:.1}\" width=\"{:.1}\" height=\"{height:.1}\" fill=\"{fill}\">\
         <title>{}</title></rect>\n",
        width.max(1.0),
        xml_text(title)
    )
}

/// At most `most`, from 0 to `top`, in steps of a power of `base` times one of `factors`.
fn ticks(top: u64, most: u64, base: u64, factors: &[u64]) -> impl Iterator<Item = u64> + use<> {
    let powers = std::iter::successors(Some(1u64), |power| power.checked_mul(base));
    let mut steps =
        powers.flat_map(|power| factors.iter().map(move |&factor| power.saturating_mul(factor)));
    let step = steps.find(|&step| top / step < most).unwrap_or(u64::MAX);
    (0..=top / step).map(move |count| count * step)
}

/// A frame with cycles across and bytes up, both from 0.
struct Chart {
    left: f64,
    top: f64,
    width: f64,
    cycles: u64,
    bytes: u64,
}

impl Chart {
    fn x(&self, cycles: u64) -> f64 {
        self.left + self.width * cycles as f64 / self.cycles.max(1) as f64
    }

    fn y(&self, bytes: u64) -> f64 {
        self.top + CHART_HEIGHT * (1.0 - bytes as f64 / self.bytes.max(1) as f64)
    }

    fn axes(&self, title: &str) -> String {
        let Self { left, top, width, .. } = *self;
        let (mut svg, bottom) = (heading(left, top - LINE, title), self.y(0));
        for bytes in ticks(self.bytes, 7, 2, &[1]) {
            let y = self.y(bytes);
            svg += &format!("<path d=\"M{left} {y:.1}h{width}\" stroke=\"{GRID}\"/>\n");
            svg += &text(
                left - 8.0,
                y + 4.0,
                "end",
                &if bytes == 0 { "0".into() } else { size(bytes) },
            );
        }
        for cycles in ticks(self.cycles, width as u64 / 60, 10, &[1, 2, 5]) {
            let x = self.x(cycles);
            svg += &format!("<path d=\"M{x:.1} {bottom}v5\" stroke=\"{INK}\"/>\n");
            svg += &text(x, bottom + LINE, "middle", &rounded(cycles));
        }
        svg + &text(left + width, bottom + 2.0 * LINE, "end", "estimated cycles")
    }
}

impl Profile {
    /// The timeline of the dearest operators, the live SRAM over the same time, and the curve of
    /// SRAM against cycles. Each bar names its operator when pointed at.
    pub fn to_svg(&self) -> String {
        let busy = self.entries.iter().take_while(|entry| entry.cycles > 0).count();
        let lanes_top = 3.6 * LINE;
        let top = lanes_top + (busy.min(LANES + 1) as f64 + 2.8) * LINE;
        let height = (top + CHART_HEIGHT + 2.0 * LINE + MARGIN).round();
        let mut svg = format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{PAGE_WIDTH}\" height=\"{height}\" \
             viewBox=\"0 0 {PAGE_WIDTH} {height}\" font-family=\"monospace\" font-size=\"12\" \
             fill=\"{INK}\">\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n"
        );
        let Self { accelerator, cycles, sram, flash, .. } = self;
        let time = self.milliseconds.map(|time| format!(" ({time:.3} ms)")).unwrap_or_default();
        let title = format!(
            "{accelerator}: an estimated {cycles} cycles{time}, {sram} bytes of SRAM, {flash} bytes of flash"
        );
        svg += &heading(MARGIN, 24.0, &title);
        svg += &self.legend(lanes_top - 10.0);
        svg += &self.lane_labels(busy, lanes_top);
        let memory = Chart { left: LEFT, top, width: WIDTH, cycles: *cycles, bytes: *sram };
        svg += &memory.axes("Live SRAM over one run");
        svg += &self.bars(&memory, lanes_top);
        svg + &self.curve_chart(top) + "</svg>\n"
    }

    fn legend(&self, y: f64) -> String {
        let (mut svg, mut x) =
            (heading(MARGIN, y, "Timeline, by what each operator waits for"), LEFT);
        for waits_for in self.timeline.iter().map(|moment| moment.waits_for).unique().sorted() {
            let name = waits_for.map_or("the CPU".into(), |cause| cause.to_string());
            svg += &bar([x, y - 10.0, 11.0, 11.0], colour(waits_for), &name);
            svg += &text(x + 16.0, y, "start", &name);
            x += 32.0 + 7.3 * name.len() as f64;
        }
        svg
    }

    /// The first `busy` entries take time. Those past [`LANES`] share the last lane.
    fn lane_labels(&self, busy: usize, top: f64) -> String {
        let lane = |lane: usize| {
            let (cycles, name) = match &self.entries[lane..busy] {
                rest @ [_, _, ..] if lane == LANES => (
                    rest.iter().map(|entry| entry.cycles).fold(0, u64::saturating_add),
                    format!("{} more", rest.len()),
                ),
                rest => (rest[0].cycles, rest[0].subject.label()),
            };
            let y = top + lane as f64 * LINE;
            let baseline = y + LINE - 5.0;
            bar([LEFT, y + 2.0, WIDTH, LINE - 4.0], "#f0f2f4", &name)
                + &text(MARGIN + 44.0, baseline, "end", &percent(cycles, self.cycles))
                + &text(MARGIN + 52.0, baseline, "start", &printable(&name, LONGEST_LABEL - 7))
        };
        (0..busy.min(LANES + 1)).map(lane).collect()
    }

    /// Each moment, in its lane and in the chart of `memory`.
    fn bars(&self, memory: &Chart, lanes_top: f64) -> String {
        let (mut svg, mut start) = (String::from("<g shape-rendering=\"crispEdges\">\n"), 0u64);
        for &Moment { entry, cycles, sram, waits_for, .. } in &self.timeline {
            let (x, y) = (memory.x(start), memory.y(sram).min(memory.y(0) - 1.0));
            start = start.saturating_add(cycles);
            let (width, lane) = (memory.x(start) - x, lanes_top + entry.min(LANES) as f64 * LINE);
            let title = format!("{}\n{cycles} cycles, {sram} bytes", self.entries[entry].subject);
            svg += &bar([x, lane + 2.0, width, LINE - 4.0], colour(waits_for), &title);
            svg += &bar([x, y, width, memory.y(0) - y], colour(waits_for), &title);
        }
        svg + "</g>\n"
    }

    fn curve_chart(&self, top: f64) -> String {
        let (Some(smallest), Some(fastest)) = (self.curve.first(), self.curve.last()) else {
            return String::new();
        };
        let padded = |most: u64| most.saturating_add(most / 8);
        let (cycles, bytes) = (padded(smallest.cycles), padded(fastest.sram));
        let chart = Chart { left: MARGIN + 70.0, top, width: 310.0, cycles, bytes };
        let mut svg = chart.axes("The builds to choose from");
        let places = self.curve.iter().map(|point| (chart.x(point.cycles), chart.y(point.sram)));
        let line = places.clone().map(|(x, y)| format!("{x:.1},{y:.1}")).join(" ");
        svg += &format!("<polyline points=\"{line}\" fill=\"none\" stroke=\"{INK}\"/>\n");
        for (point, (x, y)) in self.curve.iter().zip(places).sorted_by_key(|(it, _)| it.chosen) {
            let (radius, fill) = if point.chosen { (5, CHOSEN) } else { (3, INK) };
            svg += &format!(
                "<circle cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"{radius}\" fill=\"{fill}\">\
                 <title>{} cycles, {} bytes</title></circle>\n",
                point.cycles, point.sram
            );
            if point.chosen {
                let (x, anchor) =
                    if x < chart.left + 90.0 { (x + 9.0, "start") } else { (x - 9.0, "end") };
                svg += &format!(
                    "<g fill=\"{CHOSEN}\">{}</g>\n",
                    text(x, y + 4.0, anchor, "this build")
                );
            }
        }
        svg
    }
}
