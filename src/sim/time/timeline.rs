//! Commands, kernel operations and copies, running at once.
//!
//! The NPU fetches commands until it meets a wait or a full queue. The oldest entry of each queue
//! is at work. Where they want more of a memory than it has, the modest ones get all that they
//! want, and the others share the rest equally.

use std::collections::VecDeque;

use super::price::{Cause, Price};
use crate::isa::{Action, Board, Encoder, KERNELS_IN_FLIGHT, MemoryKind, Operation, Space};

// The queues. A cycle is charged to the first that is at work.
const KERNELS: usize = 0;
const COPIES: usize = 1;
const COMMANDS: usize = 2;

/// How long a list of operations takes, and why.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Timing {
    /// From the first command until all is done.
    pub cycles: u64,
    /// One for each operation.
    pub spans: Vec<Span>,
}

/// When an operation runs, in cycles from the start.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Span {
    /// When its work begins, or for a wait when that is reached.
    pub start: f64,
    /// When it is over.
    pub end: f64,
    /// Its part of the total, so that the parts add up. A cycle is charged to the running kernel
    /// operation, or else to the running copy, or else to the operation that is being fetched.
    pub charged: f64,
    /// What most of those cycles go on.
    pub cause: Cause,
}

/// Takes one operation after another, and keeps the time.
#[derive(Clone, Debug)]
pub struct Timeline<'b> {
    board: &'b Board,
    now: f64,
    queues: [VecDeque<Work>; 3],
    spans: Vec<Span>,
}

#[derive(Clone, Copy, Debug)]
struct Work {
    operation: usize,
    price: Price,
    /// In cycles at full speed: all of it, and what is still to do.
    length: f64,
    left: f64,
    /// The cycles charged to it for being slowed down by others, and the memory where that was.
    slowed: (f64, MemoryKind),
}

impl Timing {
    /// For `operations` as [`encode`](crate::isa::encode) would write them.
    pub fn of(board: &Board, operations: &[Operation]) -> Self {
        let mut encoder = Encoder::new(board.accelerator);
        let mut words: Vec<_> =
            operations.iter().map(|operation| encoder.push(operation)).collect();
        // An operation's registers are sent before its waits.
        for index in (1..words.len()).rev() {
            if matches!(operations[index - 1].0, Action::KernelWait(_) | Action::CopyWait(_)) {
                words[index - 1] += std::mem::replace(&mut words[index], 1) - 1;
            }
        }
        Self::with_words(board, operations, &words)
    }

    /// `words` has the words of commands that come with each operation.
    pub(in crate::sim) fn with_words(
        board: &Board,
        operations: &[Operation],
        words: &[usize],
    ) -> Self {
        let mut timeline = Timeline::new(board);
        for (operation, &words) in operations.iter().zip(words) {
            timeline.push(operation, words);
        }
        timeline.finish()
    }

    /// The cycles that go on each cause, most first.
    pub fn causes(&self) -> Vec<(Cause, u64)> {
        let mut sums = Vec::<(Cause, f64)>::new();
        for span in &self.spans {
            match sums.iter_mut().find(|sum| sum.0 == span.cause) {
                Some(sum) => sum.1 += span.charged,
                None => sums.push((span.cause, span.charged)),
            }
        }
        sums.sort_by(|a, b| b.1.total_cmp(&a.1));
        let rounded = sums.into_iter().map(|(cause, cycles)| (cause, cycles.round() as u64));
        rounded.filter(|&(_, cycles)| cycles > 0).collect()
    }
}

impl<'b> Timeline<'b> {
    /// The NPU is idle.
    pub fn new(board: &'b Board) -> Self {
        Self { board, now: 0.0, queues: Default::default(), spans: Vec::new() }
    }

    /// Adds an operation whose commands take so many `words`.
    pub fn push(&mut self, operation: &Operation, words: usize) {
        match &operation.0 {
            Action::Kernel(kernel) => {
                self.push_kernel(Price::of_kernel(self.board, kernel), kernel.blockdep, words);
            }
            Action::Copy(transfer) => self.push_copy(Price::of_copy(self.board, transfer), words),
            Action::KernelWait(remaining) => self.push_wait(KERNELS, *remaining, words),
            Action::CopyWait(remaining) => self.push_wait(COPIES, *remaining, words),
        }
    }

    pub(crate) fn push_kernel(&mut self, price: Price, blockdep: u8, words: usize) {
        self.fetch(words);
        self.run_until(KERNELS, KERNELS_IN_FLIGHT - 1);
        let previous = self.queues[KERNELS].back();
        let length = previous.map_or(price.alone(), |it| price.after(&it.price, blockdep));
        self.enqueue(KERNELS, price, length);
    }

    pub(crate) fn push_copy(&mut self, price: Price, words: usize) {
        self.fetch(words);
        self.run_until(COPIES, self.board.chip().copies_in_flight - 1);
        self.enqueue(COPIES, price, price.alone());
    }

    fn push_wait(&mut self, queue: usize, remaining: usize, words: usize) {
        self.fetch(words);
        let start = self.now;
        self.run_until(queue, remaining);
        if let Some(span) = self.spans.last_mut() {
            (span.start, span.end) = (start, self.now);
        }
    }

    /// Lets all that is under way finish.
    pub fn finish(mut self) -> Timing {
        self.run_until(KERNELS, 0);
        self.run_until(COPIES, 0);
        Timing { cycles: self.now.round() as u64, spans: self.spans }
    }

    /// Begins the next operation by reading its commands, at most one word in a cycle.
    fn fetch(&mut self, words: usize) {
        let (memory, mut price) = (self.board.memory(Space::Weights), Price::default());
        let busy = (4 * words) as f64 / memory.bytes_per_cycle;
        price.busy[memory.kind as usize] = busy;
        self.spans.push(Span { start: 0.0, end: 0.0, charged: 0.0, cause: Cause::Commands });
        self.enqueue(COMMANDS, price, busy.max(words.max(1) as f64));
        self.run_until(COMMANDS, 0);
    }

    fn enqueue(&mut self, queue: usize, price: Price, length: f64) {
        let operation = self.spans.len() - 1;
        self.spans[operation].start = self.now;
        let slowed = (0.0, MemoryKind::Sram);
        self.queues[queue].push_back(Work { operation, price, length, left: length, slowed });
    }

    fn run_until(&mut self, queue: usize, remaining: usize) {
        while self.queues[queue].len() > remaining {
            self.advance();
        }
    }

    /// Moves on to the next moment at which some work ends.
    fn advance(&mut self) {
        let speeds = self.speeds();
        let time_left = |queue: usize| Some(self.queues[queue].front()?.left / speeds[queue].0);
        let ends = [KERNELS, COPIES, COMMANDS].map(time_left);
        let elapsed = ends.into_iter().flatten().fold(f64::INFINITY, f64::min);
        self.now += elapsed;
        let mut unpaid = elapsed;
        for (index, queue) in self.queues.iter_mut().enumerate() {
            let (Some(work), (speed, memory)) = (queue.front_mut(), speeds[index]) else {
                continue;
            };
            let (span, charge) = (&mut self.spans[work.operation], std::mem::take(&mut unpaid));
            span.charged += charge;
            work.left -= elapsed * speed;
            if speed < 1.0 {
                work.slowed = (work.slowed.0 + charge * (1.0 - speed), memory);
            }
            if ends[index].is_some_and(|end| end > elapsed) && work.left > 0.0 {
                continue;
            }
            span.end = self.now;
            span.cause = work.cause(index, span);
            queue.pop_front();
            if let Some(next) = queue.front() {
                self.spans[next.operation].start = self.now;
            }
        }
    }

    /// For the oldest work in each queue: the part of its full speed, and what holds it to that.
    fn speeds(&self) -> [(f64, MemoryKind); 3] {
        let mut speeds = [(1.0, MemoryKind::Sram); 3];
        for memory in MemoryKind::ALL {
            let demand = |work: &Work| work.price.busy[memory as usize] / work.length;
            let demands = self.queues.each_ref().map(|queue| queue.front().map_or(0.0, demand));
            let most = fair_share(demands);
            for (speed, demand) in speeds.iter_mut().zip(demands) {
                if most < demand * speed.0 {
                    *speed = (most / demand, memory);
                }
            }
        }
        speeds
    }
}

impl Work {
    fn cause(&self, queue: usize, span: &Span) -> Cause {
        let at_work = span.end - span.start;
        match queue {
            COMMANDS => Cause::Commands,
            KERNELS if span.charged > 2.0 * at_work => Cause::Commands,
            _ if self.slowed.0 > 0.1 * at_work => Cause::Memory(self.slowed.1),
            _ => self.price.cause(self.length),
        }
    }
}

/// The most of a memory's bandwidth that any one of `demands` gets.
fn fair_share(mut demands: [f64; 3]) -> f64 {
    demands.sort_by(f64::total_cmp);
    let mut free = 1.0;
    for (served, demand) in demands.into_iter().enumerate() {
        let share = free / (demands.len() - served) as f64;
        if demand > share {
            return share;
        }
        free -= demand;
    }
    1.0
}
