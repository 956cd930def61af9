//! The fast Fourier transform, for sides that are powers of two.

use std::f64::consts::TAU;

/// The real and the imaginary part.
type Complex = [f64; 2];

/// Transforms each image in `points`: along the rows, then down the columns.
pub(super) fn transform(points: &mut [Complex], [height, width]: [usize; 2], is_inverse: bool) {
    let turn = if is_inverse { TAU } else { -TAU };
    let roots = |count: usize| -> Vec<Complex> {
        let angles = (0..count / 2).map(|step| libm::sincos(turn * step as f64 / count as f64));
        angles.map(|(sin, cos)| [cos, sin]).collect()
    };
    let (across, down) = (roots(width), roots(height));
    points.chunks_mut(width).for_each(|row| along_first_axis(row, 1, &across));
    points.chunks_mut(height * width).for_each(|image| along_first_axis(image, width, &down));
}

/// Transforms `lines` interleaved sequences at once, given the first half of the roots of unity.
fn along_first_axis(points: &mut [Complex], lines: usize, roots: &[Complex]) {
    let length = points.len() / lines;
    for position in 1..length {
        let mirrored = position.reverse_bits() >> (usize::BITS - length.ilog2());
        if position < mirrored {
            (0..lines)
                .for_each(|line| points.swap(position * lines + line, mirrored * lines + line));
        }
    }
    for half in (0..length.ilog2()).map(|stage| 1 << stage) {
        for block in points.chunks_mut(2 * half * lines) {
            let (even, odd) = block.split_at_mut(half * lines);
            let halves = even.chunks_mut(lines).zip(odd.chunks_mut(lines));
            for ((even, odd), [cos, sin]) in halves.zip(roots.iter().step_by(roots.len() / half)) {
                for (even, odd) in even.iter_mut().zip(odd) {
                    let turned = [odd[0] * cos - odd[1] * sin, odd[0] * sin + odd[1] * cos];
                    *odd = [even[0] - turned[0], even[1] - turned[1]];
                    *even = [even[0] + turned[0], even[1] + turned[1]];
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_the_sums_of_the_definition() {
        let mut rng = fastrand::Rng::with_seed(1);
        for [height, width] in [[1, 1], [1, 2], [2, 1], [1, 64], [4, 8], [16, 4]] {
            for sign in [-1.0, 1.0] {
                let size = height * width;
                let input: Vec<Complex> = (0..2 * size).map(|_| [rng.f64(), rng.f64()]).collect();
                let mut found = input.clone();
                transform(&mut found, [height, width], sign > 0.0);
                for (to, found) in found.into_iter().enumerate() {
                    let mut left = found;
                    for (from, [re, im]) in input[to / size * size..][..size].iter().enumerate() {
                        let down = (to % size / width * (from / width)) as f64 / height as f64;
                        let across = (to % width * (from % width)) as f64 / width as f64;
                        let (sin, cos) = libm::sincos(sign * TAU * (down + across));
                        left = [left[0] - re * cos + im * sin, left[1] - re * sin - im * cos];
                    }
                    assert!(left[0].abs() + left[1].abs() < 1e-10, "{height} by {width} at {to}");
                }
            }
        }
    }
}
