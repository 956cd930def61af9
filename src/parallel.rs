//! Spreads the work on a large model over a few threads. Results never depend on how many.

use std::sync::LazyLock;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// How many operators one task takes on.
pub(crate) const SPAN: usize = 2048;
/// Below this many operators, waking a thread costs more than it saves.
const LARGE: usize = 2 * SPAN;
/// More gain little, and each reserves address space for its own heap.
const MAX_THREADS: usize = 4;

/// `None` for a small job, and on a machine that has one core or refuses threads.
fn pool(operators: usize) -> Option<&'static ThreadPool> {
    static POOL: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
        let cores = std::thread::available_parallelism().ok().filter(|it| it.get() > 1)?;
        ThreadPoolBuilder::new().num_threads(cores.get().min(MAX_THREADS)).build().ok()
    });
    if operators < LARGE { None } else { POOL.as_ref() }
}

/// Both results, for a job of about this many operators.
pub(crate) fn join<A: Send, B: Send>(
    operators: usize,
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    match pool(operators) {
        Some(pool) => pool.join(first, second),
        None => (first(), second()),
    }
}

/// The result of `task` for each of `items` in order, for a job of about this many operators.
pub(crate) fn map<T: Send, R: Send>(
    operators: usize,
    items: impl Iterator<Item = T>,
    task: impl Fn(T) -> R + Send + Sync,
) -> Vec<R> {
    let Some(pool) = pool(operators) else { return items.map(task).collect() };
    let items: Vec<T> = items.collect();
    pool.install(|| items.into_par_iter().with_max_len(1).map(task).collect())
}
