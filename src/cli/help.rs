//! `-h` of `compile` and `profile` has what a first build needs, and `--help` the rest.

use clap::Arg;

const FIRST_NEEDS: [&str; 9] =
    ["file", "output_dir", "output", "all", "emit", "auto", "board", "accelerator", "max_sram"];

pub(super) const MORE: &str =
    "`--help` has the rest: ports, memories, limits, your own inputs, and Vela.";

pub(super) const LOOKALIKES: &str = "\
Four flags that sound alike. None changes what the model computes:
  --emulate   Replaces operators that the NPU lacks by ones that it has.
  --optimize  Changes the graph so that it takes fewer cycles.
  --auto      Does both, pins a dynamic batch to 1, and gives the CPU what does not suit the NPU.
              If in doubt, use this.
  --optimise  Vela's flag, with an s: it leaves the graph alone, and says whether the plan is to be
              fast (Performance) or small (Size). `profile` shows all the plans.";

pub(super) fn tier(arg: Arg) -> Arg {
    match FIRST_NEEDS.contains(&arg.get_id().as_str()) {
        true => arg.help_heading(None),
        false => arg.hide_short_help(true),
    }
}
