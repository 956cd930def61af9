//! Everything that the library does with a file, and what must hold whatever the file is.

use tosa_u55::check::Target;
use tosa_u55::interp::{self, Interpreter, Port, Tensor};
use tosa_u55::picture::Picture;
use tosa_u55::summary::Summary;
use tosa_u55::verify::{self, Obstacle, Outcome};
use tosa_u55::{DType, Model, Shapes, check, rewrite};

/// Larger models and tensors only make the same work slower.
const MOST_BYTES: usize = 1 << 17;

/// Panics if the library does, or breaks a promise. Says whether `bytes` is a valid model.
pub fn exercise(bytes: &[u8]) -> bool {
    let Ok(mut model) = Model::from_bytes(bytes) else { return false };
    if model.to_bytes().is_ok_and(|it| it.len() > MOST_BYTES) {
        return false;
    }
    round_trip(&model);
    model.to_brief_text();
    Summary::of(&model);
    // The file picks its own flags and inputs, so that a failure repeats.
    let mut rng = fastrand::Rng::with_seed(bytes.iter().map(|&it| u64::from(it)).sum());
    let picture = Picture::of(&model, &check(&model, &check::Options::new(Target::U55)));
    // Laying out an SVG takes longer than all the rest.
    let _ = if rng.u8(..16) == 0 { picture.to_svg() } else { picture.to_dot() };
    let _ = model.pin_shapes(&Shapes::default().batch(1));
    let inputs = run(&model, &mut rng);
    for (target, emulate) in [(Target::Tosa, false), (Target::U55, false), (Target::U55, true)] {
        let mut options = rewrite::Options::default();
        (options.check.target, options.check.strict) = (target, rng.bool());
        (options.emulate, options.integer_io, options.optimize) = (emulate, rng.bool(), rng.bool());
        (options.budget.operators, options.budget.bytes) = (1000, MOST_BYTES as u64);
        repair(&model, &options, inputs.as_deref());
    }
    check(&model, &check::Options::new(Target::Tosa)).passed()
}

/// A rewrite is refused, or gives a legal file that computes what `model` does.
fn repair(model: &Model<'_>, options: &rewrite::Options, inputs: Option<&[(String, Tensor)]>) {
    let rewritten = match rewrite(model, options) {
        Ok(rewritten) => rewritten,
        Err(rejected) => {
            let said = rejected.to_string();
            let mut notes = rejected.report.findings.iter().flat_map(|it| &it.notes);
            let is_bug = notes.any(|it| it.contains("internal error"));
            return assert!(!is_bug && !rejected.report.passed(), "{options:?}\n{said}");
        }
    };
    let bytes = match rewritten.model.to_bytes() {
        Ok(bytes) => bytes,
        // Only what the original could not be written for either.
        Err(error) => return assert!(model.to_bytes().is_err(), "{options:?}\n{error}"),
    };
    let after = Model::from_bytes(&bytes).expect("we read what we write");
    let report = check(&after, &options.check);
    assert!(report.passed(), "{options:?}\n{rewritten}\n{report}");
    if let Some(inputs) = inputs.filter(|_| rewritten.quantized_ports.is_empty()) {
        let mut comparison = verify::Options::default();
        (comparison.inputs, comparison.limits) = (inputs.to_vec(), limits());
        comparison.limits.max_memory *= 8;
        let outcome = verify::verify(model, &after, &comparison);
        let is_past_a_limit =
            matches!(outcome, Outcome::NotVerified(Obstacle::After(interp::Error::Memory { .. })));
        assert!(outcome.is_equal() || is_past_a_limit, "{options:?}\n{rewritten}\n{outcome}");
    }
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
    (limits.max_iterations, limits.max_memory) = (50, MOST_BYTES as u64 / 8);
    limits
}

/// Inputs on which the model ran to the end, if the first that are tried are such.
fn run(model: &Model<'_>, rng: &mut fastrand::Rng) -> Option<Vec<(String, Tensor)>> {
    let mut interpreter = Interpreter::new(model, &limits()).ok()?;
    let ports = interpreter.inputs().to_vec();
    let inputs = ports.iter().map(|port| input(port, rng)).collect::<Option<Vec<_>>>()?;
    interpreter.run(&inputs).ok()?;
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
    // A rewrite may narrow an int64 port to int32.
    let bits = if port.dtype == DType::I64 { 32 } else { port.dtype.bits().max(1) };
    let greatest = i64::MAX >> (64 - bits);
    let (least, greatest) = match (port.dtype, rng.u8(..3)) {
        (DType::Bool, _) | (_, 0) => (0, 1),
        (_, 1) => (-8, 7),
        _ => (-1 - greatest, greatest),
    };
    let elements = elements.map(|_| [least, greatest, rng.i64(least..=greatest)][rng.usize(..3)]);
    Tensor::from_ints(port.dtype, &port.shape, elements).ok()
}
