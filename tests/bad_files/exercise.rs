//! Everything that the library does with a file, and what must hold whatever the file is.

use tosa_u55::check::{self, Target};
use tosa_u55::interp::{self, Interpreter, Port, Tensor};
use tosa_u55::{DType, Model, Shapes};

/// Larger models and tensors only make the same work slower.
const MOST_BYTES: usize = 1 << 18;

/// Panics if the library does, or breaks a promise. Says whether `bytes` is a valid model.
pub fn exercise(bytes: &[u8]) -> bool {
    let Ok(mut model) = Model::from_bytes(bytes) else { return false };
    if model.to_bytes().is_ok_and(|it| it.len() > MOST_BYTES) {
        return false;
    }
    round_trip(&model);
    model.to_brief_text();
    check::check(&model, &check::Options::new(Target::U55));
    let _ = model.pin_shapes(&Shapes::default().batch(1));
    run(&model);
    check::check(&model, &check::Options::new(Target::Tosa)).passed()
}

fn round_trip(model: &Model<'_>) {
    let (Ok(bytes), Ok(text)) = (model.to_bytes(), model.to_text()) else { return };
    for written in [&bytes, text.as_bytes()] {
        let again = Model::from_bytes(written).expect("we read what we write");
        assert!(again.to_bytes().unwrap() == bytes, "a round trip changes the model:\n{text}");
    }
}

fn limits() -> interp::Options {
    let mut limits = interp::Options::default();
    (limits.max_iterations, limits.max_memory) = (50, MOST_BYTES as u64);
    limits
}

/// The inputs that the model was run on, if it can run.
fn run(model: &Model<'_>) -> Option<Vec<(String, Tensor)>> {
    let mut interpreter = Interpreter::new(model, &limits()).ok()?;
    let mut rng = fastrand::Rng::with_seed(model.to_bytes().ok()?.len() as u64);
    let ports = interpreter.inputs().to_vec();
    let inputs = ports.iter().map(|port| input(port, &mut rng)).collect::<Option<Vec<_>>>()?;
    let _ = interpreter.run(&inputs);
    Some(ports.into_iter().map(|port| port.name).zip(inputs).collect())
}

fn input(port: &Port, rng: &mut fastrand::Rng) -> Option<Tensor> {
    let count = port.shape.iter().try_fold(1usize, |count, &dim| count.checked_mul(dim))?;
    let elements = 0..(count <= MOST_BYTES).then_some(count)?;
    if port.dtype.is_float() {
        let edges = [0.0, -0.0, 0.5, -3.0, 1e30, f64::NAN];
        let elements = elements.map(|_| edges[rng.usize(..edges.len())]);
        return Tensor::from_floats(port.dtype, &port.shape, elements).ok();
    }
    let greatest = i64::MAX >> (64 - port.dtype.bits().max(1));
    let (least, greatest) = match (port.dtype, rng.u8(..3)) {
        (DType::Bool, _) | (_, 0) => (0, 1),
        (_, 1) => (-8, 7),
        _ => (-1 - greatest, greatest),
    };
    let elements = elements.map(|_| [least, greatest, rng.i64(least..=greatest)][rng.usize(..3)]);
    Tensor::from_ints(port.dtype, &port.shape, elements).ok()
}
