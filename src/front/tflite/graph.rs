//! The TOSA graph under construction, and the TFLite operator that is being lowered into it.
//!
//! A [`Graph`] has every method of [`Build`]. Those cannot fail, so the first result that has no
//! sound shape, or that passes a limit, is remembered, and [`Graph::settle`] reports it.

use std::borrow::Cow;
use std::cell::Cell;
use std::mem::swap;
use std::ops::Deref;

use super::file::{Encoding, File, MAX_ELEMENTS, Tensor, quoted};
use super::refusal::{Caveats, Result, ensure, malformed, unsupported};
use super::wire::{self, TensorType};
use crate::edit::{Build, Editor, Sink};
use crate::format::{MAX_OPERATORS, too_many_operators};
use crate::ir::{Attr, DType, Dims, HashMap, HashSet, OpKind, Original, Value, ValueId};
use crate::{Error, fold};

/// Constants may come to this many times the file, plus the slack.
const CONSTANT_FACTOR: usize = 4;
const CONSTANT_SLACK: usize = 256 << 20;

/// Lowers the operators of the scope's subgraph on these inputs, and gives its outputs.
type Walk = fn(&mut Graph<'_>, &[ValueId]) -> Result<Vec<ValueId>>;

pub(super) struct Graph<'a> {
    pub file: File<'a>,
    pub scope: Scope<'a>,
    /// For control flow, which lies below the table of operators and yet has to use it.
    pub walk: Walk,
    /// How many graphs enclose the scope.
    pub depth: usize,
    pub caveats: Caveats,
    pub original: Original,
    /// Whether the inputs have other sizes than the file declares.
    pub is_resized: bool,
    /// What CALL_ONCE leaves in each resource variable.
    pub initial_values: HashMap<String, Value<'a>>,
    bytes_left: usize,
    operators_left: usize,
    failure: Option<Error>,
}

/// One TOSA graph, and the subgraph whose tensors it holds.
pub(super) struct Scope<'a> {
    pub editor: Editor<'a>,
    pub subgraph: wire::SubGraph<'a>,
    /// The tensors to end at, if not the subgraph's outputs.
    pub ends: Option<Vec<i32>>,
    pub operator: Option<wire::Operator<'a>>,
    /// How far along the operator's operands its lowering has looked.
    pub operands_seen: Cell<usize>,
    /// The operator's tensors whose scale for each channel its lowering has dealt with.
    pub by_channel: Vec<i32>,
    /// Whether the operator makes an int64 that may be larger than its operands.
    pub grows: bool,
    /// The results of the TOSA operators that those were lowered to.
    pub wide: Vec<ValueId>,
    pub location: String,
    /// Whether arithmetic on constants is done now. Otherwise Vela can fuse it into its reader.
    pub folds: bool,
    /// By the index of the tensor.
    pub values: HashMap<i32, ValueId>,
    /// The imaginary part or the high word, where an element [is a pair](Encoding::is_pair).
    pub seconds: HashMap<i32, ValueId>,
    /// The tensors that turned out to have no elements, and so have no value.
    pub empty: HashSet<i32>,
    /// The floats that may differ from LiteRT's in their last bits.
    pub approximate: HashSet<ValueId>,
    pub names: HashSet<String>,
    /// The name of the resource variable that a tensor is the handle of.
    pub handles: HashMap<i32, String>,
    /// By name: the TOSA variable, if one is needed, and the latest value.
    pub state: HashMap<String, (Option<ValueId>, ValueId)>,
    /// For a uint8 that is held as an int8, a value with its true bits, where one comes for free.
    pub unsigned: HashMap<ValueId, ValueId>,
    /// For floats that are a function of an int8: that int8, and the float for each of its values.
    pub tabulated: HashMap<ValueId, (ValueId, Vec<f32>)>,
}

/// An operand with its TOSA value and its true shape.
#[derive(Clone)]
pub(super) struct Operand {
    pub value: ValueId,
    pub dims: Dims,
    pub encoding: Encoding,
}

impl Deref for Operand {
    type Target = Encoding;

    fn deref(&self) -> &Encoding {
        &self.encoding
    }
}

impl<'a> Scope<'a> {
    pub(super) fn new(subgraph: wire::SubGraph<'a>) -> Self {
        Self {
            editor: Editor::new(),
            subgraph,
            ends: None,
            operator: None,
            operands_seen: Cell::default(),
            by_channel: Vec::new(),
            grows: false,
            wide: Vec::new(),
            seconds: HashMap::default(),
            empty: HashSet::default(),
            approximate: HashSet::default(),
            location: String::new(),
            folds: false,
            values: HashMap::default(),
            names: HashSet::default(),
            handles: HashMap::default(),
            state: HashMap::default(),
            unsigned: HashMap::default(),
            tabulated: HashMap::default(),
        }
    }

    /// Exchanges all that belongs to the subgraph, and leaves what belongs to the TOSA graph.
    pub(super) fn swap_tensors(&mut self, other: &mut Self) {
        swap(&mut self.subgraph, &mut other.subgraph);
        swap(&mut self.operator, &mut other.operator);
        swap(&mut self.operands_seen, &mut other.operands_seen);
        swap(&mut self.values, &mut other.values);
        swap(&mut self.seconds, &mut other.seconds);
        swap(&mut self.empty, &mut other.empty);
        swap(&mut self.handles, &mut other.handles);
    }

    /// `wanted`, with a number if another value has that name.
    pub(super) fn fresh_name(&mut self, wanted: &str) -> String {
        let (mut name, mut number) = (wanted.to_owned(), self.names.len());
        while !self.names.insert(name.clone()) {
            (name, number) = (format!("{wanted}_{number}"), number + 1);
        }
        name
    }
}

impl<'a> Graph<'a> {
    pub(super) fn new(file: File<'a>, subgraph: i32, walk: Walk) -> Result<Self> {
        Ok(Self {
            file,
            scope: Scope::new(file.subgraph(subgraph)?),
            walk,
            depth: 0,
            caveats: Caveats::default(),
            original: Original { subgraph, ..Original::default() },
            is_resized: false,
            initial_values: HashMap::default(),
            bytes_left: file.bytes.len().saturating_mul(CONSTANT_FACTOR) + CONSTANT_SLACK,
            operators_left: MAX_OPERATORS,
            failure: None,
        })
    }

    /// Reports the first thing that went wrong in the builder.
    pub(super) fn settle(&mut self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }

    /// Accounts for `bytes` of constants or of work, before they are allocated or done.
    pub(super) fn spend(&mut self, bytes: usize) -> Result<()> {
        let too_large = "the model's constants unpack to more than 4 times the file plus 256 MiB";
        self.bytes_left =
            self.bytes_left.checked_sub(bytes).ok_or_else(|| Error::TooLarge(too_large.into()))?;
        Ok(())
    }

    pub(super) fn count_operator(&mut self) -> Result<()> {
        self.operators_left = self.operators_left.checked_sub(1).ok_or_else(too_many_operators)?;
        Ok(())
    }

    pub(super) fn locate(&mut self, location: String) {
        self.scope.editor.locate(location.clone());
        self.scope.location = location;
    }

    pub(super) fn caveat(&mut self, difference: &'static str) {
        self.caveats.add(difference, self.scope.location.clone());
    }

    pub(super) fn tensor(&self, index: i32) -> Result<Tensor<'a>> {
        self.file.tensor(self.scope.subgraph, index)
    }

    /// The value of a tensor that is an input, a constant or a result so far.
    pub(super) fn value_of(&mut self, index: i32) -> Result<ValueId> {
        if let Some(&value) = self.scope.values.get(&index) {
            return Ok(value);
        }
        let tensor = self.tensor(index)?;
        let (name, Encoding { stored, dtype, .. }) = (quoted(tensor.name), tensor.encoding);
        if tensor.count() == 0 || self.scope.empty.contains(&index) {
            return Err(unsupported(format!("a tensor without elements, such as {name},")));
        }
        ensure!(!tensor.data.is_empty(), "the tensor {name} is read before anything writes it");
        let value = match stored {
            _ if tensor.encoding.is_pair() => {
                return Err(unsupported(format!("a constant of type {stored:?}, such as {name},")));
            }
            TensorType::INT64 if tensor.elements().any(|wide| i32::try_from(wide).is_err()) => {
                return Err(unsupported(format!("an int64 beyond 32 bits, as in {name},")));
            }
            TensorType::INT4 | TensorType::UINT8 | TensorType::INT64 => {
                self.constant(dtype, &tensor.dims, tensor.elements())
            }
            _ => self.constant_bytes(dtype, &tensor.dims, tensor.data),
        };
        self.scope.values.insert(index, value);
        Ok(value)
    }

    /// The data of `value`, if it is a constant.
    pub(super) fn known(&self, value: ValueId) -> Option<&Value<'a>> {
        Some(&self.scope.editor.block()[value]).filter(|value| value.is_constant())
    }
}

/// The operator that is being lowered.
impl<'a> Graph<'a> {
    pub(super) fn operator(&self) -> wire::Operator<'a> {
        self.scope.operator.expect("only lowerings ask")
    }

    pub(super) fn operand_count(&self) -> usize {
        self.operator().inputs().unwrap_or_default().len()
    }

    pub(super) fn result_count(&self) -> usize {
        self.operator().outputs().unwrap_or_default().len()
    }

    pub(super) fn has_operand(&self, place: usize) -> bool {
        self.operand_index(place).is_ok()
    }

    pub(super) fn operand_index(&self, place: usize) -> Result<i32> {
        let inputs = self.operator().inputs().unwrap_or_default();
        self.scope.operands_seen.update(|seen| seen.max(place + 1));
        let index = (place < inputs.len()).then(|| inputs.get(place)).filter(|&index| index != -1);
        index.ok_or_else(|| malformed(format!("operand {place} is missing")))
    }

    pub(super) fn operand_tensor(&self, place: usize) -> Result<Tensor<'a>> {
        self.tensor(self.operand_index(place)?)
    }

    /// The scale of an operand for each index of `axis`, which has `channels` of them.
    pub(super) fn channel_scales(
        &mut self,
        place: usize,
        axis: usize,
        channels: i32,
    ) -> Result<Vec<f32>> {
        let (index, tensor) = (self.operand_index(place)?, self.operand_tensor(place)?);
        self.spend(channels as usize)?;
        let count = tensor.scales.len();
        if count <= 1 {
            return Ok(vec![tensor.encoding.scale; channels as usize]);
        }
        ensure!(count == channels as usize, "{channels} channels have {count} scales");
        let (name, found) = (quoted(tensor.name), tensor.channel_axis);
        // Where the axes differ in size, the count alone says which is meant.
        if found as usize != axis && tensor.dims.get(found as usize) == Some(&channels) {
            return Err(unsupported(format!("a scale for each index of axis {found} of {name}")));
        }
        if tensor.encoding.is_unsigned() || tensor.zero_points.iter().any(|it| it.value() != 0) {
            let what = format!("a zero point beside a scale for each channel, as in {name},");
            return Err(unsupported(what));
        }
        self.scope.by_channel.push(index);
        Ok(tensor.scales.iter().collect())
    }

    pub(super) fn operand(&mut self, place: usize) -> Result<Operand> {
        let value = self.value_of(self.operand_index(place)?)?;
        let encoding = self.operand_tensor(place)?.encoding;
        Ok(Operand { value, dims: self.type_of(value).1, encoding })
    }

    pub(super) fn operands(&mut self) -> Result<Vec<Operand>> {
        (0..self.operand_count()).map(|place| self.operand(place)).collect()
    }

    /// An operand of a rank that the kernel insists on, with its dimensions.
    pub(super) fn ranked<const RANK: usize>(
        &mut self,
        place: usize,
    ) -> Result<(Operand, [i32; RANK])> {
        let operand = self.operand(place)?;
        let rank = operand.dims.len();
        let dims = operand.dims[..].try_into();
        Ok((operand, dims.map_err(|_| malformed(format!("operand {place} has rank {rank}")))?))
    }

    /// The elements of an integer operand that has to be known now: a shape, an axis or a bias.
    pub(super) fn parameter(&mut self, place: usize) -> Result<Vec<i64>> {
        let tensor = self.operand_tensor(place)?;
        ensure!(tensor.encoding.dtype == DType::I32, "operand {place} is no int32 or int64");
        let elements: Vec<i64> = match self.scope.values.get(&self.operand_index(place)?) {
            None if tensor.count() == 0 || !tensor.data.is_empty() => tensor.elements().collect(),
            value => match value.and_then(|&value| self.known(value)) {
                Some(constant) => constant.ints().collect(),
                None => return Err(unsupported(format!("computing operand {place} at run time"))),
            },
        };
        self.spend(elements.len())?;
        Ok(elements)
    }

    /// A [`parameter`](Self::parameter) of sizes or positions. An int64 saturates.
    pub(super) fn sizes(&mut self, place: usize) -> Result<Vec<i32>> {
        let narrow = |wide: i64| wide.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
        Ok(self.parameter(place)?.into_iter().map(narrow).collect())
    }

    pub(super) fn result_tensor(&self) -> Result<Tensor<'a>> {
        let first = self.operator().outputs().unwrap_or_default().iter().next();
        self.tensor(first.ok_or_else(|| malformed("the result is missing"))?)
    }

    pub(super) fn result(&self) -> Result<Encoding> {
        Ok(self.result_tensor()?.encoding)
    }
}

/// Refuses an option that says again what the tensors say, if it says otherwise.
pub(super) fn restates<T: PartialEq + std::fmt::Debug>(option: Option<T>, fact: T) -> Result<()> {
    match option {
        Some(said) if said != fact => {
            Err(malformed(format!("the options say {said:?}, and the tensors {fact:?}")))
        }
        _ => Ok(()),
    }
}

/// The operator's options, which a kernel cannot do without.
pub(super) fn required<T>(options: Option<T>) -> Result<T> {
    options.ok_or_else(|| malformed("the options are missing"))
}

impl<'a> Sink<'a> for Graph<'a> {
    fn type_of(&self, value: ValueId) -> (DType, Dims) {
        self.scope.editor.type_of(value)
    }

    fn op(&mut self, kind: OpKind, attr: Attr, inputs: &[ValueId], dtype: DType) -> ValueId {
        let result = self.scope.editor.op(kind, attr, inputs, dtype);
        let Value { dims, .. } = &self.scope.editor.block()[result];
        let (dims, count) = (dims.clone(), crate::ir::element_count(dims).unwrap_or(0));
        // The builder gives the largest int32 for a dimension that is larger still.
        if !(1..MAX_ELEMENTS).contains(&count) {
            self.failure.get_or_insert(unsupported(format!("a result of shape {dims:?}")));
        }
        if let Err(error) = self.count_operator() {
            self.failure.get_or_insert(error);
        }
        if self.failure.is_some() {
            return result;
        }
        if self.scope.grows {
            self.scope.wide.push(result);
        }
        if let (OpKind::Reshape, Some(constant)) = (kind, self.known(inputs[0])) {
            let data: Cow<'a, [u8]> = constant.data.clone();
            return self.constant_bytes(dtype, &dims, data);
        }
        let moves = matches!(kind, OpKind::Slice | OpKind::Transpose | OpKind::Reverse);
        let op = self.scope.editor.made_by(result, kind).filter(|_| self.scope.folds || moves);
        match op.and_then(fold::evaluate) {
            Some(elements) => self.constant(dtype, &dims, elements),
            None => result,
        }
    }

    fn literal(&mut self, value: Value<'a>) -> ValueId {
        if let Err(error) = self.spend(value.data.len()).and_then(|()| self.count_operator()) {
            self.failure.get_or_insert(error);
        }
        self.scope.editor.literal(value)
    }
}
