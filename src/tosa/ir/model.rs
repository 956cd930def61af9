//! Models, regions, blocks and operators.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Index, IndexMut};

use smallvec::SmallVec;

use super::value::owned;
use super::{Attr, Import, Omitted, OpKind, Value, ValueId};
use crate::parallel;

/// A TOSA model. Names and constants stay borrowed from the bytes it was loaded from.
///
/// Any model that parses can be held, valid or not: [`check`](fn@crate::check) says what is wrong.
#[derive(Clone, Default, PartialEq)]
pub struct Model<'a> {
    pub(crate) version: Version,
    pub(crate) writer: Option<SoftwareVersion>,
    pub(crate) compatibility: Option<Compatibility>,
    pub(crate) regions: Vec<Region<'a>>,
    /// What the file holds that this version cannot carry. Writing is refused unless it is empty.
    pub(crate) uncarried: Vec<String>,
    pub(crate) omitted: Omitted,
    pub(crate) import: Import<'a>,
}

/// The version of TOSA that a file claims.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Version {
    pub major: i32,
    pub minor: i32,
    pub patch: i32,
    pub draft: bool,
}

/// A version of Arm's serialization library.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SoftwareVersion {
    pub major: i32,
    pub minor: i32,
    pub micro: i32,
    pub modifier: Option<String>,
}

/// What a reader needs in order to open the file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Compatibility {
    pub min_reader: Option<SoftwareVersion>,
    pub features: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Region<'a> {
    pub name: Cow<'a, str>,
    pub blocks: Vec<Block<'a>>,
    pub omitted: Omitted,
}

/// Where a block is in its model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct BlockId {
    pub region: u32,
    pub block: u32,
}

/// One graph. Its operators are in file order, which need not be an order of execution.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Block<'a> {
    pub name: Cow<'a, str>,
    pub ops: Vec<Op<'a>>,
    pub values: Vec<Value<'a>>,
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<ValueId>,
    pub omitted: Omitted,
}

/// An operator's index in its block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct OpId(pub(crate) u32);

impl OpId {
    pub(crate) const fn index(self) -> usize {
        self.0 as usize
    }
}

/// An operator in a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Site {
    pub block: BlockId,
    pub op: OpId,
}

/// The fields keep their order, so that a walk along the edges reads only the first 64 bytes.
#[derive(Clone, Debug, PartialEq)]
#[repr(C)]
pub(crate) struct Op<'a> {
    pub kind: OpKind,
    pub inputs: SmallVec<[ValueId; 6]>,
    pub outputs: SmallVec<[ValueId; 4]>,
    /// The operator whose attribute `attr` is: `kind` in a sound file, `None` if there is none.
    pub attr_tag: Option<OpKind>,
    pub attr: Attr,
    /// The exporter's note of where the operator came from; may be empty.
    pub location: Cow<'a, str>,
    /// The operator of the user's model that this one stands for. Every pass hands it on; no file
    /// stores it. It is `None` until [`Model::mark_origins`].
    pub origin: Option<Site>,
    pub omitted: Omitted,
}

impl Op<'_> {
    pub(crate) fn new(kind: OpKind, attr: Attr, inputs: &[ValueId], outputs: &[ValueId]) -> Self {
        Self {
            kind,
            attr_tag: Some(kind),
            attr,
            inputs: SmallVec::from_slice(inputs),
            outputs: SmallVec::from_slice(outputs),
            location: Cow::Borrowed(""),
            origin: None,
            omitted: Omitted::empty(),
        }
    }
}

impl<'a> Block<'a> {
    pub(crate) fn add_value(&mut self, value: Value<'a>) -> ValueId {
        self.values.push(value);
        ValueId(self.values.len() as u32 - 1)
    }

    pub(crate) fn add_op(&mut self, op: Op<'a>) -> OpId {
        self.ops.push(op);
        OpId(self.ops.len() as u32 - 1)
    }

    pub(crate) fn op_ids(&self) -> impl DoubleEndedIterator<Item = OpId> + use<> {
        (0..self.ops.len() as u32).map(OpId)
    }

    pub(crate) fn value_ids(&self) -> impl DoubleEndedIterator<Item = ValueId> + use<> {
        (0..self.values.len() as u32).map(ValueId)
    }

    /// Keeps only the operators in `order`, which has none twice.
    pub(crate) fn keep_ops(&mut self, order: impl IntoIterator<Item = OpId>) {
        keep_in_order(&mut self.ops, &order.into_iter().map(OpId::index).collect::<Vec<_>>());
    }

    /// Keeps only the values in `order`, each at its first place there, and renumbers every use.
    /// `order` must cover the values that operators and ports name.
    pub(crate) fn keep_values(&mut self, order: impl IntoIterator<Item = ValueId>) {
        let (mut kept, mut new_ids) = (Vec::new(), vec![None; self.values.len()]);
        for id in order {
            new_ids[id.index()].get_or_insert_with(|| {
                kept.push(id.index());
                ValueId(kept.len() as u32 - 1)
            });
        }
        let Self { ops, values, inputs, outputs, .. } = self;
        let renumber = |ids: &mut [ValueId]| {
            for id in ids {
                *id = new_ids[id.index()].expect("a value in use is kept");
            }
        };
        renumber(inputs);
        renumber(outputs);
        parallel::join(
            ops.len(),
            || keep_in_order(values, &kept),
            || {
                for op in ops {
                    renumber(&mut op.inputs);
                    renumber(&mut op.outputs);
                }
            },
        );
    }
}

/// Most often the order is the one that the items have, and they can stay in their memory.
fn keep_in_order<T>(items: &mut Vec<T>, order: &[usize]) {
    if !order.is_sorted() {
        let mut old: Vec<_> = items.drain(..).map(Some).collect();
        items.extend(order.iter().filter_map(|&index| old[index].take()));
    } else if order.len() < items.len() {
        let (mut kept, mut indices) = (order.iter().peekable(), 0..);
        items.retain(|_| indices.next().is_some_and(|index| kept.next_if_eq(&&index).is_some()));
    }
}

impl<'a> Model<'a> {
    /// A TOSA 1.0 model of one graph.
    pub(crate) fn of_block(block: Block<'a>) -> Self {
        let main = Region { name: "main".into(), blocks: vec![block], ..Region::default() };
        Self { regions: vec![main], ..Self::default() }
    }

    /// This model with copies of whatever it borrowed.
    pub(crate) fn detached(self) -> Model<'static> {
        let op = |op: Op<'_>| {
            let Op { kind, attr_tag, attr, inputs, outputs, location, origin, omitted } = op;
            Op { kind, attr_tag, attr, inputs, outputs, location: owned(location), origin, omitted }
        };
        let block = |it: Block<'_>| Block {
            name: owned(it.name),
            ops: it.ops.into_iter().map(op).collect(),
            values: it.values.into_iter().map(Value::detached).collect(),
            inputs: it.inputs,
            outputs: it.outputs,
            omitted: it.omitted,
        };
        let region = |it: Region<'_>| Region {
            name: owned(it.name),
            blocks: it.blocks.into_iter().map(block).collect(),
            omitted: it.omitted,
        };
        let Self { version, writer, compatibility, regions, uncarried, omitted, import } = self;
        let regions = regions.into_iter().map(region).collect();
        Model {
            version,
            writer,
            compatibility,
            regions,
            uncarried,
            omitted,
            import: import.detached(),
        }
    }

    /// Makes each operator its own origin, unless it has one.
    pub(crate) fn mark_origins(&mut self) {
        for (blocks, region) in self.regions.iter_mut().map(|it| &mut it.blocks).zip(0..) {
            for (ops, block) in blocks.iter_mut().map(|it| &mut it.ops).zip(0..) {
                for (op, id) in ops.iter_mut().zip((0..).map(OpId)) {
                    op.origin.get_or_insert(Site { block: BlockId { region, block }, op: id });
                }
            }
        }
    }

    pub(crate) fn blocks(&self) -> impl Iterator<Item = (BlockId, &Block<'a>)> {
        self.regions.iter().zip(0..).flat_map(|(it, region)| {
            it.blocks.iter().zip(0..).map(move |(it, block)| (BlockId { region, block }, it))
        })
    }

    pub(crate) fn operator_count(&self) -> usize {
        self.blocks().map(|(_, block)| block.ops.len()).sum()
    }

    /// The entry graph: the first block of the region named `main`, or else of the first region.
    pub(crate) fn main_id(&self) -> Option<BlockId> {
        let region = self.regions.iter().position(|it| it.name == "main").unwrap_or(0);
        self.regions
            .get(region)?
            .blocks
            .first()
            .map(|_| BlockId { region: region as u32, block: 0 })
    }

    pub(crate) fn main(&self) -> Option<&Block<'a>> {
        self.main_id().map(|id| &self[id])
    }

    /// The graphs that control flow can name: each region's first block under the region's name,
    /// then every block under its own.
    pub(crate) fn graphs_by_name(&self) -> super::HashMap<&str, BlockId> {
        let regions = self.blocks().filter(|(id, _)| id.block == 0);
        let regions = regions.map(|(id, _)| (&*self.regions[id.region as usize].name, id));
        let mut graphs = super::HashMap::default();
        for (name, id) in regions.chain(self.blocks().map(|(id, block)| (&*block.name, id))) {
            graphs.entry(name).or_insert(id);
        }
        graphs
    }
}

macro_rules! index_by {
    ($owner:ident[$id:ident: $key:ty] -> $item:ident = $($path:tt)*) => {
        impl<'a> Index<$key> for $owner<'a> {
            type Output = $item<'a>;

            fn index(&self, $id: $key) -> &$item<'a> {
                &self.$($path)*
            }
        }

        impl<'a> IndexMut<$key> for $owner<'a> {
            fn index_mut(&mut self, $id: $key) -> &mut $item<'a> {
                &mut self.$($path)*
            }
        }
    };
}

index_by!(Model[id: BlockId] -> Block = regions[id.region as usize].blocks[id.block as usize]);
index_by!(Block[id: OpId] -> Op = ops[id.index()]);
index_by!(Block[id: ValueId] -> Value = values[id.index()]);

impl Default for Version {
    fn default() -> Self {
        Self { major: 1, minor: 0, patch: 0, draft: false }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let draft = if self.draft { " draft" } else { "" };
        write!(f, "{}.{}.{}{draft}", self.major, self.minor, self.patch)
    }
}

/// Brief, because the constants can run to gigabytes.
impl fmt::Debug for Model<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Model(TOSA {}, {} operators)", self.version, self.operator_count())
    }
}
