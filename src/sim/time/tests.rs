use super::*;
use crate::isa::*;
use crate::sim::tests::recordings;

/// A 1x1 convolution from 64 channels to 64 on 16x16 pixels, with 4 KiB of weights in `space`.
fn convolution(space: Space) -> Kernel {
    let element = Element { bytes: 1, signed: true };
    let map = |address| FeatureMap::dense(Space::Scratch, address, element, [16, 16, 64], true);
    let streams = |range| Streams { space, ranges: [range, 0..0], cores: 1 };
    let (ones, zeros) = ([1, 1], [0, 0]);
    Kernel {
        function: Function::Convolution {
            window: Window {
                size: ones,
                stride: ones,
                dilation: ones,
                pad_before: zeros,
                pad_after: zeros,
                extent: [16, 16],
                upscale: Upscale::None,
            },
            weights: Weights { streams: streams(0..4096), order: Order::DepthFirst, piece: 8 },
            scales: streams(4096..4736),
            accumulator_bits: 32,
        },
        ifm: map(1 << 14),
        ofm: map(2 << 14),
        rounding: Rounding::Double,
        scale: None,
        activation: Activation { curve: Curve::None, clip: None, bounds: [0, 127] },
        block: [8, 8, 64],
        buffers: Buffers::default(),
        blockdep: 0,
    }
}

#[test]
fn a_convolution_is_bound_by_its_multiplications_or_by_its_weights() {
    let board = Board::standard(Accelerator::default());
    let in_sram = Price::of_kernel(&board, &convolution(Space::Scratch));
    assert_eq!(in_sram.body, f64::from(16 * 16 * 64 * 64 / 128));
    assert_eq!(in_sram.cause(in_sram.alone()), Cause::Arithmetic);
    // Four blocks each read all the weights and scales, at one byte in a cycle.
    let in_flash = Price::of_kernel(&board, &convolution(Space::Weights));
    assert_eq!(in_flash.alone(), f64::from(32 + 4 * 4736));
    assert_eq!(in_flash.cause(in_flash.alone()), Cause::Memory(MemoryKind::OffChipFlash));
}

#[test]
fn a_copy_hides_behind_a_kernel_unless_they_share_a_memory_or_it_is_waited_for() {
    let board = Board::standard(Accelerator::default());
    let copy = || Operation::from(Transfer::plain((Space::Weights, 0), (Space::Scratch, 0), 4000));
    let added = |space, between: &[Operation]| {
        let kernel = [Operation::from(convolution(space))];
        let both = [&kernel, between, &[copy()]].concat();
        Timing::of(&board, &both).cycles - Timing::of(&board, &kernel).cycles
    };
    assert!(added(Space::Scratch, &[]) < 500);
    assert!((3900..4200).contains(&added(Space::Weights, &[])));
    assert_eq!(added(Space::Scratch, &[Operation(Action::KernelWait(0))]), 4 + 32 + 64 + 4000);
}

#[test]
fn the_parts_add_up_and_a_list_takes_as_long_as_its_payload() {
    for recording in recordings() {
        let stream = recording.stream();
        let board = Board::standard(stream.accelerator());
        let timing = Timing::of(&board, stream.operations());
        let charged: f64 = timing.spans.iter().map(|span| span.charged).sum();
        assert!((charged - timing.cycles as f64).abs() < 1.0);
        assert!(timing.spans.iter().all(|span| span.start <= span.end));
        let payload = encode(board.accelerator, stream.operations());
        assert_eq!(
            crate::sim::Stream::decode(&payload).unwrap().time(&board).cycles,
            timing.cycles
        );
    }
}
