//! The picture as SVG.

use super::layout::{Bounds, Layout, Point};
use super::{Look, Node, Picture};
use crate::diag::xml_text;

/// The size of one character of 12-pixel monospace, with its share of the line spacing.
const CHARACTER: Point = Point { x: 7.3, y: 15.0 };
const PADDING: Point = Point { x: 10.0, y: 6.0 };
const MARGIN: f64 = 12.0;
const INK: &str = "#1f2328";
const FAINT_INK: &str = "#57606a";

pub(super) fn write(picture: &Picture) -> String {
    let size = |node: &Node| text_size(node.lines()).add(PADDING.scale(2.0));
    let Layout { boxes, arrows } = Layout::of(picture.nodes.iter().map(size), &picture.edges);
    let corners = boxes.iter().flat_map(|&(least, most)| [least, most]);
    let points = corners.chain(arrows.iter().flatten().copied());
    let corner = |pick: fn(f64, f64) -> f64| {
        let both = |a: Point, b: Point| Point::new(pick(a.x, b.x), pick(a.y, b.y));
        points.clone().reduce(both).unwrap_or(Point::zero())
    };
    let (least, most) = (corner(f64::min), corner(f64::max));
    let caption = text_size(picture.caption.iter().map(String::as_str));
    let top = least.y - caption.y - if picture.caption.is_empty() { 0.0 } else { MARGIN };
    let (x, y) = (least.x - MARGIN, top - MARGIN);
    let width = (most.x - least.x).max(caption.x) + 2.0 * MARGIN;
    let height = most.y - top + 2.0 * MARGIN;

    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0}" height="{height:.0}" viewBox="{x:.0} {y:.0} {width:.0} {height:.0}" font-family="monospace" font-size="12">
<marker id="head" markerWidth="7" markerHeight="6" refX="7" refY="3" orient="auto"><path d="M0 0L7 3L0 6Z" fill="{FAINT_INK}"/></marker>
<rect x="{x:.0}" y="{y:.0}" width="{width:.0}" height="{height:.0}" fill="white"/>
"#
    );
    for (row, line) in picture.caption.iter().enumerate() {
        svg += &text(Point::new(least.x, top), row, line, &format!(r#"fill="{FAINT_INK}""#));
    }
    svg.extend(arrows.iter().map(|path| arrow(path)));
    svg.extend(picture.nodes.iter().zip(boxes).map(|(it, bounds)| node(it, bounds)));
    svg + "</svg>\n"
}

fn text_size<'a>(lines: impl Iterator<Item = &'a str>) -> Point {
    let grow = |size: Point, line| {
        let width = textwrap::core::display_width(line) as f64 * CHARACTER.x;
        Point::new(size.x.max(width), size.y + CHARACTER.y)
    };
    lines.fold(Point::zero(), grow)
}

fn node(node: &Node, (least, most): Bounds) -> String {
    let [fill, outline] = node.look.colours();
    let (Point { x, y }, Point { x: width, y: height }) = (least, most.sub(least));
    let stroke = if matches!(node.look, Look::Faulty(_)) { 2 } else { 1 };
    let mut svg = format!(
        r#"<rect x="{x:.0}" y="{y:.0}" width="{width:.0}" height="{height:.0}" rx="6" fill="{fill}" stroke="{outline}" stroke-width="{stroke}"/>
"#
    );
    for (row, line) in node.lines().enumerate() {
        let (colour, weight) = match row {
            0 => (INK, r#" font-weight="bold""#),
            _ if row <= node.details.len() => (FAINT_INK, ""),
            _ => (outline, ""),
        };
        let style = format!(r#"text-anchor="middle" fill="{colour}"{weight}"#);
        svg += &text(Point::new(x + width / 2.0, y + PADDING.y), row, line, &style);
    }
    svg
}

fn text(top: Point, row: usize, line: &str, style: &str) -> String {
    let (x, baseline) = (top.x, top.y + (row as f64 + 0.78) * CHARACTER.y);
    let line = xml_text(line);
    format!("<text x=\"{x:.0}\" y=\"{baseline:.0}\" {style}>{line}</text>\n")
}

/// A curve that heads straight down through each of its points.
fn arrow(points: &[Point]) -> String {
    let mut curve = format!("M{:.0} {:.0}", points[0].x, points[0].y);
    for (from, Point { x, y }) in points.iter().zip(&points[1..]) {
        let middle = (from.y + y) / 2.0;
        curve += &match (from.x - x).abs() < 0.5 {
            true => format!("V{y:.0}"),
            false => format!("C{:.0} {middle:.0} {x:.0} {middle:.0} {x:.0} {y:.0}", from.x),
        };
    }
    let style = format!(r#"fill="none" stroke="{FAINT_INK}" marker-end="url(#head)""#);
    format!("<path d=\"{curve}\" {style}/>\n")
}
