//! Holds `cost` to the instructions, stack and code of GCC's build for a Cortex-M55, under QEMU.
//! With `--nocapture` it prints each kernel's figures, and the errors that docs/figures.md states.

use fastrand::Rng;
use itertools::Itertools;

use super::compiled::{ON_M55, TO_M55, WARNINGS, Workshop};
use super::trial::{Spread, Trial};
use super::{assert_none, graphs};
use crate::ir::HashMap;
use crate::ir::OpKind::{Concat, Gather, Pad, Scatter, Transpose};

#[test]
#[ignore = "needs arm-none-eabi-gcc and qemu-system-arm"]
fn the_estimates_match_a_cortex_m55() {
    // Rows of 67 elements are not aligned.
    let copies = graphs::all(67)
        .into_iter()
        .filter(|graph| matches!(graph.op().kind, Concat | Gather | Pad | Scatter | Transpose));
    let graphs: Vec<_> = [3, 64].into_iter().flat_map(graphs::all).chain(copies).collect();
    let mut rng = Rng::with_seed(1);
    let typical = |graph| {
        let mut trials = Spread::ALL[1..].iter().map(|&spread| Trial::new(graph, spread, &mut rng));
        trials.find(|trial| trial.expected.is_some())
    };
    let trials: Vec<_> =
        graphs.iter().unique_by(|graph| &graph.kernel).filter_map(typical).collect();
    let mut workshop = Workshop::new(&trials);
    workshop.shell(&format!("{TO_M55} {WARNINGS}"));
    let played = workshop.play(ON_M55);
    let symbols = workshop.shell("arm-none-eabi-nm --print-size driver");
    let sizes: HashMap<_, _> = symbols.lines().filter_map(kernel_size).collect();

    let (mut cycles, mut code, mut faults) = (Vec::new(), Vec::new(), Vec::new());
    println!("estimated and measured: cycles, stack, code");
    for (number, (trial, run)) in trials.iter().zip(&played).enumerate() {
        let (kernel, text) = (&trial.graph.kernel, &trial.graph.text);
        let estimate = kernel.cycles(trial.in_place);
        let size = sizes.get(&number).copied().unwrap_or(0);
        print!(
            "{estimate:8} {:8} {:4} {:4} ",
            run.instructions,
            kernel.stack_bytes(),
            run.stack_bytes
        );
        println!("{:5} {size:5} {text}", kernel.code_bytes());
        // The call itself swamps a shorter kernel, and GCC merges kernels that come out equal.
        cycles.extend(
            (run.instructions >= 200).then(|| estimate as f64 / f64::from(run.instructions)),
        );
        code.extend((size > 4).then(|| kernel.code_bytes() as f64 / size as f64));
        if u64::from(run.stack_bytes) > kernel.stack_bytes() {
            faults.push(format!("{text}: {} bytes of stack", run.stack_bytes));
        }
    }
    let (cycles, code) = (errors("cycles", cycles), errors("code", code));
    assert_none(faults.into_iter());
    assert!(cycles[0] < 1.2 && cycles[1] < 1.7, "the cycles are off by {cycles:?}");
    assert!(code[0] < 1.4, "the code is off by {code:?}");
}

/// The number and the size in a line such as `00008000 00000024 t cpu_add_7.constprop.0`.
fn kernel_size(line: &str) -> Option<(usize, u64)> {
    let (_, size, _, name) = line.split(' ').collect_tuple()?;
    let (_, number) = name.strip_prefix("cpu_")?.split('.').next()?.rsplit_once('_')?;
    Some((number.parse().ok()?, u64::from_str_radix(size, 16).ok()?))
}

/// The factor, either way, that half of the estimates, nine in ten and all of them are within.
fn errors(what: &str, ratios: Vec<f64>) -> [f64; 3] {
    let bias = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
    let factors =
        ratios.iter().map(|ratio| ratio.max(ratio.recip())).sorted_by(f64::total_cmp).collect_vec();
    let within = [50, 90, 100].map(|percent| factors[(factors.len() - 1) * percent / 100]);
    println!("{what}: {} kernels, geometric mean {bias:.2}, within {within:.2?}", factors.len());
    within
}
