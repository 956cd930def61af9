//! Names and numbers in few characters.

use itertools::Itertools;

use crate::diag::printable;

pub(super) const SHORT: usize = 36;
/// For names that no short piece tells apart.
const LONG: usize = 200;
/// So much is shown from the first character that tells a name from the others.
const TELLING: usize = 8;

/// Each name, printable, and cut to a piece that tells it from the others.
pub(super) fn abridged(names: &[&str]) -> Vec<String> {
    // TensorFlow joins the names of all the layers that it fused with semicolons.
    let heads = names.iter().map(|name| name.split(';').next().unwrap_or(name)).collect_vec();
    let stems = unless_shared(heads, |at| names[at]);
    let sorted = stems.iter().copied().sorted().dedup().collect_vec();
    let piece = |stem: &&str| {
        let at = sorted.partition_point(|other| other < stem);
        let neighbours = [at.wrapping_sub(1), at + 1].into_iter().filter_map(|at| sorted.get(at));
        let common =
            |other: &&str| stem.chars().zip(other.chars()).take_while(|(a, b)| a == b).count();
        let shared = neighbours.map(common).max().unwrap_or(0);
        let end = (shared + TELLING).min(stem.chars().count());
        let Some(least @ 1..) = end.checked_sub(SHORT) else { return printable(stem, SHORT) };
        let slash = stem.chars().take(shared).skip(least).position(|c| c == '/');
        let rest: String = stem.chars().skip(least + slash.unwrap_or(0)).collect();
        format!("…{}", printable(&rest, SHORT))
    };
    unless_shared(stems.iter().map(piece).collect(), |at| printable(names[at], LONG))
}

/// `short`, with `long` in place of each that occurs twice.
fn unless_shared<T: Clone + Eq + std::hash::Hash>(
    short: Vec<T>,
    long: impl Fn(usize) -> T,
) -> Vec<T> {
    let counts = short.iter().cloned().counts();
    let choose = |(at, name)| if counts[&name] == 1 { name } else { long(at) };
    short.into_iter().enumerate().map(choose).collect()
}

pub(super) fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", part as f64 * 100.0 / whole.max(1) as f64)
}

/// To about three digits: `950`, `82.8k`, `1.04M`.
pub(super) fn rounded(count: u64) -> String {
    scaled(count, 1000.0, ["", "k", "M", "G", "T"])
}

/// The same for bytes: `950 bytes`, `300 KiB`.
pub(super) fn size(bytes: u64) -> String {
    scaled(bytes, 1024.0, [" bytes", " KiB", " MiB", " GiB", " TiB"])
}

fn scaled(count: u64, base: f64, units: [&str; 5]) -> String {
    let power = (0..4).find(|&power| count as f64 / base.powi(power) < base - 0.5).unwrap_or(4);
    let value = count as f64 / base.powi(power);
    let decimals =
        [99.95, 9.995].iter().filter(|&&limit| value.fract() > 0.0 && value < limit).count();
    format!("{value:.decimals$}{}", units[power as usize])
}
