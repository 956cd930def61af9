"""Compile a .tosa file with Vela."""

import csv
import hashlib
import json
import multiprocessing
import os
import signal
import tempfile
import traceback
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path

import numpy as np
from ethosu.vela.vela import main as vela_main

from harness import TARGET

VERSION = metadata.version("ethos-u-vela")
ACCELERATOR = "ethos-u55-128"
TIME_LIMIT_SECONDS = 120
CACHE = Path(os.environ.get("VELA_CACHE", TARGET / "vela-cache")) / VERSION


@dataclass(frozen=True)
class Verdict:
    """What Vela made of a file."""

    error: str | None
    """Vela's last words, or None if it compiled the file."""
    cycles: int = 0
    """Vela's own estimate."""
    digest: str = ""
    """A hash of the command stream and the weights."""
    outputs: int = 0
    """How many outputs the compiled model has."""

    @property
    def compiles(self) -> bool:
        return self.error is None


def verdict(model: Path) -> Verdict:
    """Like `compile_model`, but remembered by the file's content."""
    entry = CACHE / f"{hashlib.sha256(model.read_bytes()).hexdigest()}.json"
    if entry.exists():
        return Verdict(**json.loads(entry.read_text()))
    result, _ = compile_model(model)
    # Running out of time depends on the machine's load, so it is not worth remembering.
    if result.error != signal.strsignal(signal.SIGALRM):
        CACHE.mkdir(parents=True, exist_ok=True)
        draft = entry.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps(asdict(result)))
        draft.replace(entry)
    return result


def compile_model(
    model: Path,
    flags: Sequence[str] = (),
    accelerator: str = ACCELERATOR,
    keep: Path | None = None,
) -> tuple[Verdict, str]:
    """Vela's verdict and everything it printed. Its .npz archive is copied to `keep`.

    A forked child saves Vela's start-up time and survives its crashes. Callers that work in
    parallel need `concurrent.futures`: a `multiprocessing.Pool` worker may not have children.
    """
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder)
        arguments = [str(model), "--accelerator-config", accelerator, "--output-format", "raw"]
        arguments += ["--output-dir", folder, *flags]
        child = multiprocessing.get_context("fork").Process(
            target=_child, args=(arguments, out / "log")
        )
        child.start()
        child.join()
        log = (out / "log").read_text(errors="replace")
        if child.exitcode is not None and child.exitcode < 0:
            return Verdict(signal.strsignal(-child.exitcode)), log
        archive = next(out.glob("*.npz"), None)
        if child.exitcode or archive is None:
            return Verdict(_last_words(log)), log
        if keep:
            keep.write_bytes(archive.read_bytes())
        with np.load(archive) as members:
            digest = hashlib.sha256(
                members["cmd_data"].tobytes() + members["weight_data"].tobytes()
            )
            return Verdict(
                None, _cycles(out), digest.hexdigest(), len(members["output_offset"])
            ), log


def _child(arguments: list[str], log: Path) -> None:
    signal.alarm(TIME_LIMIT_SECONDS)
    with log.open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
        try:
            status = vela_main(arguments)
        except Exception as error:
            print("\n", *traceback.format_exception_only(error), sep="")
            status = 1
    raise SystemExit(status)


def _last_words(log: str) -> str:
    """The exception that ended the run, on one line."""
    start = log.rfind("Error: ")
    return " ".join(log[log.rfind("\n", 0, max(start, 0)) + 1 :].split())[:200]


def _cycles(out: Path) -> int:
    [row] = csv.DictReader(next(out.glob("*_summary_*.csv")).read_text().splitlines())
    return int(float(row["cycles_total"]))
