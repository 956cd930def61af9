//! Whatever is computed, element by element, from one int8 tensor alone.
//!
//! Such a value is *derived* from that tensor, its *root*, and is known for each of the root's 256
//! levels. So it takes one lookup however it is spelled, and only the values that something else
//! needs are made at all. If that is just one, the layer that makes the root looks it up itself.

use std::rc::Rc;
use std::sync::Arc;

use super::term::Scale;
use super::{Lowering, Source, dims, element, uniform};
use crate::fold;
use crate::ir::{DType, HashMap, HashSet, OpKind, OpView, ValueId};
use crate::isa::{Element, Operator};
use crate::npu::build::{Array, INT8, INT32, UNSCALED};
use crate::npu::graph::Finish;
use crate::spec::typed::Rescale;

/// A value for each int8 from -128 up. `None` where it is undefined, or the int8 never occurs.
pub(super) type Table = [Option<i32>; 256];

/// The operators that take one step on 32 bits, and whose result is no int8 to be looked up from.
const STEPS: [OpKind; 4] =
    [OpKind::Add, OpKind::Sub, OpKind::ArithmeticRightShift, OpKind::LogicalLeftShift];

struct Derived {
    root: ValueId,
    /// The nearest int8 value that it depends on alone, and how many more lie between that and the root.
    via: (usize, ValueId),
    table: Rc<Table>,
}

#[derive(Default)]
pub(super) struct Curves {
    derived: HashMap<ValueId, Derived>,
    /// Each derived value that is looked up, with the int8 value that it is looked up from.
    sources: HashMap<ValueId, ValueId>,
    /// For a root that nothing needs as it is, the one value that is made of it.
    fused: HashMap<ValueId, ValueId>,
}

/// A table that only adds and clamps.
#[derive(Clone, Copy)]
pub(super) struct Ramp {
    pub from: Element,
    pub to: Element,
    pub offset: i32,
    pub bounds: [i32; 2],
}

impl Curves {
    pub fn of(source: Source<'_>) -> Self {
        let mut curves = Self::default();
        let identity = Rc::new(std::array::from_fn(|at| Some(at as i32 - 128)));
        for (_, op) in source.ops() {
            let derived = curves.derive(op, &identity);
            curves.derived.extend(derived.map(|derived| (op.outputs[0], derived)));
        }
        let is_read = |value: ValueId| {
            source.wiring.is_output(value)
                || source.readers(value).any(|(_, op)| !curves.is_derived(op.outputs[0]))
        };
        let (mut needed, mut made) = (HashSet::default(), Vec::new());
        for value in source.ops().rev().map(|(_, op)| op.outputs[0]) {
            if curves.is_derived(value) && (is_read(value) || needed.contains(&value)) {
                let term = source.term(value).filter(|term| term.is_widened);
                needed.insert(term.map_or(value, |term| term.source));
                made.extend(term.is_none().then_some(value));
            }
        }
        // A table of 32 bits is large, so one operator on such a result is better computed.
        let wide: HashSet<ValueId> =
            made.iter().copied().filter(|&value| source.block[value].dtype == DType::I32).collect();
        let follows = |value: &ValueId| {
            let op = source.producer(*value).filter(|op| STEPS.contains(&op.kind));
            op.is_some_and(|op| {
                op.inputs.iter().all(|&id| wide.contains(&id) || source.block[id].is_constant())
            })
        };
        let (computed, made): (Vec<_>, Vec<_>) = made.into_iter().partition(follows);
        let (mut sources, mut exits) = (HashMap::default(), HashMap::<_, Vec<_>>::default());
        for value in made {
            let Derived { root, via: (_, mut from), .. } = curves.derived[&value];
            while from != root && !needed.contains(&from) {
                from = curves.derived[&from].via.1;
            }
            sources.insert(value, from);
            if from == root && !needed.contains(&root) {
                exits.entry(root).or_default().push(value);
            }
        }
        let sole = exits.into_iter().filter(|(root, exits)| exits.len() == 1 && !is_read(*root));
        let fused = sole.map(|(root, exits)| (root, exits[0])).collect();
        computed.iter().for_each(|value| _ = curves.derived.remove(value));
        Self { sources, fused, ..curves }
    }

    fn derive(&self, op: OpView<'_>, identity: &Rc<Table>) -> Option<Derived> {
        let own = |id: ValueId| {
            let (value, known) = (&op.block[id], self.derived.get(&id));
            let (root, via, table) = match (known, value.dtype) {
                (Some(known), DType::I8) => (known.root, (known.via.0 + 1, id), &known.table),
                (Some(known), _) => (known.root, known.via, &known.table),
                (None, DType::I8) if !value.is_constant() => (id, (0, id), identity),
                _ => return None,
            };
            Some(Derived { root, via, table: table.clone() })
        };
        if matches!(op.kind, OpKind::Reshape | OpKind::Identity) {
            return own(op.inputs[0]);
        }
        let (mut operands, mut result) = (Vec::new(), None::<Derived>);
        for &id in &op.inputs[..fold::Element::arity(op.kind)?] {
            if let Some(number) = uniform(&op.block[id]) {
                operands.push(Err(number));
                continue;
            }
            let mut operand = own(id).filter(|_| op.block[id].dims == op.output().dims)?;
            if let Some(other) = &result {
                (other.root == operand.root).then_some(())?;
                operand.via = self.common(other.via, operand.via);
            }
            operands.push(Ok(operand.table.clone()));
            result = Some(operand);
        }
        let (result, function) = (result?, fold::Element::of(op)?);
        let entry = |level: usize| {
            let mut numbers = [0; 3];
            for (number, operand) in numbers.iter_mut().zip(&operands) {
                *number =
                    operand.as_ref().map_or_else(|&it| Some(it), |it| it[level].map(i64::from))?;
            }
            function.apply(&numbers).map(|result| result as i32)
        };
        let table = || Rc::new(std::array::from_fn(entry));
        (!function.is_per_channel()).then(|| Derived { table: table(), ..result })
    }

    fn common(&self, mut left: (usize, ValueId), mut right: (usize, ValueId)) -> (usize, ValueId) {
        while left != right {
            let deeper = if left.0 > right.0 { &mut left } else { &mut right };
            *deeper = self.derived[&deeper.1].via;
        }
        left
    }

    pub fn is_derived(&self, value: ValueId) -> bool {
        self.derived.contains_key(&value)
    }

    pub fn is_tabulated(&self, value: ValueId) -> bool {
        self.sources.contains_key(&value)
    }

    /// The value that the producer of `root` may make in its place.
    pub fn sole_use(&self, root: ValueId) -> Option<ValueId> {
        self.fused.get(&root).copied()
    }

    /// What `value` is looked up from, and in what.
    pub fn lookup(&self, value: ValueId) -> (ValueId, Table) {
        let (from, own) = (self.sources[&value], &self.derived[&value].table);
        let Some(between) = self.derived.get(&from) else { return (from, **own) };
        let mut table = [None; 256];
        for (level, entry) in between.table.iter().zip(own.iter()) {
            if let (Some(level), Some(_)) = (level, entry) {
                table[(level + 128) as usize] = *entry;
            }
        }
        (from, table)
    }
}

impl Ramp {
    /// For a result of type `to`. Either side may be read without its sign.
    pub fn of(table: &Table, to: Element) -> Option<Self> {
        let signs = [[true, true], [true, false], [false, true], [false, false]];
        signs.into_iter().filter(|signs| signs[1] || to.bytes == 1).find_map(|signs| {
            let read = |bits: i32, signed: bool| if signed { bits } else { bits & 255 };
            let points = (-128..).zip(table).filter_map(|(level, entry)| {
                Some((read(level, signs[0]), read((*entry)?, signs[1])))
            });
            let results = points.clone().map(|(_, result)| result);
            let bounds = [results.clone().min()?, results.max()?];
            let above = points.clone().filter(|point| point.1 > bounds[0]).min();
            let (level, result) = above.or(points.clone().next())?;
            let offset = result.checked_sub(level).filter(|offset| offset.abs() < 1 << 14)?;
            let fits = |(level, result): (i32, i32)| {
                (level + offset).clamp(bounds[0], bounds[1]) == result
            };
            let [from, to] =
                [(INT8, signs[0]), (to, signs[1])].map(|(it, signed)| Element { signed, ..it });
            points.clone().all(fits).then_some(Self { from, to, offset, bounds })
        })
    }

    /// Whether it changes no level of `table`, once `offset` is added.
    fn is_shift(&self, table: &Table) -> bool {
        let read = |bits: i32| if self.from.signed { bits } else { bits & 255 };
        let levels = (-128..).zip(table).filter(|(_, entry)| entry.is_some());
        levels
            .map(|(level, _)| read(level) + self.offset)
            .all(|result| (self.bounds[0]..=self.bounds[1]).contains(&result))
    }
}

/// `table` as SHRAM holds it, for a result of 8 or 32 bits.
pub(super) fn stored(table: &Table, to: Element) -> Arc<[u8]> {
    let bytes = |entry: &Option<i32>| entry.unwrap_or(0).to_le_bytes().into_iter();
    table.iter().flat_map(|entry| bytes(entry).take(to.bytes.into())).collect()
}

impl Lowering<'_> {
    pub(super) fn visit_curve(&mut self, value: ValueId) {
        let is_due = self.curves.is_tabulated(value) && self.arrays[value.index()].is_none();
        if is_due && self.unsigned_twin(value).is_none() {
            self.tabulate(value);
        }
    }

    /// The uint8 tensor that `value` is, less 128. Then `value` need not be made.
    pub(super) fn unsigned_twin(&mut self, value: ValueId) -> Option<Array> {
        let tensor = &self.source.block[value];
        let is_pending = self.curves.is_tabulated(value) && self.arrays[value.index()].is_none();
        let (from, table) =
            (is_pending && tensor.dtype == DType::I8).then(|| self.curves.lookup(value))?;
        let is_twin = (-128..).zip(table).all(|(bits, entry)| entry == Some((bits & 255) - 128));
        let array =
            self.arrays[from.index()].as_ref().filter(|_| is_twin)?.reshaped(&dims(tensor))?;
        Some(array.typed(Element { bytes: 1, signed: false }).less(128))
    }

    pub(super) fn tabulate(&mut self, value: ValueId) {
        let (tensor, (source, table)) = (&self.source.block[value], self.curves.lookup(value));
        let (from, to) = (self.array(source), element(tensor.dtype));
        let ramp = Ramp::of(&table, to).filter(|ramp| ramp.to.bytes < 4);
        if ramp.is_some_and(|it| it.from == it.to && it.offset == 0 && it.is_shift(&table)) {
            return self.define(value, &from);
        }
        let result = self.destination(value, &from.dims, &from.order());
        let rescale = self
            .source
            .producer(value)
            .and_then(Rescale::of)
            .filter(|rescale| rescale.input.id == source && rescale.unsigned() == [false; 2]);
        let split = ramp.and_then(|ramp| {
            // The offset is shared out between two zero points, each within its type.
            let ((least, greatest), (low, high)) = (ramp.from.limits(), ramp.to.limits());
            let after = ramp.offset.clamp(low, high);
            (least..=greatest).contains(&(after - ramp.offset)).then_some((ramp, after))
        });
        if let Some((ramp, after)) = split {
            let from = from.typed(ramp.from).less((after - ramp.offset).into());
            let finish = Finish { bounds: Some(ramp.bounds), ..Finish::PLAIN };
            self.build.convert(&from, &result.typed(ramp.to).less(after.into()), &finish);
        } else if let Some((rescale, scale)) = rescale.and_then(|it| Some((it, Scale::of(it)?))) {
            let [before, after] = rescale.zero_points();
            self.build.convert(&from.less(before), &result.less(after), &scale.finish());
        } else if to.bytes == 2 {
            let wide = self.build.tensor_like(&from, INT32);
            let finish = Finish { table: Some(stored(&table, INT32)), ..Finish::PLAIN };
            self.build.convert(&from, &wide, &finish);
            let zero = self.build.number(&wide, 0);
            self.build.binary(Operator::Add, [&wide, &zero], UNSCALED, &result, &Finish::PLAIN);
        } else {
            let finish = Finish { table: Some(stored(&table, to)), ..Finish::PLAIN };
            self.build.convert(&from, &result, &finish);
        }
    }
}
