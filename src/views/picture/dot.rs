//! The picture in Graphviz's language.

use super::Picture;

pub(super) fn write(picture: &Picture) -> String {
    let mut dot = String::from(
        "digraph model {\n  fontname=monospace; fontsize=11; labelloc=t\n  \
        node [shape=box, style=\"filled,rounded\", fontname=monospace, fontsize=11]\n",
    );
    if !picture.caption.is_empty() {
        dot += &format!("  label={}\n", label(picture.caption.iter().map(String::as_str)));
    }
    for (index, node) in picture.nodes.iter().enumerate() {
        let (label, [fill, outline]) = (label(node.lines()), node.look.colours());
        dot += &format!("  n{index} [label={label}, fillcolor=\"{fill}\", color=\"{outline}\"]\n");
    }
    dot.extend(picture.edges.iter().map(|(from, to)| format!("  n{from} -> n{to}\n")));
    dot + "}\n"
}

/// Graphviz reads both backslash escapes and HTML entities inside a quoted label.
fn label<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let escape = |line: &str| line.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
    format!("\"{}\"", lines.map(escape).collect::<Vec<_>>().join("\\n"))
}
