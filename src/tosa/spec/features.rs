//! TOSA's profiles and extensions.

bitflags::bitflags! {
    /// A set of profiles and extensions. Empty means that either profile will do.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) struct Features: u16 {
        const INT = 1 << 0;
        const FP = 1 << 1;
        const INT16 = 1 << 2;
        const INT4 = 1 << 3;
        const BF16 = 1 << 4;
        const FP8E4M3 = 1 << 5;
        const FP8E5M2 = 1 << 6;
        const FFT = 1 << 7;
        const VARIABLE = 1 << 8;
        const CONTROLFLOW = 1 << 9;
        const DOUBLEROUND = 1 << 10;
        const INEXACTROUND = 1 << 11;
    }
}

impl Features {
    /// The names that the specification uses: `PRO-INT`, `EXT-INT16`.
    pub(crate) fn names(self) -> impl Iterator<Item = String> {
        self.iter_names().map(|(name, feature)| {
            let is_profile = (Self::INT | Self::FP).contains(feature);
            format!("{}-{name}", if is_profile { "PRO" } else { "EXT" })
        })
    }
}
