//! The recorded streams keep every rule, and stop doing so when one register is changed.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::{Rule, synchronize};
use crate::isa::*;
use crate::sim::Stream;
use crate::sim::tests::{recording, recordings};

/// Breaks a rule, or returns `None` if the kernel does not lend itself to that.
type Mutation = fn(&mut Kernel, &Chip) -> Option<()>;

fn window(kernel: &mut Kernel) -> Option<&mut Window> {
    match &mut kernel.function {
        Function::Convolution { window, .. } | Function::Pool { window, .. } => Some(window),
        Function::Elementwise(_) => None,
    }
}

fn streams(kernel: &mut Kernel) -> Option<[&mut std::ops::Range<i64>; 2]> {
    let Function::Convolution { weights, scales, .. } = &mut kernel.function else { return None };
    Some([&mut weights.streams.ranges[0], &mut scales.ranges[0]])
}

fn ifm2(kernel: &mut Kernel) -> Option<&mut FeatureMap> {
    match &mut kernel.function {
        Function::Elementwise(Elementwise { second: Second::Map(map), .. }) => Some(map),
        _ => None,
    }
}

fn set<T>(place: &mut T, value: T) -> Option<()> {
    *place = value;
    Some(())
}

const MUTATIONS: &[(Rule, Mutation)] = &[
    (Rule::Block, |k, _| set(&mut k.block[0], 64)),
    (Rule::Block, |k, chip| (chip.micro_block[1] == 2).then(|| k.block[1] += 1)),
    (Rule::Block, |k, _| (k.ofm.shape[2] > 8).then(|| k.block[2] = 8)),
    (Rule::Buffers, |k, _| set(&mut k.block, LARGEST_BLOCK)),
    (Rule::Buffers, |k, _| set(&mut k.buffers.ifm_end, 0)),
    (Rule::Buffers, |k, _| k.window().is_some().then(|| k.buffers.ifm_end -= 2)),
    (Rule::Buffers, |k, _| set(&mut k.buffers.sums_start, 0)),
    (Rule::Buffers, |k, _| set(&mut k.buffers.sums_start, 62)),
    (Rule::Buffers, |k, _| k.window().is_some().then(|| k.buffers.sums_start += 2)),
    (Rule::Buffers, |k, _| k.ifm2().is_some().then(|| k.buffers.ifm2_start -= 2)),
    (Rule::Buffers, |k, _| k.ifm2().is_some().then(|| k.buffers.ifm2_start = k.buffers.ifm_end)),
    (Rule::Bounds, |k, _| set(&mut k.ofm.space, Space::Weights)),
    (Rule::Bounds, |k, _| set(&mut k.ifm.space, Space::Unmapped(5))),
    (Rule::Bounds, |k, _| set(&mut k.ofm.bases[0], 1 << 30)),
    (Rule::Bounds, |k, _| {
        (k.ifm.shape[0].min(k.ifm.heights[0] as usize) > 1).then(|| k.ifm.strides[0] = 1 << 30)
    }),
    (Rule::Bounds, |k, _| streams(k).map(|[weights, _]| weights.end += 1 << 30)),
    (Rule::Alignment, |k, _| (k.ifm.alignment() > 1).then(|| k.ifm.bases[0] += 1)),
    (Rule::Alignment, |k, _| k.ofm.bricks.then(|| k.ofm.strides[2] += 8)),
    (Rule::Alignment, |k, _| streams(k).map(|[weights, _]| weights.end -= 8)),
    (Rule::Alignment, |k, _| streams(k).map(|[_, scales]| scales.start += 4)),
    (Rule::Weights, |k, _| streams(k).map(|[weights, _]| weights.end = weights.start)),
    (Rule::Weights, |k, _| streams(k).map(|[_, scales]| scales.end -= 16)),
    (Rule::Types, |k, _| k.weights().is_some().then(|| k.ifm.element.bytes = 4)),
    (Rule::Types, |k, _| set(&mut k.ofm.element.bytes, 8)),
    (Rule::Types, |k, _| {
        ifm2(k)
            .map(|map| map.element.bytes = map.element.bytes % 2 + 1)
            .filter(|()| k.ifm.element.bytes < 4)
    }),
    (Rule::Types, |k, _| (k.ifm.element.bytes == 4).then(|| k.ifm.zero_point = 1)),
    (Rule::Types, |k, _| set(&mut k.activation.bounds, [1, 0])),
    (Rule::Window, |k, _| window(k).map(|window| window.stride[1] = 4)),
    (Rule::Window, |k, _| window(k).map(|window| window.size[0] = 257)),
    (Rule::Window, |k, _| window(k).map(|window| window.pad_after[0] = 255)),
    (Rule::Table, |k, chip| {
        let start = chip.table_address(7);
        (k.ofm.element.bytes == 1).then(|| k.activation.curve = Curve::Table(start..start + 256))
    }),
    (Rule::Overlap, |k, _| {
        // Every pixel of the operand lies where the first block writes.
        let pixel = (k.ifm.shape[2] * usize::from(k.ifm.element.bytes)) as i64;
        let (space, start) = (k.ofm.space, k.ofm.address());
        (k.blocks()[0] * k.blocks()[1] > 1 && start + pixel <= k.ofm.span().end).then(|| {
            k.ifm =
                FeatureMap { space, bricks: false, bases: [start; 4], strides: [0; 3], ..k.ifm };
        })
    }),
];

fn violations(stream: &Stream, operations: &[Operation], sizes: [u64; 3]) -> Vec<(usize, Rule)> {
    let stream = Stream::decode(&encode(stream.accelerator(), operations)).unwrap();
    stream.check(sizes).iter().map(|it| (it.operation, it.rule)).collect()
}

#[test]
fn velas_streams_keep_the_rules_and_have_the_buffers_that_we_would_give_them() {
    for recording in recordings() {
        let stream = recording.stream();
        assert_eq!(stream.check(recording.archive.sizes()), [], "{}", recording.name);
        for operation in stream.operations() {
            if let Action::Kernel(kernel) = &operation.0 {
                assert_eq!(kernel.fit_buffers(stream.chip()), Some(kernel.buffers), "{operation}");
            }
        }
    }
}

#[test]
fn each_mutant_is_caught_at_its_operation_and_rule() {
    let (mut rng, mut tried) = (Rng::with_seed(4), BTreeSet::new());
    for recording in recordings() {
        let stream = recording.stream();
        for (number, &(rule, mutate)) in MUTATIONS.iter().enumerate() {
            let mut order: Vec<_> = (0..stream.operations().len()).collect();
            rng.shuffle(&mut order);
            let mutant = |index: usize| {
                let mut operations = stream.operations().to_vec();
                let Action::Kernel(kernel) = &mut operations[index].0 else { return None };
                mutate(kernel, stream.chip()).map(|()| (index, operations))
            };
            for (index, operations) in order.into_iter().filter_map(mutant).take(3) {
                let found = violations(&stream, &operations, recording.archive.sizes());
                assert!(
                    found.contains(&(index, rule)),
                    "{} {number} {index} {found:?}",
                    recording.name
                );
                tried.insert(number);
            }
        }
    }
    assert_eq!(tried, (0..MUTATIONS.len()).collect());
}

#[test]
fn a_register_that_was_never_set_or_has_reserved_bits_is_caught() {
    let archive = recording("unsigned.u55-128").archive;
    let blockdep = archive.payload.chunks(4).position(|word| word[..2] == [0x2f, 1]).unwrap();
    for (word, detail) in
        [([1, 0, 0, 0], "0x12f, which was never set"), ([0x2f, 1, 4, 0], "cannot be 0x4")]
    {
        let mut payload = archive.payload.clone();
        payload[4 * blockdep..][..4].copy_from_slice(&word);
        let violation = Stream::decode(&payload).unwrap().check(archive.sizes()).remove(0);
        assert!(
            violation.rule == Rule::Registers && violation.to_string().ends_with(detail),
            "{violation}"
        );
    }
}

#[test]
fn every_wait_that_we_add_is_needed() {
    let is_wait = |it: &Operation| matches!(it.0, Action::KernelWait(_) | Action::CopyWait(_));
    let mut dropped = 0;
    for recording in recordings() {
        let (stream, sizes) = (recording.stream(), recording.archive.sizes());
        let bare = stream.operations().iter().filter(|it| !is_wait(it)).cloned().collect();
        let safe = synchronize(stream.accelerator(), bare);
        assert_eq!(violations(&stream, &safe, sizes), []);
        for index in (0..safe.len()).filter(|&index| is_wait(&safe[index])) {
            let hasty = [&safe[..index], &safe[index + 1..]].concat();
            let found = violations(&stream, &hasty, sizes);
            assert!(matches!(found[..], [(at, Rule::Wait), ..] if at - index < 2), "{found:?}");
            dropped += 1;
        }
    }
    assert!(dropped > 10, "{dropped}");
}

/// Four rows are written one by one, and then read one by one from `first` and `second` on.
#[test]
fn blockdep_counts_the_blocks_between_the_write_and_the_read_of_either_operand() {
    let rows = |first: i64, count: usize| {
        let element = Element { bytes: 1, signed: true };
        FeatureMap::dense(Space::Scratch, 32 * first, element, [count, 2, 16], false)
    };
    let max = |ifm, ifm2, ofm| Kernel {
        function: Function::Elementwise(Elementwise {
            operator: Operator::Max,
            second: Second::Map(ifm2),
            reversed: false,
            scaling: OperandScaling::Both([1, 1]),
        }),
        ifm,
        ofm,
        rounding: Rounding::Double,
        scale: None,
        activation: Activation { curve: Curve::None, clip: None, bounds: [0, 127] },
        block: [1, 2, 16],
        buffers: Buffers::default(),
        blockdep: MAX_BLOCKDEP,
    };
    for (first, second, safe) in [(0, 0, 3), (1, 0, 2), (0, 2, 1), (0, 3, 0), (4, 4, 3)] {
        let writer = max(rows(10, 4), rows(10, 4), rows(0, 4));
        let reader = max(rows(first, 1), rows(second, 1), rows(20, 1));
        let operations = synchronize(Accelerator::default(), vec![writer.into(), reader.into()]);
        assert!(
            matches!(&operations[1].0, Action::Kernel(it) if it.blockdep == safe),
            "{first} {second}"
        );
    }
}

#[test]
fn the_recorded_modes_tell_a_new_one_apart() {
    let (known, stream) = (crate::sim::modes::recorded(), recording("cascade.u55-128").stream());
    let mut operations = stream.operations().to_vec();
    assert!(crate::sim::modes::of(&operations).is_subset(&known));
    let Action::Kernel(kernel) = &mut operations[0].0 else { panic!("it starts with a kernel") };
    kernel.activation.curve = Curve::Tanh;
    assert_eq!(crate::sim::modes::of(&operations).difference(&known).count(), 1);
}
