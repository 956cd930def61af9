//! One operator as a line of text, with the places that a diagnostic can point at.

use std::fmt::{self, Write};
use std::ops::Range;

use super::cursor::is_word_char;
use super::{Style, fields, literal};
use crate::ir::{DType, OpKind, OpView, Value, ValueId, ValueKind};

/// A value's name as `%name`, quoted and escaped if it is not a plain word.
pub(crate) struct Name<'a>(pub &'a str);

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            plain if !plain.is_empty() && plain.chars().all(is_word_char) => write!(f, "%{plain}"),
            other => write!(f, "%{other:?}"),
        }
    }
}

/// `i8[1,?,4]`, or `shape[2]` for a shape of two numbers.
pub(crate) fn type_of(value: &Value<'_>) -> String {
    let mut text = match value.kind {
        ValueKind::Shape => "shape[".to_string(),
        _ => format!("{}[", value.dtype),
    };
    for (axis, dim) in value.dims.iter().enumerate() {
        text += if axis > 0 { "," } else { "" };
        let _ = if *dim == -1 { write!(text, "?") } else { write!(text, "{dim}") };
    }
    text + "]"
}

/// A value's stored data, with a leading space; nothing if it has none.
pub(super) struct Data<'a>(pub &'a Value<'a>, pub Style);

impl fmt::Display for Data<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(value, style) = *self;
        if value.data.is_empty() {
            return Ok(());
        }
        let count = value.element_count().unwrap_or(0) as usize;
        match literal::elements(value.dtype, &value.data, count, style) {
            Some(elements) => write!(f, " ({elements})"),
            None => write!(f, " {}", literal::Hexadecimal(&value.data, style)),
        }
    }
}

/// Whether the operator is a CONST or CONST_SHAPE that can show its result's data.
pub(super) fn shows_data(op: OpView<'_>) -> bool {
    matches!(op.kind, OpKind::Const | OpKind::ConstShape)
        && op.inputs.is_empty()
        && op.outputs.len() == 1
}

/// A printed operator and the byte ranges of its parts.
#[derive(Clone, Debug, Default)]
pub(crate) struct OpLine {
    pub text: String,
    /// The operator's name.
    pub kind: Range<usize>,
    pub results: Vec<Range<usize>>,
    pub operands: Vec<Range<usize>>,
    /// Fields at their usual default are not printed.
    pub attributes: Vec<(&'static str, Range<usize>)>,
}

impl OpLine {
    fn push(&mut self, before: &str, part: fmt::Arguments<'_>) -> Range<usize> {
        self.text += before;
        let start = self.text.len();
        let _ = self.text.write_fmt(part);
        start..self.text.len()
    }

    fn push_value(&mut self, before: &str, value: &Value<'_>, typed: bool) -> Range<usize> {
        let name = Name(&value.name);
        if typed && value.kind != ValueKind::Undeclared {
            self.push(before, format_args!("{name}: {}", type_of(value)))
        } else {
            self.push(before, format_args!("{name}"))
        }
    }
}

/// The operator as a diagnostic shows it.
pub(crate) fn op_line(op: OpView<'_>) -> OpLine {
    styled_line(op, Style::Brief, |_| true)
}

/// `declares` says which results get their type and data on this line. Lossless data, which can be
/// large, is left for the caller to put after the operator's name.
pub(super) fn styled_line(
    op: OpView<'_>,
    style: Style,
    declares: impl Fn(ValueId) -> bool,
) -> OpLine {
    let mut line = OpLine::default();
    for (index, &id) in op.outputs.iter().enumerate() {
        let span = line.push_value(if index > 0 { ", " } else { "" }, &op.block[id], declares(id));
        line.results.push(span);
    }
    let equals = if op.outputs.is_empty() { "" } else { " = " };
    line.kind = line.push(equals, format_args!("{}", op.kind));
    for (index, value) in op.input_values().enumerate() {
        let span =
            line.push_value(if index > 0 { ", " } else { " " }, value, style == Style::Brief);
        line.operands.push(span);
    }
    if style == Style::Brief && shows_data(op) && declares(op.outputs[0]) {
        line.push("", format_args!("{}", Data(op.output(), style)));
    }
    match op.attr_tag {
        Some(tag) if tag == op.kind => {}
        Some(tag) => line.text += &format!(" as {tag}"),
        None => line.text += " as none",
    }
    let element = match op.output_values().next() {
        Some(result) if op.kind == OpKind::Clamp => result.dtype,
        _ => DType::default(),
    };
    for (name, field) in op.attr.clone().fields() {
        if !fields::goes_unsaid(name, &field) {
            let before = if line.attributes.is_empty() { " {" } else { ", " };
            let value = fields::print(&field, element, style);
            let span = line.push(before, format_args!("{name} = {value}"));
            line.attributes.push((name, span));
        }
    }
    line.text += if line.attributes.is_empty() { "" } else { "}" };
    line
}
