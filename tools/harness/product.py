"""Run the tosa-u55 binary."""

import argparse
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness import TARGET

TIME_LIMIT_SECONDS = 120


@dataclass(frozen=True)
class Product:
    path: Path

    def run(self, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self.path, *arguments],
            # The scripts run Vela themselves, so `rewrite` need not find one.
            env=os.environ | {"TOSA_U55_VELA": "absent"},
            capture_output=True,
            text=True,
            timeout=TIME_LIMIT_SECONDS,
            check=False,
        )

    def status(self, *arguments: str | Path) -> int:
        return self.run(*arguments).returncode


def add_tool_option(parser: argparse.ArgumentParser) -> None:
    def product(text: str) -> Product:
        if not Path(text).is_file():
            raise argparse.ArgumentTypeError(f"{text} does not exist; run `cargo build --release`")
        return Product(Path(text).resolve())

    parser.add_argument(
        "--tool",
        type=product,
        default=str(TARGET / "release" / "tosa-u55"),
        help="the tosa-u55 binary (default: the release build)",
    )
