//! Draws a model with its findings marked, as SVG or for Graphviz.
//!
//! Constants are folded into the operators that read them. Of a large model, only the
//! neighbourhood of the findings is drawn.

mod dot;
mod labels;
mod layout;
mod scene;
mod selection;
mod svg;
#[cfg(test)]
mod tests;

use crate::Model;
use crate::diag::{Report, Severity};

/// Boxes and arrows. The same model and report always give the same picture.
#[derive(Clone, Debug, Default)]
pub struct Picture {
    nodes: Vec<Node>,
    /// Indices into `nodes`. They form no cycle.
    edges: Vec<(usize, usize)>,
    /// What was left out, and the findings that belong to no box.
    caption: Vec<String>,
}

impl Picture {
    /// Draws `model`, however broken. `report` has to be the result of checking that model.
    pub fn of(model: &Model<'_>, report: &Report) -> Self {
        scene::build(model, report)
    }

    /// The picture in Graphviz's DOT language.
    pub fn to_dot(&self) -> String {
        dot::write(self)
    }

    /// The picture as an SVG document. It needs no Graphviz.
    pub fn to_svg(&self) -> String {
        svg::write(self)
    }
}

/// One box. Its text holds no control characters.
#[derive(Clone, Debug)]
struct Node {
    look: Look,
    title: String,
    details: Vec<String>,
    /// The lines that say what is wrong with it.
    remarks: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Look {
    Port,
    Operator,
    /// Stands for operators that are not drawn.
    Elided,
    Faulty(Severity),
}

impl Look {
    /// The colours of the inside and of the outline.
    fn colours(self) -> [&'static str; 2] {
        match self {
            Self::Port => ["#ddf4ff", "#0969da"],
            Self::Operator => ["#f6f8fa", "#57606a"],
            Self::Elided => ["#ffffff", "#d0d7de"],
            Self::Faulty(Severity::Warning) => ["#fff8c5", "#9a6700"],
            Self::Faulty(Severity::Error) => ["#ffebe9", "#cf222e"],
        }
    }
}

impl Node {
    fn lines(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.title).chain(&self.details).chain(&self.remarks).map(String::as_str)
    }
}
