//! Constant floats that are printed with the code, once for all the kernels that read them.

use std::f64::consts::TAU;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Table {
    /// The first `count` samples of a sine that repeats after `period`.
    Sines { period: i64, count: i64 },
    /// Samples of tanh, from 0 to where it rounds to 1.
    Tanh,
}

impl Table {
    /// The samples of [`Tanh`](Self::Tanh) from one integer to the next.
    pub(super) const TANH_RATE: f32 = 32.0;

    pub(super) fn name(self) -> String {
        match self {
            Self::Sines { period, count } => format!("cpu_sines_{count}_of_{period}"),
            Self::Tanh => "cpu_tanh_samples".into(),
        }
    }

    pub(super) fn count(self) -> i64 {
        match self {
            Self::Sines { count, .. } => count,
            Self::Tanh => 290,
        }
    }

    pub(super) fn values(self) -> Vec<f32> {
        let value = |index: i64| match self {
            Self::Sines { period, .. } if 2 * index % period == 0 => 0.0,
            Self::Sines { period, .. } => libm::sin(TAU * index as f64 / period as f64),
            Self::Tanh => libm::tanh(index as f64 / f64::from(Self::TANH_RATE)),
        };
        (0..self.count()).map(|index| value(index) as f32).collect()
    }
}
