"""Compare tosa-u55 with Vela and the reference model on random graphs of several operators.

By default `check` has to predict Vela. With --emulate, whatever `rewrite --emulate` writes has to
compile and give the original's numbers; further flags for `rewrite` follow `--`, as in

  differential.py --emulate --count 500 -- --optimize

A seed always gives the same graph. Those that are not good stay in --keep, as SEED.tosa.
The exit status is 1 if there is a fault.
"""

import argparse
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from harness import TARGET, scoring
from harness.product import add_tool_option
from harness.random_graph import write_layout_graph, write_random_graph

# Most graphs with an operator that the U55 lacks fail for that plain reason, which teaches
# nothing about `check`. Emulation is there for just those operators.
FOREIGN_SHARE = {"check": 0.15, "emulate": 0.8}


def trial(args: argparse.Namespace, seed: int) -> scoring.Outcome:
    path: Path = args.keep / f"{seed}.tosa"
    if args.layout:
        write_layout_graph(path, seed)
    else:
        write_random_graph(path, seed, FOREIGN_SHARE["emulate" if args.emulate else "check"])
    if args.emulate:
        outcome = scoring.repair(args.tool, path, args.flags, replay=args.replay)
    else:
        outcome = scoring.predict(args.tool, path, replay=args.replay)
    if not args.verbose and outcome.grade in (scoring.Grade.GOOD, scoring.Grade.SKIPPED):
        path.unlink()
    return outcome


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add_tool_option(parser)
    parser.add_argument("--emulate", action="store_true", help="test `rewrite --emulate`")
    parser.add_argument(
        "--replay",
        action="store_true",
        help="also play Vela's command stream on our model of the NPU, and compare the numbers",
    )
    parser.add_argument(
        "--layout", action="store_true", help="one operator next to a SLICE, CONCAT or PAD"
    )
    parser.add_argument("--count", type=int, default=2000, help="how many graphs")
    parser.add_argument("--seed", type=int, default=0, help="the first graph's seed")
    parser.add_argument("--keep", type=Path, default=TARGET / "differential")
    parser.add_argument("--jobs", type=int, default=os.cpu_count() or 1)
    parser.add_argument("-v", "--verbose", action="store_true", help="list and keep every graph")
    parser.add_argument("flags", nargs="*", help="further flags for `rewrite`")
    args = parser.parse_args()
    if args.flags and not args.emulate:
        parser.error("flags for `rewrite` need --emulate")

    args.keep.mkdir(parents=True, exist_ok=True)
    seeds = range(args.seed, args.seed + args.count)
    with ProcessPoolExecutor(args.jobs) as pool:
        names = (os.path.relpath(args.keep / f"{seed}.tosa") for seed in seeds)
        outcomes = zip(names, pool.map(partial(trial, args), seeds), strict=True)
        return scoring.summarize(outcomes, verbose=args.verbose)


if __name__ == "__main__":
    sys.exit(main())
