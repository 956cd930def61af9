//! Reads the operators of every block.

use flatbuffers::{Table, VOffsetT};
use smallvec::SmallVec;

use super::{Names, Reader, wire};
use crate::Error;
use crate::format::attributes;
use crate::ir::{Attr, Omitted, Op, OpKind};

/// A block's operators, before they have operands and results.
pub(super) struct Operators<'a> {
    pub ops: Vec<Op<'a>>,
    /// What each operator calls its operands and its results.
    pub names: Vec<[Names<'a>; 2]>,
    pub is_omitted: bool,
}

impl<'a> Reader<'a> {
    /// One entry for each block, in file order.
    pub(super) fn operators(
        &mut self,
        graph: wire::OperatorsOfGraph<'a>,
    ) -> Result<Vec<Operators<'a>>, Error> {
        let regions = graph.regions().unwrap_or_default().iter();
        let blocks = regions.flat_map(|region| region.blocks().unwrap_or_default());
        blocks.map(|block| self.operators_of(block)).collect()
    }

    fn operators_of(&mut self, block: wire::OperatorsOfBlock<'a>) -> Result<Operators<'a>, Error> {
        let stored = block.operators().unwrap_or_default();
        // A block costs as much memory as an operator, even when it is empty.
        self.count(stored.len() + 1, 0)?;
        let (mut ops, mut names) =
            (Vec::with_capacity(stored.len()), Vec::with_capacity(stored.len()));
        let mut last_location = "";
        for op in stored {
            ops.push(self.op(op, &mut last_location)?);
            names.push([self.names(op.inputs())?, self.names(op.outputs())?]);
        }
        Ok(Operators { ops, names, is_omitted: block.operators().is_none() })
    }

    fn op(
        &mut self,
        it: wire::TosaOperator<'a>,
        last_location: &mut &'a str,
    ) -> Result<Op<'a>, Error> {
        self.known_up_to(wire::TosaOperator::VT_LOCATION, it._tab, "an operator");
        let (inputs, outputs) = (it.inputs(), it.outputs());
        let tag = it.attribute_type().0;
        let attr_tag = (tag != 0).then(|| OpKind::from_wire(tag.into()));
        let attr = match attr_tag {
            None => Attr::Empty {},
            // The verifier skipped this payload, so it must not be followed.
            Some(OpKind::Unknown(tag)) => {
                self.cannot_carry(format!("an attribute of unknown kind {tag}"));
                Attr::Empty {}
            }
            Some(known) => self.attr(known, it.attribute())?,
        };
        let location = it.location();
        if let Some(location) = location {
            self.known_up_to(wire::OpLocation::VT_TEXT, location._tab, "a location");
        }
        let text = location.and_then(|it| it.text());
        // The operators of one repair share a location, and are written back that way.
        if text.is_some_and(|text| !std::ptr::eq(text, *last_location)) {
            *last_location = self.text(text)?;
        }
        Ok(Op {
            kind: OpKind::from_wire(it.op().0),
            attr_tag,
            attr,
            inputs: SmallVec::new(),
            outputs: SmallVec::new(),
            location: text.unwrap_or_default().into(),
            origin: None,
            omitted: Omitted::INPUTS.when(inputs.is_none())
                | Omitted::OUTPUTS.when(outputs.is_none())
                | Omitted::LOCATION.when(location.is_none())
                | Omitted::LOCATION_TEXT.when(location.is_some() && text.is_none()),
        })
    }

    fn attr(&mut self, tag: OpKind, table: Option<Table<'a>>) -> Result<Attr, Error> {
        let blank = tag.blank_attr();
        let Some(table) = table else { return Ok(blank) };
        // SAFETY: the verifier checked the table as the union member `tag`. The operator table
        // gives the same fields for that tag as the schema, which `attribute_tags_agree` tests.
        let (attr, fields) = unsafe { attributes::read(&blank, table) };
        self.known_up_to(2 + 2 * fields as VOffsetT, table, "an attribute");
        self.spend(attributes::weight(&attr))?;
        Ok(attr)
    }
}
