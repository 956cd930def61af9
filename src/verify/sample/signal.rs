//! Inputs with structure, which a trained network does not average away or saturate on.

use fastrand::Rng;

use super::recipe::Recipe;
use crate::interp::float::{self, Format};
use crate::interp::{Data, Tensor};
use crate::verify::needs::Need;

/// A random mix of noise, a drift along each axis and stripes, at a random level and loudness.
pub(super) fn smooth(rng: &mut Rng, recipe: &Recipe<'_>, shape: &[usize]) -> Vec<i64> {
    let Need { least, greatest, centre, .. } = recipe.need;
    let (level, loudness) = match recipe.format {
        Some(_) => {
            let loudness = libm::exp2(rng.i32(-3..=6).min(recipe.width as i32 - 3).into());
            (if rng.bool() { 0.0 } else { signed(rng) * loudness }, loudness)
        }
        None => {
            let span = (greatest - least) as f64;
            let level = match centre.unwrap_or(0) {
                centre if centre > least && rng.u8(..3) > 0 => centre as f64,
                _ => least as f64 + span * (0.5 + signed(rng) / 3.0),
            };
            (level, span * libm::exp2(-1.0 - 4.5 * signed(rng).abs()))
        }
    };
    let mut points = vec![(0.0, 0.0)];
    for &extent in shape {
        let (weight, memory) = (signed(rng), rng.choice([0.0, 0.7, 0.95]).unwrap_or(0.0));
        let (mut drift, frequency) = (signed(rng), signed(rng).powi(3) / 2.0);
        let along: Vec<(f64, f64)> = (0..extent)
            .map(|position| {
                drift = drift * memory + signed(rng) * f64::sqrt(1.0 - memory * memory);
                (drift * weight * f64::from(extent > 1), position as f64 * frequency)
            })
            .collect();
        let extended = |&(drift, phase): &(f64, f64)| {
            along.iter().map(move |step| (drift + step.0, phase + step.1))
        };
        points = points.iter().flat_map(extended).collect();
    }
    let (noise, stripes) = (signed(rng), signed(rng));
    let cell = |(drift, phase): (f64, f64)| {
        let wave = 4.0 * (phase.fract().abs() - 0.5).abs() - 1.0;
        let value = level + loudness * (drift + stripes * wave + noise * signed(rng));
        match recipe.format {
            Some(format) if least == 0 => float::store(format.round(value.abs())).into(),
            Some(format) => float::store(format.round(value)).into(),
            None => (value.round() as i64).clamp(least, greatest),
        }
    };
    points.into_iter().map(cell).collect()
}

/// `parent`, moved towards `mate` everywhere, in one stretch, or at scattered places. Each element
/// stays between its two sources, and so within any range that both keep to.
pub(super) fn cross(rng: &mut Rng, parent: &Tensor, mate: &Tensor) -> Tensor {
    let (count, format) = (parent.count(), Format::of(parent.dtype()));
    let share = libm::exp2(-1.0 - 5.0 * signed(rng).abs());
    let (way, start) = (rng.u8(..3), rng.usize(..count));
    let stretch = start..start + (count as f64 * share).ceil() as usize;
    let cells = (0..count).map(|flat| {
        let (own, other) = (parent.cell(flat), mate.cell(flat));
        match (way, format) {
            (0, _) if stretch.contains(&flat) => other,
            (1, _) if signed(rng).abs() < share => other,
            (0 | 1, _) => own,
            (_, Some(format)) => {
                let [own, other] = [own, other].map(|cell| float::load(cell as i32));
                float::store(format.round(own + (other - own) * share)).into()
            }
            (_, None) => {
                let step = (other as f64 - own as f64) * share + signed(rng) / 2.0;
                own.saturating_add(step.round() as i64).clamp(own.min(other), own.max(other))
            }
        }
    });
    Tensor::new(parent.dtype(), parent.shape(), Data::collect(parent.dtype(), cells))
}

/// Uniform between -1 and 1.
fn signed(rng: &mut Rng) -> f64 {
    f64::from(rng.i32(..)) / -f64::from(i32::MIN)
}
