//! Text to IR, a line at a time.

use std::borrow::Cow;

use super::cursor::Cursor;
use super::fields::{self, TensorFields};
use super::scope::Scope;
use super::{FORM_VERSION, literal, type_of};
use crate::Error;
use crate::format::MAX_OPERATORS;
use crate::ir::{
    Attr, Compatibility, DType, Extras, Model, Omitted, Op, OpKind, Region, SoftwareVersion, Value,
    ValueId, ValueKind, Version, data,
};

/// The most bytes that all the `...` of one file may stand for.
const MAX_REPEATED_BYTES: u64 = 512 << 20;

pub(crate) fn parse(text: &str) -> Result<Model<'_>, Error> {
    let mut parser = Parser::default();
    let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
    for (index, line) in lines.enumerate() {
        let mut cursor = Cursor::new(index + 1, line);
        if !cursor.at_end() {
            parser.statement(&mut cursor)?;
        }
        if !cursor.at_end() {
            return Err(cursor.expected("the end of the line"));
        }
    }
    parser.close_block()?;
    let mut model = parser.model;
    model.omitted &= model.empty_fields();
    model.regions.iter_mut().for_each(|region| region.omitted &= region.empty_fields());
    Ok(model)
}

#[derive(Default)]
struct Parser<'a> {
    model: Model<'a>,
    scope: Option<Scope<'a>>,
    /// What the last `omit` line said.
    omitting: Omitted,
    repeated_bytes: u64,
    /// Operators, and values, in the blocks closed so far.
    closed: usize,
}

impl<'a> Parser<'a> {
    fn statement(&mut self, cursor: &mut Cursor<'a>) -> Result<(), Error> {
        if cursor.at("%") {
            self.op(cursor)?;
        } else if cursor.eat_word("tir") {
            let known = format!(
                "version {FORM_VERSION} of the text form (a later one needs a newer tosa-u55)"
            );
            cursor.word(&known, |word| (word.parse() == Ok(FORM_VERSION)).then_some(()))?;
        } else if cursor.eat_word("tosa") {
            let [major, minor, patch] = version(cursor)?;
            self.model.version = Version { major, minor, patch, draft: cursor.eat_word("draft") };
            self.model.omitted = self.omitting;
        } else if cursor.eat_word("writer") {
            self.model.writer = Some(software_version(cursor)?);
        } else if cursor.eat_word("compatibility") {
            let features = cursor.number()?;
            let min_reader =
                cursor.eat_word("reader").then(|| software_version(cursor)).transpose()?;
            self.model.compatibility = Some(Compatibility { min_reader, features });
        } else if cursor.eat_word("omit") {
            self.omitting = Omitted::empty();
            separated(cursor, |cursor| {
                let field = |word: &str| Omitted::from_name(&word.to_ascii_uppercase());
                cursor.word("the name of a field", field).map(|field| self.omitting |= field)
            })?;
        } else if cursor.eat_word("region") {
            self.close_block()?;
            let region =
                Region { name: cursor.string()?, blocks: Vec::new(), omitted: self.omitting };
            self.model.regions.push(region);
        } else if cursor.eat_word("block") {
            self.close_block()?;
            self.open_block(cursor.string()?, self.omitting);
        } else if cursor.eat_word("tensor") {
            self.tensor(cursor)?;
        } else if cursor.eat_word("input") {
            separated(cursor, |it| {
                self.definition(it).map(|id| self.scope().block.inputs.push(id))
            })?;
        } else if cursor.eat_word("output") {
            separated(cursor, |it| self.operand(it).map(|id| self.scope().block.outputs.push(id)))?;
        } else if cursor.eat_word("order") {
            separated(cursor, |it| {
                let at = *it;
                it.name().map(|name| self.scope().order_next(name, at))
            })?;
        } else if OpKind::from_name(cursor.peek_word()).is_some() {
            self.op(cursor)?;
        } else {
            return Err(
                cursor.expected("a statement of the TOSA text form, such as `%y: i8[4] = ...`")
            );
        }
        self.require_within_limit()
    }

    fn require_within_limit(&self) -> Result<(), Error> {
        let open =
            self.scope.as_ref().map_or(0, |it| it.block.ops.len().max(it.block.values.len()));
        if (self.closed + open).max(self.model.regions.len()) > MAX_OPERATORS {
            return Err(crate::format::too_many_operators());
        }
        Ok(())
    }

    /// The open block. Without `region` or `block` lines, it is named after its region or `main`.
    fn scope(&mut self) -> &mut Scope<'a> {
        if self.scope.is_none() {
            let name = self.model.regions.last().map_or("main".into(), |it| it.name.clone());
            self.open_block(name, Omitted::empty());
        }
        self.scope.get_or_insert_default()
    }

    fn open_block(&mut self, name: Cow<'a, str>, omitted: Omitted) {
        if self.model.regions.is_empty() {
            self.model.regions.push(Region { name: "main".into(), ..Region::default() });
        }
        let block = &mut self.scope.insert(Scope::default()).block;
        (block.name, block.omitted) = (name, omitted);
    }

    fn close_block(&mut self) -> Result<(), Error> {
        if let (Some(scope), Some(region)) = (self.scope.take(), self.model.regions.last_mut()) {
            self.closed += scope.block.ops.len().max(scope.block.values.len()).max(1);
            region.blocks.push(scope.finish()?);
        }
        Ok(())
    }

    fn tensor(&mut self, cursor: &mut Cursor<'a>) -> Result<(), Error> {
        let name = cursor.name()?;
        cursor.expect(":")?;
        let mut value = typed(cursor, name)?;
        self.data(cursor, &mut value, true)?;
        let mut given = TensorFields::default();
        if value.kind == ValueKind::Tensor {
            fields::parse(cursor, given.fields(), DType::default())?;
        }
        let extras = Extras {
            variable: given.variable,
            variable_name: String::from(given.variable_name.unwrap_or_default()).into(),
            unranked: given.unranked,
            external: false,
            scale_type: given.scale_type,
            scale_data: given.scale_data.to_vec().into(),
            block_shape: given.block_shape,
        };
        value.extras = extras.boxed();
        let value = self.with_omissions(value);
        self.scope().declare_anew(value);
        Ok(())
    }

    fn with_omissions(&self, value: Value<'a>) -> Value<'a> {
        Value { omitted: self.omitting & value.empty_fields(), ..value }
    }

    /// An input or a result: a name, with a type unless another line declares it.
    fn definition(&mut self, cursor: &mut Cursor<'a>) -> Result<ValueId, Error> {
        let at = *cursor;
        let value = name_and_type(cursor)?;
        self.define(value, at)
    }

    fn define(&mut self, value: Value<'a>, at: Cursor<'a>) -> Result<ValueId, Error> {
        self.require_within_limit()?;
        if value.kind == ValueKind::Undeclared {
            return Ok(self.scope().mention(value.name));
        }
        let value = self.with_omissions(value);
        self.scope().declare(value, at)
    }

    /// `%x`, `%x: i8[4]`, or a constant such as `i8[2](1, 2)`, `i8(0)` or `shape(1, 4)`.
    fn operand(&mut self, cursor: &mut Cursor<'a>) -> Result<ValueId, Error> {
        let at = *cursor;
        if cursor.at("%") {
            self.require_within_limit()?;
            return Ok(match name_and_type(cursor)? {
                bare if bare.kind == ValueKind::Undeclared => self.scope().mention(bare.name),
                typed => self.scope().annotate(typed, at),
            });
        }
        let mut value =
            element_type(cursor, Cow::default()).map_err(|_| at.expected("an operand"))?;
        let has_dims = cursor.at("[");
        if has_dims {
            dims(cursor, &mut value)?;
        }
        if !self.data(cursor, &mut value, has_dims)? {
            return Err(cursor.expected("the constant's values, as in `(1, 2)`"));
        }
        self.require_within_limit()?;
        Ok(self.scope().inline_constant(value))
    }

    /// Reads any data at the cursor. Without `has_dims`, the value takes the data's length.
    fn data(
        &mut self,
        cursor: &mut Cursor<'a>,
        value: &mut Value<'a>,
        has_dims: bool,
    ) -> Result<bool, Error> {
        let at = *cursor;
        if has_dims && literal::at_hexadecimal(cursor) {
            value.data = literal::parse_hexadecimal(cursor)?.into();
            return Ok(true);
        }
        if !cursor.eat("(") {
            return Ok(false);
        }
        let (elements, repeats) = literal::parse_list(cursor, value.dtype)?;
        if !has_dims {
            value.dims.push(elements.len() as i32);
        }
        if let Some(count) = value.element_count().filter(|&it| it < elements.len() as u64)
            && !repeats
        {
            let (given, holder) = (elements.len(), type_of(value));
            return Err(at.error(format!("{holder} holds {count} values, but here are {given}")));
        }
        value.data = if repeats {
            let bytes = value.byte_len().ok_or_else(|| at.error("`...` needs a static shape"))?;
            self.repeated_bytes = self.repeated_bytes.saturating_add(bytes);
            if self.repeated_bytes > MAX_REPEATED_BYTES {
                return Err(
                    at.error("the `...` of this file stand for more than the limit of 512 MiB")
                );
            }
            literal::repeat(value.dtype, &elements, value.element_count().unwrap_or(0)).into()
        } else {
            data::pack(value.dtype, elements).into()
        };
        Ok(true)
    }

    fn op(&mut self, cursor: &mut Cursor<'a>) -> Result<(), Error> {
        let mut results = Vec::new();
        if cursor.at("%") {
            cursor.list("=", |cursor| {
                let at = *cursor;
                name_and_type(cursor).map(|value| results.push((value, at)))
            })?;
        }
        let kind = cursor.word("the name of an operator", OpKind::from_name)?;
        let mut op = Op::new(kind, Attr::Empty {}, &[], &[]);
        let has_data = match (kind, &mut results[..]) {
            (OpKind::Const | OpKind::ConstShape, [(value, _)])
                if value.kind != ValueKind::Undeclared =>
            {
                self.data(cursor, value, true)?
            }
            _ => false,
        };
        let word = cursor.peek_word();
        let ends = cursor.at("{") || ["as", "loc"].iter().any(|it| it.eq_ignore_ascii_case(word));
        if !has_data && !ends {
            separated(cursor, |cursor| self.operand(cursor).map(|id| op.inputs.push(id)))?;
        }
        for (value, at) in results {
            op.outputs.push(self.define(value, at)?);
        }
        if cursor.eat_word("as") {
            let tag = |word| OpKind::from_name(word).filter(|it| !matches!(it, OpKind::Unknown(_)));
            let named = !cursor.eat_word("none");
            op.attr_tag = named.then(|| cursor.word("an operator or `none`", tag)).transpose()?;
        } else if let OpKind::Unknown(_) = kind {
            return Err(cursor.expected("`as none`, since an unknown operator has no attribute"));
        }
        op.attr = op.attr_tag.map_or(Attr::Empty {}, fields::default_attr);
        let element = op.outputs.first().map(|&id| self.scope().block[id].dtype);
        fields::parse(cursor, op.attr.fields(), element.unwrap_or_default())?;
        if cursor.eat_word("loc") {
            op.location = cursor.string()?;
        }
        op.omitted = self.omitting & op.empty_fields();
        if op.omitted.contains(Omitted::LOCATION) {
            op.omitted -= Omitted::LOCATION_TEXT;
        }
        self.scope().block.add_op(op);
        Ok(())
    }
}

/// Calls `item` for each entry of a comma-separated list, which may be empty.
fn separated<'a>(
    cursor: &mut Cursor<'a>,
    mut item: impl FnMut(&mut Cursor<'a>) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut more = !cursor.at_end();
    while more {
        item(cursor)?;
        more = cursor.eat(",");
    }
    Ok(())
}

/// An undeclared value if no type follows the name.
fn name_and_type<'a>(cursor: &mut Cursor<'a>) -> Result<Value<'a>, Error> {
    let name = cursor.name()?;
    if cursor.eat(":") { typed(cursor, name) } else { Ok(Value::undeclared(name)) }
}

fn typed<'a>(cursor: &mut Cursor<'a>, name: Cow<'a, str>) -> Result<Value<'a>, Error> {
    let mut value = element_type(cursor, name)?;
    dims(cursor, &mut value)?;
    Ok(value)
}

fn element_type<'a>(cursor: &mut Cursor<'a>, name: Cow<'a, str>) -> Result<Value<'a>, Error> {
    if cursor.eat_word("shape") {
        return Ok(Value { kind: ValueKind::Shape, ..Value::tensor(name, DType::Shape, &[]) });
    }
    Ok(Value::tensor(name, cursor.word("a type such as `i8` or `bool`", DType::from_name)?, &[]))
}

fn dims<'a>(cursor: &mut Cursor<'a>, value: &mut Value<'a>) -> Result<(), Error> {
    let at = *cursor;
    cursor.expect("[")?;
    cursor.list("]", |cursor| {
        value.dims.push(if cursor.eat("?") { -1 } else { cursor.number()? });
        Ok(())
    })?;
    if value.kind == ValueKind::Shape && value.rank() != 1 {
        return Err(at.error("a shape's type gives its length alone, as in `shape[4]`"));
    }
    Ok(())
}

fn version(cursor: &mut Cursor<'_>) -> Result<[i32; 3], Error> {
    cursor.word("a version such as 1.0.0", |word| {
        let mut numbers = word.split('.').map(|it| it.parse().ok());
        let version = [numbers.next()??, numbers.next()??, numbers.next().unwrap_or(Some(0))?];
        numbers.next().is_none().then_some(version)
    })
}

fn software_version(cursor: &mut Cursor<'_>) -> Result<SoftwareVersion, Error> {
    let [major, minor, micro] = version(cursor)?;
    let modifier = cursor.at("\"").then(|| cursor.string()).transpose()?.map(Into::into);
    Ok(SoftwareVersion { major, minor, micro, modifier })
}
