//! A benchmark: the instructions of each kind of kernel against CMSIS-NN's or CMSIS-DSP's.
//!
//! `tools/bench-kernels` builds those and runs it.

use fastrand::Rng;
use itertools::Itertools;

use super::compiled::{ON_M55, TO_M55, Workshop};
use super::graph;
use super::trial::{Spread, Trial};

#[test]
#[ignore = "a benchmark, which needs the two libraries' sources"]
fn count_against_cmsis() {
    let Ok(flags) = std::env::var("CMSIS_FLAGS") else {
        return println!("see tools/bench-kernels");
    };
    let lines = include_str!("peers.txt").lines().filter(|line| !line.starts_with('#'));
    let cases = lines.flat_map(|line| {
        let (name, sizes, graphs, call) = line.split(" | ").collect_tuple().unwrap();
        sizes.split(' ').map(move |size| {
            let bins = (size.parse::<u32>().unwrap() / 2 + 1).to_string();
            let graphs = graphs.replace("$/2+1", &bins).replace('$', size);
            (
                format!("{name}, {size}"),
                graphs.split(" & ").map(graph).collect_vec(),
                call.replace('$', size),
            )
        })
    });
    let (cases, mut rng) = (cases.collect_vec(), Rng::with_seed(1));
    let mut trial =
        |graph| Trial { in_place: false, ..Trial::new(graph, Spread::Positive(3), &mut rng) };

    let ours = cases.iter().flat_map(|(_, graphs, _)| graphs).map(&mut trial).collect_vec();
    let mut workshop = Workshop::new(&ours);
    workshop.shell(TO_M55);
    let mut ours = workshop.run(ON_M55).into_iter().map(|run| run.instructions);

    let theirs = cases.iter().map(|(_, graphs, _)| trial(&graphs[0])).collect_vec();
    let mut workshop = Workshop::numbered(&theirs, (0..theirs.len()).collect());
    let arms = cases
        .iter()
        .enumerate()
        .filter(|(_, (.., call))| call != "-")
        .map(|(number, (.., call))| format!("case {number}: {{ {call}; break; }}\n"));
    let dispatch = "__attribute__((noinline)) static bool dispatch(int32_t kernel, void **t)";
    let arms: String = arms.collect();
    workshop.write(
        "kernels.c",
        format!(
            "{}{dispatch} {{ switch (kernel) {{ {arms} }} return true; }}",
            include_str!("peers.h")
        ),
    );
    workshop.shell(&format!("{TO_M55} {flags} -lm -Wl,--gc-sections,--undefined=vectors"));
    println!("{:28} {:>9} {:>9} ratio", "instructions", "ours", "CMSIS");
    for ((name, graphs, call), theirs) in cases.iter().zip(workshop.run(ON_M55)) {
        let (ours, theirs) = (ours.by_ref().take(graphs.len()).sum::<u32>(), theirs.instructions);
        let ratio = f64::from(ours) / f64::from(theirs);
        let beside = if call == "-" { String::new() } else { format!(" {theirs:9} {ratio:5.2}") };
        println!("{name:28} {ours:9}{beside}");
    }
}
