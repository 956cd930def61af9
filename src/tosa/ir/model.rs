//! Models, regions, blocks and operators.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Index, IndexMut};

use smallvec::SmallVec;

use super::value::owned;
use super::{Attr, Import, Omitted, OpKind, Value, ValueId};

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
    pub region: usize,
    pub block: usize,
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

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Op<'a> {
    pub kind: OpKind,
    /// The operator whose attribute `attr` is: `kind` in a sound file, `None` if there is none.
    pub attr_tag: Option<OpKind>,
    pub attr: Attr,
    pub inputs: SmallVec<[ValueId; 6]>,
    pub outputs: SmallVec<[ValueId; 4]>,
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

    /// Keeps only the values in `order`, each at its first place there, and renumbers every use.
    /// `order` must cover the values that operators and ports name.
    pub(crate) fn keep_values(&mut self, order: impl IntoIterator<Item = ValueId>) {
        let mut old = std::mem::take(&mut self.values);
        let mut new_ids = vec![None; old.len()];
        self.values.reserve(old.len());
        for id in order {
            new_ids[id.index()]
                .get_or_insert_with(|| self.add_value(std::mem::take(&mut old[id.index()])));
        }
        let of_ops = self.ops.iter_mut().flat_map(|op| op.inputs.iter_mut().chain(&mut op.outputs));
        for id in of_ops.chain(&mut self.inputs).chain(&mut self.outputs) {
            *id = new_ids[id.index()].expect("a value in use is kept");
        }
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
        for (region, blocks) in self.regions.iter_mut().map(|it| &mut it.blocks).enumerate() {
            for (block, ops) in blocks.iter_mut().map(|it| &mut it.ops).enumerate() {
                for (op, id) in ops.iter_mut().zip((0..).map(OpId)) {
                    op.origin.get_or_insert(Site { block: BlockId { region, block }, op: id });
                }
            }
        }
    }

    pub(crate) fn blocks(&self) -> impl Iterator<Item = (BlockId, &Block<'a>)> {
        self.regions.iter().enumerate().flat_map(|(region, it)| {
            it.blocks.iter().enumerate().map(move |(block, it)| (BlockId { region, block }, it))
        })
    }

    pub(crate) fn operator_count(&self) -> usize {
        self.blocks().map(|(_, block)| block.ops.len()).sum()
    }

    /// The entry graph: the first block of the region named `main`, or else of the first region.
    pub(crate) fn main_id(&self) -> Option<BlockId> {
        let region = self.regions.iter().position(|it| it.name == "main").unwrap_or(0);
        self.regions.get(region)?.blocks.first().map(|_| BlockId { region, block: 0 })
    }

    pub(crate) fn main(&self) -> Option<&Block<'a>> {
        self.main_id().map(|id| &self[id])
    }

    /// The graphs that control flow can name: each region's first block under the region's name,
    /// then every block under its own.
    pub(crate) fn graphs_by_name(&self) -> super::HashMap<&str, BlockId> {
        let regions = self.blocks().filter(|(id, _)| id.block == 0);
        let regions = regions.map(|(id, _)| (&*self.regions[id.region].name, id));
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

index_by!(Model[id: BlockId] -> Block = regions[id.region].blocks[id.block]);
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
