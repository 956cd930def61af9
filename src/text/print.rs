//! A whole model as text.

use std::fmt::{self, Write};

use super::fields::{self, TensorFields};
use super::line::{Name, data_of, shows_data, styled_line, type_of};
use super::{FORM_VERSION, Style};
use crate::ir::{
    Block, DType, HashMap, Model, Omitted, Op, SoftwareVersion, Value, ValueId, ValueKind,
};

pub(crate) fn print(model: &Model<'_>, style: Style) -> String {
    let mut printer = Printer { text: String::new(), style, omitting: Omitted::empty() };
    printer.model(model);
    printer.text
}

struct Printer {
    text: String,
    style: Style,
    /// What the last `omit` line said.
    omitting: Omitted,
}

impl Printer {
    fn line(&mut self, line: fmt::Arguments<'_>) {
        let _ = writeln!(self.text, "{line}");
    }

    /// Prints an `omit` line unless the last one already gives `omitted` for these `empty` fields.
    fn omit(&mut self, empty: Omitted, omitted: Omitted) {
        let needed = (self.omitting - empty) | (omitted & empty);
        if self.style == Style::Lossless && needed != self.omitting {
            self.omitting = needed;
            let names: Vec<_> = needed.iter_names().map(|(name, _)| name.to_lowercase()).collect();
            self.line(format_args!("{}", format!("omit {}", names.join(", ")).trim_end()));
        }
    }

    fn model(&mut self, model: &Model<'_>) {
        if self.style == Style::Lossless {
            self.line(format_args!("tir {FORM_VERSION}"));
            self.omit(model.empty_fields(), model.omitted);
            self.line(format_args!("tosa {}", model.version));
            if let Some(writer) = &model.writer {
                self.line(format_args!("writer {}", software_version(writer)));
            }
            if let Some(it) = &model.compatibility {
                let reader = it.min_reader.as_ref().map(software_version);
                let reader = reader.map(|it| format!(" reader {it}")).unwrap_or_default();
                self.line(format_args!("compatibility {}{reader}", it.features));
            }
        }
        let needs_headings = self.style == Style::Lossless || model.blocks().nth(1).is_some();
        for region in &model.regions {
            self.omit(region.empty_fields(), region.omitted);
            if needs_headings {
                self.line(format_args!("\nregion {:?}", region.name));
            }
            for block in &region.blocks {
                self.omit(block.empty_fields(), block.omitted);
                if needs_headings {
                    self.line(format_args!("block {:?}", block.name));
                }
                self.block(block);
            }
        }
    }

    fn block(&mut self, block: &Block<'_>) {
        let mut pending = declared_in_passing(block);
        let mut order = Vec::new();
        for id in block.value_ids() {
            if !pending[id.index()] && block[id].kind != ValueKind::Undeclared {
                self.declaration(&block[id]);
                order.push(id);
            }
        }
        for &id in &block.inputs {
            let (value, name) = (&block[id], Name(&block[id].name));
            if std::mem::take(&mut pending[id.index()]) {
                self.omit(value.empty_fields(), value.omitted);
                self.line(format_args!("input {name}: {}", type_of(value)));
                order.push(id);
            } else {
                self.line(format_args!("input {name}"));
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
            self.omit(empty, omitted);
            let line = styled_line(op, self.style, |it| Some(it) == declared).text;
            let location = self.location(&op);
            self.line(format_args!("{line}{location}"));
        }
        for &id in &block.outputs {
            self.line(format_args!("output {}", Name(&block[id].name)));
        }
        self.order(block, &order);
    }

    fn location(&self, op: &Op<'_>) -> String {
        let shown = self.style == Style::Lossless && !op.location.is_empty();
        if shown { format!(" loc {:?}", op.location) } else { String::new() }
    }

    fn declaration(&mut self, value: &Value<'_>) {
        let extras = value.extras.as_deref().cloned().unwrap_or_default();
        let mut given = TensorFields {
            variable: extras.variable,
            variable_name: Some(extras.variable_name.into()).filter(|it: &Box<str>| !it.is_empty()),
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
        self.omit(value.empty_fields(), value.omitted);
        let (name, data) = (Name(&value.name), data_of(value, self.style));
        self.line(format_args!("tensor {name}: {}{data}{fields}", type_of(value)));
    }

    /// Says how the file lists its tensors, if that is not the order they were `declared` in.
    fn order(&mut self, block: &Block<'_>, declared: &[ValueId]) {
        let in_order = |kind| declared.iter().filter(|&&id| block[id].kind == kind).is_sorted();
        if self.style == Style::Brief || in_order(ValueKind::Tensor) && in_order(ValueKind::Shape) {
            return;
        }
        let values = block.values.iter().filter(|it| it.kind != ValueKind::Undeclared);
        let names: Vec<_> = values.map(|it| Name(&it.name).to_string()).collect();
        for names in names.chunks(8) {
            self.line(format_args!("order {}", names.join(", ")));
        }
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
