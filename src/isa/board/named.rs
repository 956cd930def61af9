//! The boards that are known by name. Their systems and modes are in `built_in.ini`.

use crate::isa::accelerator::Accelerator;

/// A product, with the settings that its maker gives to Vela.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NamedBoard {
    /// For [`BoardOptions::board`](super::BoardOptions::board).
    pub name: &'static str,
    /// What it is.
    pub product: &'static str,
    /// Its NPU.
    pub accelerator: Accelerator,
    /// The name of its system configuration.
    pub system: &'static str,
    /// The name of its memory mode.
    pub mode: &'static str,
    /// The repository and file that the settings were read from. None was tried on a board.
    pub source: &'static str,
    pub(super) arena_cache_size: Option<u64>,
    /// Whether the clock of its system is its own, and not that of a design that stands in for it.
    pub(super) has_own_clock: bool,
}

const U55_64: Accelerator = Accelerator::ALL[1];
const U55_128: Accelerator = Accelerator::ALL[2];
const U55_256: Accelerator = Accelerator::ALL[3];
const U65_256: Accelerator = Accelerator::ALL[4];

const HIMAX: &str = "HimaxWiseEyePlus/YOLOv8_on_WE2: himax_vela.ini";
const OPENMV: &str = "openmv/openmv: ports/alif/alif.mk, tools/vela.ini";
const ALIF: &str = "alifsemi/alif_ml-embedded-evaluation-kit: scripts/vela/ensemble_vela.ini";
const ARM: &str = "alifsemi/alif_ml-embedded-evaluation-kit: scripts/vela/default_vela.ini";
const NXP: &str = "nxp-imx/ethos-u-vela: vela.py";
const NUVOTON: &str = "OpenNuvoton/ML_YOLO: yolov8_ultralytics/vela/variables.bat";

impl NamedBoard {
    /// In any letter case.
    pub(crate) fn find(name: &str) -> Option<&'static Self> {
        Self::ALL.iter().find(|board| board.name.eq_ignore_ascii_case(name))
    }

    /// In the order of their names.
    pub const ALL: &[Self] = &[
        board(
            "alif-ensemble",
            "Alif Ensemble, high-performance core",
            U55_256,
            "RTSS_HP_SRAM_MRAM",
            ALIF,
        ),
        board(
            "alif-ensemble-he",
            "Alif Ensemble, high-efficiency core",
            U55_128,
            "RTSS_HE_SRAM_MRAM",
            ALIF,
        ),
        Self {
            arena_cache_size: Some(2 << 20),
            ..board(
                "arm-evaluation-kit",
                "Arm ML Evaluation Kit, U55",
                U55_128,
                "Ethos_U55_High_End_Embedded",
                ARM,
            )
        },
        board("grove-vision-ai-v2", "Seeed Grove Vision AI V2", U55_64, "Himax_WE2", HIMAX),
        board("himax-we2", "Himax WiseEye2", U55_64, "Himax_WE2", HIMAX),
        Self {
            mode: "Dedicated_Sram_384KB",
            ..board("imx93", "NXP i.MX 93", U65_256, "Ethos_U65_High_End", NXP)
        },
        Self {
            has_own_clock: false,
            ..board(
                "nuvoton-m55m1",
                "Nuvoton M55M1",
                U55_256,
                "Ethos_U55_High_End_Embedded",
                NUVOTON,
            )
        },
        board(
            "openmv-ae3",
            "OpenMV AE3, high-performance core",
            U55_256,
            "RTSS_HP_SRAM_OSPI",
            OPENMV,
        ),
        board(
            "openmv-ae3-he",
            "OpenMV AE3, high-efficiency core",
            U55_128,
            "RTSS_HE_SRAM_MRAM",
            OPENMV,
        ),
    ];
}

const fn board(
    name: &'static str,
    product: &'static str,
    accelerator: Accelerator,
    system: &'static str,
    source: &'static str,
) -> NamedBoard {
    let mode = "Shared_Sram";
    NamedBoard {
        name,
        product,
        accelerator,
        system,
        mode,
        source,
        arena_cache_size: None,
        has_own_clock: true,
    }
}
