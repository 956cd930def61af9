//! How a block's operators connect: producers, consumers, an order of execution and liveness.

use super::{Block, OpId, OpKind, Value, ValueId};

/// A reason why a block's operators do not form a graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Defect {
    /// `second` writes a value that `first` already wrote.
    TwoProducers { value: ValueId, first: OpId, second: OpId },
    /// `op` reads `value`, which depends on `op`.
    Cycle { op: OpId, value: ValueId },
}

/// Works on any block, however broken.
///
/// A variable is state rather than an edge: it has no producer, and its reads and writes keep
/// their file order wherever the other edges allow.
pub(crate) struct Wiring {
    producers: Vec<Option<OpId>>,
    /// Where each value's run in `consumers` starts, and one more entry for the end.
    starts: Vec<u32>,
    consumers: Vec<OpId>,
    is_output: Vec<bool>,
    live: Vec<bool>,
    order: Vec<OpId>,
    defects: Vec<Defect>,
    /// By [`OpKind::slot`].
    kinds: [bool; OpKind::ALL.len() + 1],
    has_variables: bool,
}

impl Wiring {
    pub(crate) fn of(block: &Block<'_>) -> Self {
        let mut wiring = Self {
            producers: vec![None; block.values.len()],
            starts: vec![0; block.values.len() + 1],
            consumers: Vec::new(),
            is_output: vec![false; block.values.len()],
            live: vec![false; block.ops.len()],
            order: Vec::with_capacity(block.ops.len()),
            defects: Vec::new(),
            kinds: [false; _],
            has_variables: block.values.iter().any(Value::is_variable),
        };
        // Operators are large, so they are gone through only once.
        let mut reads = Vec::with_capacity(2 * block.ops.len());
        let is_sorted = wiring.find_producers(block, &mut reads);
        for &output in &block.outputs {
            wiring.is_output[output.index()] = true;
            if let Some(producer) = wiring.producer(output) {
                wiring.live[producer.index()] = true;
            }
        }
        wiring.find_consumers(&reads);
        if is_sorted {
            wiring.order.extend(block.op_ids());
        } else {
            wiring.sort(block);
            wiring.spread_liveness(block);
        }
        wiring
    }

    /// Every operator, each after its producers; file order if that already holds.
    pub(crate) fn order(&self) -> &[OpId] {
        &self.order
    }

    pub(crate) fn producer(&self, value: ValueId) -> Option<OpId> {
        self.producers[value.index()]
    }

    /// The operators that read `value`, dead ones too, once for each operand that names it.
    pub(crate) fn consumers(&self, value: ValueId) -> &[OpId] {
        let run = self.starts[value.index()] as usize..self.starts[value.index() + 1] as usize;
        &self.consumers[run]
    }

    pub(crate) fn is_output(&self, value: ValueId) -> bool {
        self.is_output[value.index()]
    }

    /// Whether `op` reaches an output of the block or a variable.
    pub(crate) fn is_live(&self, op: OpId) -> bool {
        self.live[op.index()]
    }

    /// Whether `value` is an output, or a live operator reads it for which `is_inside` is false.
    pub(crate) fn leaves(&self, value: ValueId, is_inside: impl Fn(&OpId) -> bool) -> bool {
        let is_outside = |op: &OpId| self.is_live(*op) && !is_inside(op);
        self.is_output(value) || self.consumers(value).iter().any(is_outside)
    }

    /// Whether any operator, live or dead, is of one of these kinds. It spares a search for them.
    pub(crate) fn has_any(&self, kinds: &[OpKind]) -> bool {
        kinds.iter().any(|kind| self.kinds[kind.slot()])
    }

    pub(crate) fn has_variables(&self) -> bool {
        self.has_variables
    }

    pub(crate) fn defects(&self) -> &[Defect] {
        &self.defects
    }

    /// Also lists the `reads`, counts them into `starts`, and marks the operators that change state
    /// as live. Returns whether every operator comes after its producers.
    fn find_producers(&mut self, block: &Block<'_>, reads: &mut Vec<(OpId, ValueId)>) -> bool {
        let has_variables = self.has_variables;
        let is_variable = |value: ValueId| has_variables && block[value].is_variable();
        let mut is_sorted = true;
        for second in block.op_ids() {
            let op = &block[second];
            self.kinds[op.kind.slot()] = true;
            for &value in &op.inputs {
                self.starts[value.index()] += 1;
                reads.push((second, value));
            }
            for &value in op.outputs.iter().filter(|&&value| !is_variable(value)) {
                is_sorted &= self.starts[value.index()] == 0;
                match self.producer(value) {
                    Some(first) => self.defects.push(Defect::TwoProducers { value, first, second }),
                    None => self.producers[value.index()] = Some(second),
                }
            }
            self.live[second.index()] = matches!(op.kind, OpKind::Variable | OpKind::VariableWrite)
                || has_variables && op.attr.graphs().is_some()
                || op.outputs.iter().copied().any(is_variable);
        }
        is_sorted
    }

    /// A counting sort: first to the end of each run, then filling back to its start. Going
    /// backwards also carries liveness to every producer that comes before its readers.
    fn find_consumers(&mut self, reads: &[(OpId, ValueId)]) {
        let mut total = 0;
        for start in &mut self.starts {
            total += *start;
            *start = total;
        }
        self.consumers = vec![OpId(0); total as usize];
        for &(op, value) in reads.iter().rev() {
            self.starts[value.index()] -= 1;
            self.consumers[self.starts[value.index()] as usize] = op;
            if let Some(producer) = self.producer(value).filter(|_| self.is_live(op)) {
                self.live[producer.index()] = true;
            }
        }
    }

    /// Depth first with its own stack, because chains can be far longer than the call stack.
    fn sort(&mut self, block: &Block<'_>) {
        #[derive(Clone, Copy, PartialEq)]
        enum Visit {
            Unseen,
            Open,
            Done,
        }
        let mut visits = vec![Visit::Unseen; block.ops.len()];
        let mut stack = Vec::new();
        for root in block.op_ids() {
            if visits[root.index()] == Visit::Unseen {
                stack.push((root, 0));
            }
            while let Some((op, operand)) = stack.pop() {
                let Some(&value) = block[op].inputs.get(operand) else {
                    visits[op.index()] = Visit::Done;
                    self.order.push(op);
                    continue;
                };
                visits[op.index()] = Visit::Open;
                stack.push((op, operand + 1));
                match self.producer(value).map(|it| (it, visits[it.index()])) {
                    Some((producer, Visit::Unseen)) => stack.push((producer, 0)),
                    Some((_, Visit::Open)) => self.defects.push(Defect::Cycle { op, value }),
                    _ => {}
                }
            }
        }
    }

    /// Carries liveness to the producers that come after their readers.
    fn spread_liveness(&mut self, block: &Block<'_>) {
        let mut pending: Vec<OpId> = block.op_ids().filter(|&op| self.is_live(op)).collect();
        while let Some(op) = pending.pop() {
            for producer in block[op].inputs.iter().filter_map(|it| self.producers[it.index()]) {
                if !std::mem::replace(&mut self.live[producer.index()], true) {
                    pending.push(producer);
                }
            }
        }
    }
}
