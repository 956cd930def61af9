//! Seeded graphs that look like quantised networks, for finding the faults of a compiler.
//!
//! Vela's faults lie between operators: in what it fuses, shares and lays out. So a graph is a
//! deep mix of layers with reshapes and slices between them, tensors with several readers, tied
//! weights, attention, state and very long axes, in int8 and int16. The scales keep most values
//! out of saturation, and the result is defined for every input.
//!
//! ```
//! use tosa_u55::check::{Options, Target};
//!
//! let model = tosa_u55::generate::network(7);
//! assert!(tosa_u55::check(&model, &Options::new(Target::Tosa)).passed());
//! ```

#[cfg(test)]
pub(crate) mod any_operator;
mod arithmetic;
mod layout;
mod network;
mod weighted;

use crate::ir::Model;
use network::{Activation, Network};

/// Adds operators that read an activation. It adds none if the activation does not suit it.
type Layer = fn(&mut Network, Activation) -> Option<Activation>;

/// Each layer, and how often it is drawn.
const LAYERS: [(u32, Layer); 24] = [
    (10, Network::convolution),
    (5, Network::depthwise),
    (2, Network::transposed_convolution),
    (5, Network::linear),
    (4, Network::pool),
    (3, Network::attention),
    (8, Network::residual),
    (4, Network::gate),
    (5, Network::table),
    (4, Network::relu),
    (4, Network::requantize),
    (3, Network::reduction),
    (3, Network::wide_detour),
    (1, Network::mask),
    (1, Network::classify),
    (2, Network::state),
    (7, Network::slice),
    (7, Network::reshape),
    (6, Network::transpose),
    (4, Network::concat),
    (3, Network::pad),
    (1, Network::reverse),
    (1, Network::tile),
    (1, Network::upsample),
];

/// The network for `seed`: valid TOSA with 15 to 80 operators besides its constants.
pub fn network(seed: u64) -> Model<'static> {
    let mut network = Network::new(seed);
    let goal = network.rng.usize(15..=64);
    let tickets = LAYERS.iter().flat_map(|&(weight, layer)| (0..weight).map(move |_| layer));
    let tickets: Vec<Layer> = tickets.collect();
    while network.operators() < goal {
        let layer = network.pick(&tickets);
        network.grow(layer);
    }
    network.finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{HashSet, OpKind};
    use crate::verify;

    #[test]
    fn networks_are_valid_defined_and_repeatable() {
        let mut kinds = HashSet::default();
        for seed in 0..40 {
            let model = network(seed);
            assert!(model == network(seed));
            let ops = || model.main().unwrap().ops.iter().filter(|op| !op.inputs.is_empty());
            assert!((15..=80).contains(&ops().count()), "seed {seed}: {}", ops().count());
            kinds.extend(ops().map(|op| op.kind));
            let report =
                crate::check(&model, &crate::check::Options::new(crate::check::Target::Tosa));
            assert!(report.passed(), "seed {seed}: {:?}", report.findings);
            if seed % 4 == 0 {
                let options = verify::Options { trials: Some(1), ..verify::Options::default() };
                let outcome = verify::verify(&model, &model, &options);
                assert!(outcome.is_equal(), "seed {seed}: {outcome}");
            }
        }
        assert!(kinds.len() >= 25 && kinds.contains(&OpKind::MatMul), "{kinds:?}");
    }
}
