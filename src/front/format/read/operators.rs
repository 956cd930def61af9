//! Reads the operators of every block.

use smallvec::SmallVec;

use super::allowance::{Reader, Result, Stop};
use crate::format::attributes;
use crate::format::generated::tosa::{
    OpLocation, TosaBasicBlock, TosaGraph, TosaOperator, TosaRegion,
};
use crate::format::table::{List, Table};
use crate::ir::{Attr, Omitted, Op, OpKind};

/// A block's operators, before they have operands and results.
pub(super) struct Operators<'a> {
    pub ops: Vec<Op<'a>>,
    /// What each operator calls its operands and its results.
    pub names: Vec<[List; 2]>,
    pub is_omitted: bool,
}

impl<'a> Reader<'a> {
    /// One entry for each block, in file order.
    pub(super) fn operators(&mut self, graph: Table<'a>) -> Result<Vec<Operators<'a>>> {
        let (file, mut blocks) = (self.bytes, Vec::new());
        for region in graph.list(TosaGraph::VT_REGIONS)?.unwrap_or_default().entries(file) {
            let region = Table::at(file, region)?;
            self.visit(region)?;
            for block in region.list(TosaRegion::VT_BLOCKS)?.unwrap_or_default().entries(file) {
                blocks.push(self.operators_of(Table::at(file, block)?)?);
            }
        }
        Ok(blocks)
    }

    fn operators_of(&mut self, block: Table<'a>) -> Result<Operators<'a>> {
        self.visit(block)?;
        let stored = block.list(TosaBasicBlock::VT_OPERATORS)?;
        let count = stored.unwrap_or_default().len();
        // A block costs as much memory as an operator, even when it is empty.
        self.count(count + 1, 0)?;
        let mut read = Operators {
            ops: Vec::with_capacity(count),
            names: Vec::with_capacity(count),
            is_omitted: stored.is_none(),
        };
        let mut last_location = "";
        for op in stored.unwrap_or_default().entries(self.bytes) {
            self.op(Table::at(self.bytes, op)?, &mut last_location, &mut read)?;
        }
        Ok(read)
    }

    fn op(
        &mut self,
        it: Table<'a>,
        last_location: &mut &'a str,
        read: &mut Operators<'a>,
    ) -> Result<()> {
        self.known_up_to(TosaOperator::VT_LOCATION, it, "an operator")?;
        let (attr_tag, attr) = self.attr(it)?;
        let location = it.table(TosaOperator::VT_LOCATION)?;
        let text = location.map(|it| self.location(it, last_location)).transpose()?.flatten();
        let inputs = self.names(it, TosaOperator::VT_INPUTS)?;
        let outputs = self.names(it, TosaOperator::VT_OUTPUTS)?;
        read.names.push([inputs.unwrap_or_default(), outputs.unwrap_or_default()]);
        read.ops.push(Op {
            kind: OpKind::from_wire(it.u32(TosaOperator::VT_OP)?),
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
        });
        Ok(())
    }

    fn location(&mut self, it: Table<'a>, last: &mut &'a str) -> Result<Option<&'a str>> {
        self.known_up_to(OpLocation::VT_TEXT, it, "a location")?;
        let Some(text) = it.text(OpLocation::VT_TEXT)? else { return Ok(None) };
        self.scan(text.len())?;
        // The operators of one repair share a location, and are written back that way.
        if !std::ptr::eq(text, *last) {
            *last = text;
            self.borrow(text.len())?;
        }
        Ok(Some(text))
    }

    fn attr(&mut self, op: Table<'a>) -> Result<(Option<OpKind>, Attr)> {
        let tag = op.scalar(TosaOperator::VT_ATTRIBUTE_TYPE)?;
        if tag.is_some() != op.position(TosaOperator::VT_ATTRIBUTE).is_some() {
            return Err(Stop::Damaged);
        }
        let Some([tag @ 1..=u8::MAX]) = tag else { return Ok((None, Attr::Empty {})) };
        let kind = OpKind::from_wire(tag.into());
        if let OpKind::Unknown(_) = kind {
            self.cannot_carry(format!("an attribute of unknown kind {tag}"));
            return Ok((Some(kind), Attr::Empty {}));
        }
        let table = op.table(TosaOperator::VT_ATTRIBUTE)?.ok_or(Stop::Damaged)?;
        let mut attr = kind.blank_attr();
        let last = attributes::read(&mut attr, table)?;
        self.known_up_to(last, table, "an attribute")?;
        self.spend(attributes::weight(&attr))?;
        Ok((Some(kind), attr))
    }
}
