"""Call the tosa-u55 command that this package installs."""

import json
import logging
import os
import subprocess
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

__all__ = ["RewriteError", "executable", "rewrite"]

_log = logging.getLogger(__name__)


class RewriteError(RuntimeError):
    """The model cannot be made fit for the U55. The message holds the findings."""


def executable() -> Path:
    """The tosa-u55 command: $TOSA_U55, or else this installation's, even if it is not on PATH."""
    if chosen := os.environ.get("TOSA_U55"):
        return Path(chosen)
    for file in metadata.files("tosa-u55") or ():
        if file.name in ("tosa-u55", "tosa-u55.exe"):
            return Path(file.locate()).resolve()
    raise FileNotFoundError("the tosa-u55 package lacks its command; reinstall it")


def rewrite(model: bytes, flags: Sequence[str] = ()) -> bytes:
    """Run `tosa-u55 rewrite` with `flags` on the contents of a .tosa file.

    What was changed, and any warning, goes to the `tosa_u55` logger.
    """
    done, report = _rewrite(model, flags)
    if done.returncode != 0:
        # The text form of the report is the one to show.
        raise _failure(_run(["rewrite", "-", "-o", "-", *flags], model))
    for change in report["changes"]:
        level = logging.WARNING if change["expensive"] else logging.INFO
        _log.log(level, "%(operator)s %(tensor)s: %(operators)d operators (%(summary)s)", change)
    for step in report["optimizations"]:
        _log.info("optimized %(count)d places (%(summary)s)", step)
    for port in report["retyped_ports"]:
        _log.info("%(direction)s %(name)s: %(from)s is now %(to)s", port)
    for port in report["quantized_ports"]:
        _log.info("%(direction)s %(name)s: scale %(scale)s, zero point %(zero_point)d", port)
    _log_findings(report)
    return done.stdout


def _rewrite(
    model: bytes, flags: Sequence[str]
) -> tuple[subprocess.CompletedProcess[bytes], dict[str, Any]]:
    """The run and its JSON report, which a rejected model has too."""
    done = _run(["rewrite", "-", "-o", "-", "--format", "json", *flags], model)
    if done.returncode not in (0, 1):
        raise _failure(done)
    return done, json.loads(done.stderr)


def _log_findings(report: dict[str, Any]) -> None:
    for finding in report["findings"]:
        _log.warning("%(code)s: %(message)s", finding)


def _run(arguments: Sequence[str | Path], model: bytes) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(
        [executable(), *arguments],
        input=model,
        capture_output=True,
        check=False,
        env={name: value for name, value in os.environ.items() if name != "RUST_LOG"},
    )


def _failure(done: subprocess.CompletedProcess[bytes]) -> RewriteError:
    report = done.stderr.decode(errors="replace").rstrip()
    return RewriteError(f"tosa-u55 {done.args[1]} exited with {done.returncode}:\n{report}")
