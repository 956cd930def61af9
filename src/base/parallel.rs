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

/// The result of `task` for each of `items` in order, where each is long, as a run of Vela is.
pub(crate) fn tasks<T: Send, R: Send>(
    items: impl ExactSizeIterator<Item = T>,
    task: impl Fn(T) -> R + Send + Sync,
) -> Vec<R> {
    map(if items.len() > 1 { LARGE } else { 0 }, items, task)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Model, check};

    #[test]
    fn a_large_model_is_read_checked_and_written_in_order() {
        let rounds = 0..LARGE + 7;
        let line = |n| format!("%x{}: i32[2] = cast %x{n}\n", n + 1);
        let chain: String = rounds.clone().map(line).collect();
        let text = format!(
            "input %x0: i32[2]\n{chain}%y: i32[2] = add %x{}, %lost\noutput %y",
            rounds.end
        );
        let model = Model::from_text(&text).unwrap();
        let bytes = model.to_bytes().unwrap();
        let again = Model::from_bytes(&bytes).unwrap();
        assert_eq!(again.to_text().unwrap(), model.to_text().unwrap());

        let report = check::check(&again, &check::Options::default());
        let places = |rule| {
            let finding = report.findings.iter().find(|it| it.rule == rule).unwrap();
            finding.occurrences.iter().map(|it| it.index.unwrap()).collect::<Vec<_>>()
        };
        assert_eq!(places("undeclared-name"), [rounds.end]);
        assert_eq!(places("same-type-cast"), rounds.collect::<Vec<_>>());
    }
}
