//! Holds the model to Vela's numbers. `tools/record_costs.py` refreshes them.

use crate::ir::Model;
use crate::target::backend::Backend;
use crate::target::{Accelerator, Npu};

/// Graphs in the text form, each after a line `## name: accelerator=cycles ...`.
const RECORDED: &str = include_str!("recorded.txt");

/// The model's estimate over Vela's, for each graph and accelerator.
fn ratios() -> Vec<(&'static str, Accelerator, f64)> {
    let mut ratios = Vec::new();
    for case in RECORDED.split("## ").skip(1) {
        let (heading, text) = case.split_once('\n').unwrap();
        let (name, figures) = heading.split_once(':').unwrap();
        let model = Model::from_text(text).unwrap();
        for (accelerator, cycles) in
            figures.split_whitespace().filter_map(|pair| pair.split_once('='))
        {
            let accelerator = accelerator.parse().unwrap();
            let estimate = Npu::new(accelerator).total_cycles(model.main().unwrap());
            ratios.push((name, accelerator, estimate as f64 / cycles.parse::<f64>().unwrap()));
        }
    }
    ratios
}

#[test]
fn the_estimate_follows_velas() {
    let ratios = ratios();
    assert!(ratios.len() >= 60);
    let is_off = |&&(_, accelerator, ratio): &&(_, Accelerator, f64)| {
        let factor = if accelerator == Accelerator::default() { 1.4 } else { 1.75 };
        ratio > factor || ratio < 1.0 / factor
    };
    let off: Vec<_> = ratios.iter().filter(is_off).collect();
    assert!(off.is_empty(), "{off:.2?}");
    let error =
        ratios.iter().map(|(.., ratio)| ratio.ln().abs()).sum::<f64>() / ratios.len() as f64;
    assert!(error < 0.15, "the mean error is {error:.3}");
}
