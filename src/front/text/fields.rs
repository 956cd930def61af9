//! `{name = value, ...}`: an operator's attribute, or a tensor's rarer fields.

use super::cursor::Cursor;
use super::{Style, literal};
use crate::Error;
use crate::ir::{Attr, DType, Field, NanMode, OpKind, ResizeMode, RoundingMode, data};

/// The attribute that `tag` has when the text gives no fields. Stored files depend on these.
pub(super) fn default_attr(tag: OpKind) -> Attr {
    let axes = if tag == OpKind::Conv3d { 3 } else { 2 };
    let mut attr = tag.blank_attr();
    for (name, field) in attr.fields() {
        match (name, field) {
            ("pad" | "out_pad", Field::Ints(it)) => *it = vec![0; 2 * axes].into(),
            ("stride" | "dilation", Field::Ints(it)) => *it = vec![1; axes].into(),
            ("scale32", Field::Flag(it)) => *it = true,
            (_, Field::DType(it)) => *it = DType::I32,
            (_, Field::NanMode(it)) => *it = NanMode::Propagate,
            (_, Field::RoundingMode(it)) => *it = RoundingMode::Single,
            (_, Field::ResizeMode(it)) => *it = ResizeMode::Nearest,
            _ => {}
        }
    }
    attr
}

/// Whether a field has a default so usual that printing it would be noise.
pub(super) fn goes_unsaid(name: &str, field: &Field<'_>) -> bool {
    match field {
        Field::NanMode(mode) => **mode == NanMode::Propagate,
        Field::Flag(set) => !**set && !matches!(name, "round" | "scale32"),
        _ => false,
    }
}

/// `element` is the type of any value that the field holds as raw bytes.
pub(super) fn print(field: &Field<'_>, element: DType, style: Style) -> String {
    let text = match field {
        Field::Int(it) => Some(it.to_string()),
        Field::Count(it) => Some(it.to_string()),
        Field::Flag(it) => Some(it.to_string()),
        Field::DType(it) => Some(it.to_string()),
        Field::NanMode(it) => Some(it.to_string()),
        Field::RoundingMode(it) => Some(it.to_string()),
        Field::ResizeMode(it) => Some(it.to_string()),
        Field::Ints(it) => it.0.as_ref().map(|items| format!("{items:?}")),
        Field::Text(it) => it.as_ref().map(|text| format!("{text:?}")),
        Field::Bytes(it) => it.0.as_ref().map(|bytes| {
            let number = literal::elements(element, bytes, 1, style).filter(|it| !it.is_empty());
            number.unwrap_or_else(|| literal::Hexadecimal(bytes, style).to_string())
        }),
    };
    text.unwrap_or_else(|| "none".into())
}

/// Parses any braces at the cursor into `fields`.
pub(super) fn parse(
    cursor: &mut Cursor<'_>,
    mut fields: Vec<(&'static str, Field<'_>)>,
    element: DType,
) -> Result<(), Error> {
    if !cursor.eat("{") {
        return Ok(());
    }
    cursor.list("}", |cursor| {
        let Some(index) = fields.iter().position(|(name, _)| cursor.eat_word(name)) else {
            let names = fields.iter().map(|(name, _)| format!("`{name}`, ")).collect::<String>();
            return Err(cursor.expected(&format!("one of {names}`}}`")));
        };
        cursor.expect("=")?;
        parse_value(cursor, fields.remove(index).1, element)
    })
}

fn parse_value(cursor: &mut Cursor<'_>, field: Field<'_>, element: DType) -> Result<(), Error> {
    match field {
        Field::Int(it) => *it = cursor.number()?,
        Field::Count(it) => *it = cursor.number()?,
        Field::Flag(it) => *it = literal::parse_one(cursor, DType::Bool)? != 0,
        Field::DType(it) => *it = cursor.word("a type", DType::from_name)?,
        Field::NanMode(it) => *it = cursor.word("`propagate` or `ignore`", NanMode::from_name)?,
        Field::RoundingMode(it) => {
            let modes = "`single_round`, `double_round` or `inexact_round`";
            *it = cursor.word(modes, RoundingMode::from_name)?;
        }
        Field::ResizeMode(it) => {
            *it = cursor.word("`nearest` or `bilinear`", ResizeMode::from_name)?
        }
        Field::Ints(it) if cursor.eat_word("none") => it.0 = None,
        Field::Bytes(it) if cursor.eat_word("none") => it.0 = None,
        Field::Text(it) if cursor.eat_word("none") => *it = None,
        Field::Text(it) => *it = Some(cursor.string()?.into()),
        Field::Ints(it) => {
            let mut items = Vec::new();
            cursor.expect("[")?;
            cursor.list("]", |cursor| cursor.number().map(|item| items.push(item)))?;
            *it = items.into();
        }
        Field::Bytes(it) if literal::at_hexadecimal(cursor) => {
            *it = literal::parse_hexadecimal(cursor)?.into();
        }
        Field::Bytes(it) => {
            *it = data::pack(element, [literal::parse_one(cursor, element)?]).into()
        }
    }
    Ok(())
}

/// A tensor's rarer fields, in types that [`Field`] can name.
#[derive(Default, PartialEq)]
pub(super) struct TensorFields {
    pub variable: bool,
    pub variable_name: crate::ir::Text,
    pub unranked: bool,
    pub scale_type: DType,
    pub scale_data: crate::ir::Bytes,
    pub block_shape: u32,
}

impl TensorFields {
    pub(super) fn fields(&mut self) -> Vec<(&'static str, Field<'_>)> {
        vec![
            ("variable", (&mut self.variable).into()),
            ("variable_name", (&mut self.variable_name).into()),
            ("unranked", (&mut self.unranked).into()),
            ("scale_type", (&mut self.scale_type).into()),
            ("scale_data", (&mut self.scale_data).into()),
            ("block_shape", (&mut self.block_shape).into()),
        ]
    }
}
