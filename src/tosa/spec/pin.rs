//! Gives a model's dynamic dimensions their sizes, by shape inference from its inputs.

use super::{Extents, Shown, result_dims};
use crate::diag::printable;
use crate::ir::{
    Attr, Block, BlockId, Dims, HashMap, HashSet, Model, Op, OpId, OpKind, Value, ValueId, Wiring,
};

/// The sizes to give a model's dynamic inputs. See [`Model::pin_shapes`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shapes {
    batch: Option<u32>,
    inputs: Vec<(String, Vec<u32>)>,
}

impl Shapes {
    /// Sets the first dimension of every input where it is dynamic and no shape is given.
    #[must_use]
    pub fn batch(self, size: u32) -> Self {
        Self { batch: Some(size), ..self }
    }

    /// Sets the whole shape of one input. It has to agree with the dimensions that are static.
    #[must_use]
    pub fn input(mut self, name: impl Into<String>, dims: impl Into<Vec<u32>>) -> Self {
        self.inputs.push((name.into(), dims.into()));
        self
    }
}

/// The requested shapes do not fit the model.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ShapeError(String);

impl Model<'_> {
    /// Sets the inputs' dynamic dimensions, and infers every other one from them.
    ///
    /// A -1 in the shape operand of a RESHAPE or the size of a SLICE is replaced too. Whatever
    /// cannot be inferred stays dynamic, for a check to report. Empty `shapes` change nothing.
    ///
    /// # Errors
    ///
    /// If a name is not an input, or a size contradicts the model. The model is then unchanged.
    pub fn pin_shapes(&mut self, shapes: &Shapes) -> Result<(), ShapeError> {
        let Some(main) = self.main_id().filter(|_| *shapes != Shapes::default()) else {
            return Ok(());
        };
        let mut pinned = self.clone();
        pin_inputs(&mut pinned[main], shapes)?;
        let graphs = self.graphs_by_name();
        Inference { model: &mut pinned, graphs: &graphs, seen: HashSet::default() }
            .block(main, 0)?;
        *self = pinned;
        Ok(())
    }
}

/// Gives the inputs of `block` their sizes, and changes nothing else.
pub(crate) fn pin_inputs(block: &mut Block<'_>, shapes: &Shapes) -> Result<(), ShapeError> {
    let extent = |size: u32| match i32::try_from(size) {
        Ok(size @ 1..) => Ok(size),
        _ => Err(ShapeError(format!("a dimension must be from 1 to {}, not {size}", i32::MAX))),
    };
    let mut batched: Vec<ValueId> = block.inputs.clone();
    for (name, sizes) in &shapes.inputs {
        let Some(&id) = block.inputs.iter().find(|&&id| block[id].name == *name) else {
            let names: Vec<_> =
                block.inputs.iter().take(16).map(|&id| quoted(&block[id])).collect();
            let names = if names.is_empty() { "none".into() } else { names.join(", ") };
            return Err(ShapeError(format!("no input is named {name:?}; the model has {names}")));
        };
        let dims = sizes.iter().map(|&size| extent(size)).collect::<Result<Dims, _>>()?;
        if !settle(&mut block[id], &dims) {
            return Err(ShapeError(format!(
                "input {} is {}, so it cannot be {}; only a dimension of -1 can be set",
                quoted(&block[id]),
                Shown(&block[id].dims),
                Shown(&dims)
            )));
        }
        batched.retain(|&other| other != id);
    }
    let Some(batch) = shapes.batch.map(extent).transpose()? else { return Ok(()) };
    let mut fits = batched.is_empty();
    for &id in &batched {
        if let Some(first) = block[id].dims.first_mut().filter(|it| **it < 0 || **it == batch) {
            *first = batch;
            fits = true;
        }
    }
    // A build can pass a batch of 1 for all its models, including those that have no batch axis.
    if fits || batch == 1 {
        return Ok(());
    }
    let first = &block[batched[0]];
    Err(ShapeError(format!(
        "no input has a dynamic batch to set to {batch}: {} is {}; export the model again",
        quoted(first),
        Shown(&first.dims)
    )))
}

/// Gives `value` these dimensions, unless its static ones differ.
fn settle(value: &mut Value<'_>, dims: &[i32]) -> bool {
    let agrees = |(&declared, &dim): (&i32, &i32)| declared < 0 || declared == dim;
    if value.is_unranked() {
        value.extras = value.extras.take().and_then(|mut extras| {
            extras.unranked = false;
            extras.boxed()
        });
    } else if value.rank() != dims.len() || !value.dims.iter().zip(dims).all(agrees) {
        return false;
    }
    value.dims = Dims::from_slice(dims);
    value.omitted &= value.empty_fields();
    true
}

/// Whether inference can start from `value`. The bound on the rank keeps it linear.
fn is_static(value: &Value<'_>) -> bool {
    value.rank() <= 32 && !value.is_dynamic() && !value.is_unranked()
}

fn quoted(value: &Value<'_>) -> String {
    format!("\"{}\"", printable(&value.name, 80))
}

struct Inference<'p, 'a> {
    model: &'p mut Model<'a>,
    graphs: &'p HashMap<&'p str, BlockId>,
    /// Each graph is inferred once, for its first caller.
    seen: HashSet<BlockId>,
}

impl Inference<'_, '_> {
    fn block(&mut self, id: BlockId, depth: usize) -> Result<(), ShapeError> {
        if depth > super::level::MAX_NESTING || !self.seen.insert(id) {
            return Ok(());
        }
        let wiring = Wiring::of(&self.model[id]);
        let mut resolved = Vec::new();
        for &op in wiring.order() {
            let view = self.model[id].view(op);
            if !view.input_values().all(is_static) {
                continue;
            }
            if view.attr.graphs().is_some() {
                self.control_flow(id, op, depth)?;
                continue;
            }
            let free_operand = free_operand(&self.model[id], op);
            // A fault that no dynamic dimension has a part in is for a check to explain.
            if free_operand.is_none() && view.output_values().all(is_static) {
                continue;
            }
            let Some(dims) = result_dims(view) else { continue };
            let block = &mut self.model[id];
            if let Err(error) = set_results(block, op, &dims) {
                if wiring.is_live(op) {
                    return Err(error);
                }
            } else if let Some(operand) = free_operand {
                resolved.push((op, operand, dims));
            }
        }
        replace_operands(&mut self.model[id], &wiring, resolved);
        Ok(())
    }

    /// Passes the operands' shapes into both graphs, and takes the results' from the second.
    fn control_flow(&mut self, id: BlockId, op: OpId, depth: usize) -> Result<(), ShapeError> {
        let Op { kind, attr, inputs, outputs, .. } = self.model[id][op].clone();
        let arguments = inputs.get(usize::from(kind == OpKind::CondIf)..).unwrap_or_default();
        let callees = attr.graphs().into_iter().flatten();
        for &callee in callees.filter_map(|name| self.graphs.get(name)) {
            if !self.seen.contains(&callee) {
                self.copy_shapes((id, arguments), (callee, &self.model[callee].inputs.clone()));
                self.block(callee, depth + 1)?;
            }
            if kind == OpKind::CondIf {
                let results: Vec<_> =
                    self.model[callee].outputs.iter().take(outputs.len()).copied().collect();
                self.copy_shapes((callee, &results), (id, &outputs));
            }
        }
        if kind == OpKind::WhileLoop {
            self.copy_shapes((id, arguments), (id, &outputs));
        }
        Ok(())
    }

    fn copy_shapes(&mut self, from: (BlockId, &[ValueId]), to: (BlockId, &[ValueId])) {
        for (&source, &target) in from.1.iter().zip(to.1) {
            if is_static(&self.model[from.0][source]) {
                let dims = self.model[from.0][source].dims.clone();
                settle(&mut self.model[to.0][target], &dims);
            }
        }
    }
}

/// The operand of a RESHAPE or SLICE that leaves a dimension open.
fn free_operand(block: &Block<'_>, op: OpId) -> Option<usize> {
    let operand = match block[op].kind {
        OpKind::Reshape => 1,
        OpKind::Slice => 2,
        _ => return None,
    };
    let shape = &block[*block[op].inputs.get(operand)?];
    shape.ints().take(32).any(|dim| dim == -1).then_some(operand)
}

fn set_results(block: &mut Block<'_>, op: OpId, extents: &Extents) -> Result<(), ShapeError> {
    let positive = |&extent: &i64| i32::try_from(extent).ok().filter(|&dim| dim > 0);
    let dims: Option<Dims> = extents.iter().map(positive).collect();
    for index in 0..block[op].outputs.len() {
        let result = block[op].outputs[index];
        if !dims.as_ref().is_some_and(|dims| settle(&mut block[result], dims)) {
            return Err(ShapeError(format!(
                "these input shapes do not fit the model: {} {} is declared {}, but would be {}",
                block[op].kind.spec_name(),
                quoted(&block[result]),
                Shown(&block[result].dims),
                Shown(extents)
            )));
        }
    }
    Ok(())
}

/// Gives each listed operand its resolved shape. A constant can have several readers that resolve
/// it differently, so it is changed in place only if all of them are listed and agree.
fn replace_operands(block: &mut Block<'_>, wiring: &Wiring, resolved: Vec<(OpId, usize, Extents)>) {
    let mut readers: HashMap<(ValueId, &Extents), usize> = HashMap::default();
    for (op, operand, dims) in &resolved {
        *readers.entry((block[*op].inputs[*operand], dims)).or_default() += 1;
    }
    let mut taken: Option<HashSet<String>> = None;
    let mut replacements = HashMap::default();
    for (op, operand, dims) in &resolved {
        let old = block[*op].inputs[*operand];
        let new = *replacements.entry((old, dims)).or_insert_with(|| {
            if readers[&(old, dims)] == wiring.consumers(old).len() && !wiring.is_output(old) {
                block[old] = Value::shape(block[old].name.clone(), dims);
                return old;
            }
            let taken = taken
                .get_or_insert_with(|| block.values.iter().map(|it| it.name.to_string()).collect());
            let mut name = format!("pinned_{}", block.values.len());
            while !taken.insert(name.clone()) {
                name.push('_');
            }
            let new = block.add_value(Value::shape(name, dims));
            block.add_op(Op::new(OpKind::ConstShape, Attr::Empty {}, &[], &[new]));
            new
        });
        block[*op].inputs[*operand] = new;
    }
}
