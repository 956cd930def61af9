//! How far apart two sides' outputs are, over all the inputs of a comparison.

use std::fmt;

use crate::integer_io::{self, Direction};
use crate::interp::{Port, Scalar, Tensor};
use crate::ir::Model;
use crate::spec::Meaning;

/// How much the outputs differed. A step is 1 of an integer, the scale of a float that is
/// dequantized from one, and otherwise the distance between neighbouring `f32`s.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Deviation {
    /// The inputs that were compared on.
    pub inputs: u64,
    /// Those on which an output differed.
    pub differing_inputs: u64,
    /// The elements of all their outputs.
    pub values: u64,
    /// Those that differed.
    pub differing_values: u64,
    /// The largest difference, in steps.
    pub largest: u64,
    /// On how many inputs an output that is a vector had its greatest element elsewhere. `None` if
    /// no output is a vector.
    pub top_class_changes: Option<u64>,
}

/// Measures outputs against a tolerance.
pub(super) struct Gauge {
    /// In steps.
    pub tolerance: u64,
    units: Vec<Unit>,
    pub deviation: Deviation,
}

/// How to read an output.
struct Unit {
    /// What to add to a negative element of an unsigned port.
    wrap: i64,
    scale: Option<f32>,
}

impl Gauge {
    pub(super) fn new(model: &Model<'_>, outputs: &[Port]) -> Self {
        let has_floats = outputs.iter().any(|port| port.dtype.is_float());
        let cut = if has_floats { integer_io::cut(&mut model.clone()) } else { Vec::new() };
        let unit = |(port, meaning): (&Port, Meaning)| {
            let dequantized =
                cut.iter().find(|it| it.direction == Direction::Output && it.name == port.name);
            Unit {
                wrap: if meaning.unsigned && port.dtype.bits() <= 32 {
                    1 << port.dtype.bits()
                } else {
                    0
                },
                scale: dequantized.map(|it| it.quantization.scale),
            }
        };
        let units = outputs.iter().zip(model.output_meanings()).map(unit).collect();
        Self { tolerance: 0, units, deviation: Deviation::default() }
    }

    /// Counts one run, and returns the first element that is beyond the tolerance: its output, its
    /// place in that, and its two values.
    pub(super) fn measure(
        &mut self,
        expected: &[Tensor],
        found: &[Tensor],
    ) -> Option<(usize, usize, [Scalar; 2])> {
        let (total, mut beyond) = (&mut self.deviation, None);
        let (differing, mut class_changes) = (total.differing_values, None);
        for (output, unit, a, b) in itertools::izip!(0.., &self.units, expected, found) {
            let is_equal = a.data() == b.data();
            total.values += a.count() as u64;
            if a.shape().iter().filter(|&&extent| extent > 1).count() == 1 {
                *class_changes.get_or_insert(false) |= !is_equal && unit.top(a) != unit.top(b);
            }
            let all = 0..if is_equal { 0 } else { a.count() };
            for flat in all.filter(|&flat| a.cell(flat) != b.cell(flat)) {
                let (before, after) = (unit.value(a, flat), unit.value(b, flat));
                let steps = unit.steps(before, after);
                total.differing_values += 1;
                total.largest = total.largest.max(steps);
                beyond =
                    beyond.or((steps > self.tolerance).then_some((output, flat, [before, after])));
            }
        }
        total.inputs += 1;
        total.differing_inputs += u64::from(total.differing_values > differing);
        if let Some(changes) = class_changes {
            *total.top_class_changes.get_or_insert(0) += u64::from(changes);
        }
        beyond
    }
}

impl Unit {
    fn value(&self, tensor: &Tensor, flat: usize) -> Scalar {
        match tensor.scalar(flat) {
            Scalar::Int(bits @ ..0) => Scalar::Int(bits + self.wrap),
            other => other,
        }
    }

    /// The first of the greatest elements.
    fn top(&self, tensor: &Tensor) -> Option<usize> {
        (0..tensor.count()).rev().max_by_key(|&flat| rank(self.value(tensor, flat)))
    }

    /// Between two elements that differ, so at least 1.
    fn steps(&self, a: Scalar, b: Scalar) -> u64 {
        match (a, b, self.scale) {
            (Scalar::Float(a), Scalar::Float(b), _) if !(a - b).is_finite() => u64::MAX,
            (Scalar::Float(a), Scalar::Float(b), Some(scale)) => {
                ((a - b) / scale).abs().round() as u64
            }
            _ => rank(a).abs_diff(rank(b)),
        }
        .max(1)
    }
}

/// An integer in the same order, in which neighbouring floats are 1 apart.
fn rank(element: Scalar) -> i64 {
    match element {
        Scalar::Int(value) => value,
        Scalar::Float(value) if value < 0.0 => -i64::from(value.abs().to_bits()),
        Scalar::Float(value) => value.abs().to_bits().into(),
    }
}

impl fmt::Display for Deviation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { inputs, differing_inputs, values, differing_values, largest, .. } = self;
        let share = 100.0 * *differing_values as f64 / *values as f64;
        write!(f, "the outputs differ on {differing_inputs} of {inputs} inputs: ")?;
        write!(f, "{differing_values} of {values} values ({share:.2}%), ")?;
        match *largest {
            1 => f.write_str("by 1 step")?,
            u64::MAX => f.write_str("some by an infinity or a NaN")?,
            _ => write!(f, "by up to {largest} steps")?,
        }
        match self.top_class_changes {
            Some(0) => f.write_str("; the top class never changes"),
            Some(count) => write!(f, "; the top class changes on {count} of {inputs}"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::Model;
    use crate::interp::Tensor;
    use crate::ir::DType;
    use crate::verify::{Options, verify};

    fn verdict(before: &str, after: &str, tolerance: Option<u64>, x: Tensor) -> String {
        let [before, after] = [before, after]
            .map(|text| Model::from_text(&format!("{text}\noutput %y")).unwrap().detached());
        let options = Options { tolerance, inputs: vec![("x".into(), x)], ..Options::default() };
        verify(&before, &after, &options).to_string()
    }

    #[test]
    fn all_the_frames_are_measured_against_the_tolerance() {
        let clamp =
            |most| format!("%y: i8[1,2] = clamp %x: i8[1,2] {{min_val = -128, max_val = {most}}}");
        let frames = Tensor::from_ints(DType::I8, &[4, 1, 2], [1, 2, 11, 0, 12, 13, 5, 5]).unwrap();
        let under = |tolerance| verdict(&clamp(127), &clamp(10), tolerance, frames.clone());
        let sum = "the outputs differ on 2 of 4 inputs: 3 of 8 values (37.50%), by up to 3 steps; \
                   the top class changes on 1 of 4";
        let wrong = |frame, index, value| {
            format!(
                "mismatch: in frame {frame}, the output \"y\" at [0, {index}] is {value} in BEFORE and 10 in AFTER\n{sum}"
            )
        };
        assert_eq!(under(None), wrong(1, 0, 11));
        assert_eq!(under(Some(2)), wrong(2, 1, 13));
        assert_eq!(
            under(Some(3)),
            format!("verified: equal within the tolerance on 4 inputs\n{sum}")
        );
    }

    #[test]
    fn a_step_of_a_dequantized_float_is_its_scale() {
        let dequantized = |most| {
            format!(
                "%c: i8[2] = clamp %x: i8[2] {{min_val = -128, max_val = {most}}}
                 %f: f32[2] = cast %c
                 %y: f32[2] = mul %f, f32[1](0.25), i8(0)"
            )
        };
        let x = Tensor::from_ints(DType::I8, &[2], [0, 12]).unwrap();
        let found = verdict(&dequantized(127), &dequantized(10), Some(2), x);
        assert!(found.starts_with("verified") && found.contains("by up to 2 steps"), "{found}");
    }

    #[test]
    fn every_frame_is_used_when_another_input_is_generated() {
        let sum = "%y: i32[1] = bitwise_xor %x: i32[1], %state: i32[1]";
        let wrong = "%a: i32[1] = abs %x: i32[1]\n%y: i32[1] = bitwise_xor %a, %state: i32[1]";
        let frames = Tensor::from_ints(DType::I32, &[3, 1], [1, 2, -3]).unwrap();
        let found = verdict(sum, wrong, None, frames);
        assert!(found.starts_with("mismatch: in frame 2"), "{found}");
    }
}
