//! The modes that operations put the registers in, for a test to hold a stream to Vela's.

use std::collections::BTreeSet;

use crate::isa::*;

const LIST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/streams/modes.txt");

/// The modes that have been seen in Vela's streams.
pub(crate) fn recorded() -> BTreeSet<String> {
    let streams = super::tests::recordings().into_iter().map(|recording| recording.stream());
    let listed = std::fs::read_to_string(LIST).unwrap();
    let listed = listed.lines().filter(|line| !line.starts_with('#')).map(String::from);
    streams.flat_map(|stream| of(stream.operations())).chain(listed).collect()
}

/// With `VELA_STREAMS=DIR`, adds the modes of each .npz and _vela.tflite file below it to the list.
#[test]
fn the_list_has_the_modes_of_velas_files() {
    let (mut modes, mut pending) = (recorded(), Vec::from_iter(std::env::var_os("VELA_STREAMS")));
    let is_recording = !pending.is_empty();
    while let Some(path) = pending.pop() {
        let entries = std::fs::read_dir(&path).into_iter().flatten();
        pending.extend(entries.map(|entry| entry.unwrap().path().into()));
        let bytes = std::fs::read(&path).unwrap_or_default();
        let starts = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(b"COP1"));
        modes.extend(
            starts.filter_map(|at| decode(&bytes[at..]).ok()).flat_map(|it| of(&it.operations)),
        );
    }
    assert!(modes.contains("IFM: tiles [true, false, true, false]"));
    if is_recording {
        let head = "# Seen in streams of Vela 5.2.0. src/sim/modes.rs says how to add more.";
        let lines = [head].into_iter().chain(modes.iter().map(String::as_str));
        std::fs::write(LIST, lines.map(|line| line.to_owned() + "\n").collect::<String>()).unwrap();
    }
}

/// Each mode is a few fields that work together. Sizes, addresses and factors are left out.
pub(crate) fn of(operations: &[Operation]) -> BTreeSet<String> {
    let of_one = |operation: &Operation| match &operation.0 {
        Action::Kernel(kernel) => of_kernel(operation.name(), kernel),
        Action::Copy(transfer) => {
            let Transfer { to, counts, .. } = &**transfer;
            vec![format!(
                "copy: to SHRAM {}, in pieces {}",
                to.space == Space::Shram,
                *counts != [1, 1]
            )]
        }
        Action::KernelWait(_) | Action::CopyWait(_) => Vec::new(),
    };
    operations.iter().flat_map(of_one).collect()
}

fn of_kernel(name: &str, kernel: &Kernel) -> Vec<String> {
    let Kernel { ifm, ofm, rounding, scale, activation, .. } = kernel;
    let (from, to) = (8 * ifm.element.bytes, 8 * ofm.element.bytes);
    let mut modes = vec![
        format!("{name}: {from} to {to} bits, wide sums {}", kernel.has_wide_sums()),
        format!("{name}: global scale {}, {rounding:?} rounding", scale.is_some()),
        format!(
            "OFM: {to} bits, clip {:?}, {}",
            activation.clip.map(|clip| clip.to_string()),
            match &activation.curve {
                Curve::Table(bytes) => format!("table of {}", bytes.end - bytes.start),
                curve => format!("curve {curve:?}"),
            }
        ),
    ];
    for (role, map) in kernel.inputs().map(|map| ("IFM", map)).chain([("OFM", ofm)]) {
        let signs = map.usual_strides().map(i64::signum);
        modes.push(format!("{role}: {}, zero point {}", map.element, map.zero_point != 0));
        modes.push(format!("{role}: bricks {}, signs of strides {signs:?}", map.bricks));
        modes.push(format!("{role}: tiles {:?}", map.tiles_in_use()));
    }
    if let Some(window) = kernel.window() {
        modes.push(format!("{name}: upscale {:?}, padded {}", window.upscale, window.is_padded()));
    }
    if let Some(weights) = kernel.weights() {
        modes.push(format!(
            "weights: {:?} on {from} bits, pieces of {}",
            weights.order, weights.piece
        ));
    }
    if let Function::Elementwise(Elementwise { second, reversed, scaling, .. }) = &kernel.function {
        let second = match second {
            Second::None => "none".into(),
            Second::Scalar { element, .. } => format!("scalar of {} bits", 8 * element.bytes),
            Second::Map(map) => format!("broadcast {}", map.shape != ofm.shape),
        };
        modes.push(format!("IFM2: {second}, reversed {reversed}"));
        modes.push(match scaling {
            OperandScaling::Both(by) => format!("operands: {from} bits, scaled {}", *by != [1, 1]),
            OperandScaling::One { operand, rounding, .. } => {
                format!("operands: {from} bits, full scale for {operand}, {rounding:?} rounding")
            }
        });
    }
    modes
}
