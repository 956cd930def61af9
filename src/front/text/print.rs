//! A whole model as text.

use std::fmt::{self, Write};

use super::fields::{self, TensorFields};
use super::line::{Data, Name, shows_data, styled_line, type_of};
use super::{FORM_VERSION, Style};
use crate::ir::{
    Block, DType, HashMap, Model, Omitted, OpView, SoftwareVersion, Value, ValueId, ValueKind,
};

/// Displays a model a line at a time, so that the whole text need not be in memory.
pub(crate) struct Listing<'a>(pub &'a Model<'a>, pub Style);

impl fmt::Display for Listing<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        Printer { out, style: self.1, omitting: Omitted::empty() }.model(self.0)
    }
}

struct Printer<'a> {
    out: &'a mut dyn Write,
    style: Style,
    /// What the last `omit` line said.
    omitting: Omitted,
}

impl Printer<'_> {
    /// Prints an `omit` line unless the last one already gives `omitted` for these `empty` fields.
    fn omit(&mut self, empty: Omitted, omitted: Omitted) -> fmt::Result {
        let needed = (self.omitting - empty) | (omitted & empty);
        if self.style == Style::Lossless && needed != self.omitting {
            self.omitting = needed;
            let names: Vec<_> = needed.iter_names().map(|(name, _)| name.to_lowercase()).collect();
            writeln!(self.out, "{}", format!("omit {}", names.join(", ")).trim_end())?;
        }
        Ok(())
    }

    fn model(&mut self, model: &Model<'_>) -> fmt::Result {
        if self.style == Style::Lossless {
            writeln!(self.out, "tir {FORM_VERSION}")?;
            self.omit(model.empty_fields(), model.omitted)?;
            writeln!(self.out, "tosa {}", model.version)?;
            if let Some(writer) = &model.writer {
                writeln!(self.out, "writer {}", software_version(writer))?;
            }
            if let Some(it) = &model.compatibility {
                let reader = it.min_reader.as_ref().map(software_version);
                let reader = reader.map(|it| format!(" reader {it}")).unwrap_or_default();
                writeln!(self.out, "compatibility {}{reader}", it.features)?;
            }
        }
        let needs_headings = self.style == Style::Lossless || model.blocks().nth(1).is_some();
        for region in &model.regions {
            self.omit(region.empty_fields(), region.omitted)?;
            if needs_headings {
                writeln!(self.out, "\nregion {:?}", region.name)?;
            }
            for block in &region.blocks {
                self.omit(block.empty_fields(), block.omitted)?;
                if needs_headings {
                    writeln!(self.out, "block {:?}", block.name)?;
                }
                self.block(block)?;
            }
        }
        Ok(())
    }

    fn block(&mut self, block: &Block<'_>) -> fmt::Result {
        let mut pending = declared_in_passing(block);
        let mut order = Vec::new();
        for id in block.value_ids() {
            if !pending[id.index()] && block[id].kind != ValueKind::Undeclared {
                self.declaration(&block[id])?;
                order.push(id);
            }
        }
        for &id in &block.inputs {
            let (value, name) = (&block[id], Name(&block[id].name));
            if std::mem::take(&mut pending[id.index()]) {
                self.omit(value.empty_fields(), value.omitted)?;
                writeln!(self.out, "input {name}: {}", type_of(value))?;
                order.push(id);
            } else {
                writeln!(self.out, "input {name}")?;
            }
        }
        for id in block.op_ids() {
            let op = block.view(id);
            let declared = op.outputs.first().copied().filter(|it| pending[it.index()]);
            let (mut empty, mut omitted) = (op.empty_fields(), op.omitted);
            if let Some(result) = declared {
                pending[result.index()] = false;
                order.push(result);
                empty |= block[result].empty_fields();
                omitted |= block[result].omitted;
            }
            self.omit(empty, omitted)?;
            self.op(op, declared)?;
        }
        for &id in &block.outputs {
            writeln!(self.out, "output {}", Name(&block[id].name))?;
        }
        self.order(block, &order)
    }

    fn op(&mut self, op: OpView<'_>, declared: Option<ValueId>) -> fmt::Result {
        let lossless = self.style == Style::Lossless;
        let line = styled_line(op, self.style, |it| Some(it) == declared);
        let (start, rest) = line.text.split_at(line.kind.end);
        self.out.write_str(start)?;
        if lossless && declared.is_some() && shows_data(op) {
            write!(self.out, "{}", Data(op.output(), self.style))?;
        }
        self.out.write_str(rest)?;
        if lossless && !op.location.is_empty() {
            write!(self.out, " loc {:?}", op.location)?;
        }
        writeln!(self.out)
    }

    fn declaration(&mut self, value: &Value<'_>) -> fmt::Result {
        let extras = value.extras.as_deref().cloned().unwrap_or_default();
        let mut given = TensorFields {
            variable: extras.variable,
            variable_name: Some(extras.variable_name).filter(|it| !it.is_empty()).map(Into::into),
            unranked: extras.unranked,
            scale_type: extras.scale_type,
            block_shape: extras.block_shape,
            ..TensorFields::default()
        };
        if !extras.scale_data.is_empty() {
            given.scale_data = extras.scale_data.into_owned().into();
        }
        let mut defaults = TensorFields::default();
        let text = |field: &_| fields::print(field, DType::default(), self.style);
        let fields: Vec<_> = std::iter::zip(given.fields(), defaults.fields())
            .filter(|((_, given), (_, default))| text(given) != text(default))
            .map(|((name, given), _)| format!("{name} = {}", text(&given)))
            .collect();
        let fields =
            if fields.is_empty() { String::new() } else { format!(" {{{}}}", fields.join(", ")) };
        self.omit(value.empty_fields(), value.omitted)?;
        let (name, data) = (Name(&value.name), Data(value, self.style));
        writeln!(self.out, "tensor {name}: {}{data}{fields}", type_of(value))
    }

    /// Says how the file lists its tensors, if that is not the order they were `declared` in.
    fn order(&mut self, block: &Block<'_>, declared: &[ValueId]) -> fmt::Result {
        let in_order = |kind| declared.iter().filter(|&&id| block[id].kind == kind).is_sorted();
        if self.style == Style::Brief || in_order(ValueKind::Tensor) && in_order(ValueKind::Shape) {
            return Ok(());
        }
        let values = block.values.iter().filter(|it| it.kind != ValueKind::Undeclared);
        let names: Vec<_> = values.map(|it| Name(&it.name).to_string()).collect();
        for names in names.chunks(8) {
            writeln!(self.out, "order {}", names.join(", "))?;
        }
        Ok(())
    }
}

/// The values that an `input` line or their operator's line can declare in full. The rest get a
/// `tensor` line each.
fn declared_in_passing(block: &Block<'_>) -> Vec<bool> {
    let mut uses_of_name: HashMap<&str, u32> = HashMap::default();
    for value in &block.values {
        *uses_of_name.entry(&value.name).or_default() += 1;
    }
    let mut verdicts = vec![None; block.values.len()];
    let mut first_mention = |id: ValueId, data_fits: bool, alone: bool| {
        let value = &block[id];
        let plain = value.extras.is_none()
            && value.kind != ValueKind::Undeclared
            && uses_of_name[&*value.name] == 1;
        verdicts[id.index()].get_or_insert(plain && alone && (data_fits || value.data.is_empty()));
    };
    block.inputs.iter().for_each(|&id| first_mention(id, false, true));
    for op in block.op_ids().map(|id| block.view(id)) {
        op.outputs.iter().for_each(|&id| first_mention(id, shows_data(op), op.outputs.len() == 1));
    }
    verdicts.into_iter().map(|it| it.unwrap_or(false)).collect()
}

fn software_version(it: &SoftwareVersion) -> String {
    let modifier = it.modifier.as_ref().map(|it| format!(" {it:?}")).unwrap_or_default();
    format!("{}.{}.{}{modifier}", it.major, it.minor, it.micro)
}
