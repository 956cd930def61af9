//! The simulator's decoder, which shares no code with the encoder, is the judge.

use fastrand::Rng;

use super::*;

/// The weights that the simulator reads from `streams`, as OHWI.
fn decode(streams: &[Vec<u8>; 2], shape: [usize; 4], arrangement: &Arrangement) -> Vec<i16> {
    let &Arrangement { traversal, block_depth, ifm_bytes, dilation, micro_depth, cores } =
        arrangement;
    let (used, idle) = streams.split_at(cores.min(shape[0]));
    assert!(idle.iter().all(Vec::is_empty));
    assert!(used.iter().all(|stream| stream.len() % 16 == 0));
    let used: Vec<_> = used.iter().map(Vec::as_slice).collect();
    let (piece, sizes) = (dilation.map(|it| 8 / it), [block_depth, micro_depth, ifm_bytes, cores]);
    let (found, length) = crate::sim::decode_alone(&used, traversal, shape, piece, sizes).unwrap();
    let terms: usize = shape[1..].iter().product();
    let position = |flat: usize| match traversal {
        Order::Depthwise => flat % terms * shape[0] + flat / terms,
        _ => flat / terms * length + flat % terms,
    };
    (0..shape[0] * terms).map(|flat| found[position(flat)]).collect()
}

fn bell(rng: &mut Rng, spread: i16) -> i16 {
    (0..4).map(|_| rng.i16(-spread..=spread)).sum::<i16>().clamp(-255, 255)
}

/// Stretches of different kinds of weights, so that palettes and modes change within a stream.
fn mixture(rng: &mut Rng, count: usize) -> Vec<i16> {
    let mut weights = Vec::new();
    let longest = 1 << rng.u32(4..18);
    while weights.len() < count {
        let (kind, spread, density) = (rng.u8(..5), 1 << rng.u32(..8), rng.f32().powi(3));
        let few: Vec<_> = (0..rng.usize(1..36)).map(|_| rng.i16(-255..=255)).collect();
        let length = rng.usize(1..longest).min(count - weights.len());
        weights.extend((0..length).map(|_| match kind {
            0 => bell(rng, spread),
            1 => rng.i16(-255..=255),
            2 => few[rng.usize(..few.len())],
            3 if rng.f32() < density => bell(rng, spread),
            _ => 0,
        }));
    }
    weights
}

const PLAIN: Arrangement = Arrangement {
    traversal: Order::DepthFirst,
    block_depth: 32,
    ifm_bytes: 1,
    dilation: [1, 1],
    micro_depth: 8,
    cores: 1,
};

#[test]
fn the_simulator_reads_back_what_was_encoded() {
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let traversals = [Order::DepthFirst, Order::KernelFirst, Order::Depthwise];
        let cores = rng.usize(1..=2);
        let arrangement = Arrangement {
            traversal: traversals[rng.usize(..3)],
            block_depth: 16 * rng.usize(1..=3),
            ifm_bytes: rng.usize(1..=2),
            dilation: [rng.usize(1..=2), rng.usize(1..=2)],
            micro_depth: if cores == 1 && rng.bool() { 4 } else { 8 },
            cores,
        };
        let [height, width] = [(); 2].map(|()| [1, 1, 2, 3, 3, 5, 9][rng.usize(..7)]);
        let inputs = if arrangement.traversal == Order::Depthwise { 1 } else { rng.usize(1..40) };
        let shape = [rng.usize(1..56), height, width, inputs];
        let filters = mixture(rng, shape.iter().product());
        let streams = encode(&filters, shape, &arrangement);
        assert!(decode(&streams, shape, &arrangement) == filters, "seed {seed}");
    }
}

#[test]
fn streams_are_near_the_entropy_and_the_estimate_is_near_them() {
    let rng = &mut Rng::with_seed(0);
    let shape = [64, 1, 1, 1280];
    type Source = fn(&mut Rng) -> i16;
    // Each with its entropy in bits.
    let sources: [(Source, f64); 4] = [
        (|rng| bell(rng, 20), 6.61),
        (|rng| bell(rng, 3), 4.05),
        (|rng| rng.i16(-8..8) * 15, 4.0),
        (|rng| if rng.u8(..10) == 0 { bell(rng, 20) } else { 0 }, 1.12),
    ];
    for (source, entropy) in sources {
        let filters: Vec<_> = (0..shape.iter().product()).map(|_| source(rng)).collect();
        let streams = encode(&filters, shape, &PLAIN);
        assert!(decode(&streams, shape, &PLAIN) == filters);
        let bytes = streams[0].len() as f64;
        let bits = 8.0 * bytes / filters.len() as f64;
        assert!(bits < entropy * 1.04, "{bits} bits for {entropy}");
        let ratio = estimate(&filters, shape, &PLAIN) as f64 / bytes;
        assert!((0.93..1.07).contains(&ratio), "the estimate is {ratio} times the size");
    }
}

#[test]
fn the_estimate_knows_what_padding_costs() {
    let rng = &mut Rng::with_seed(0);
    for (traversal, shape) in [
        (Order::Depthwise, [256, 3, 3, 1]),
        (Order::KernelFirst, [48, 10, 4, 1]),
        (Order::KernelFirst, [32, 3, 3, 16]),
        (Order::DepthFirst, [96, 1, 1, 16]),
        (Order::DepthFirst, [1, 1, 1, 4096]),
    ] {
        let arrangement = Arrangement { traversal, ..PLAIN };
        let filters: Vec<_> = (0..shape.iter().product()).map(|_| bell(rng, 30)).collect();
        let bytes = encode(&filters, shape, &arrangement)[0].len();
        let guess = estimate(&filters, shape, &arrangement);
        assert!(guess.abs_diff(bytes) * 10 < bytes, "{guess} for {bytes} in {shape:?}");
    }
}

#[test]
fn scales_are_dealt_to_the_cores_in_turn() {
    let channels = [(-2, 0x0403_0201, 31), (1 << 38, 5, 63), (7, 6, 0)];
    let [even, odd] = encode_scales(&channels, 2).map(hex::encode);
    assert_eq!(even, format!("{:0<64}", "feffffffff010203041f07000000000600000000"));
    assert_eq!(odd, format!("{:0<32}", "0000000040050000003f"));
    assert_eq!(encode_scales(&channels, 1).map(|stream| stream.len()), [32, 0]);
}
