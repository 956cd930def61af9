"""Call the tosa-u55 command that this package installs."""

import logging
import subprocess
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

__all__ = ["RewriteError", "executable", "rewrite"]

_log = logging.getLogger(__name__)


class RewriteError(RuntimeError):
    """The model cannot be made fit for the U55. The message holds the findings."""


def executable() -> Path:
    """The tosa-u55 command of this installation, whether or not it is on PATH."""
    for file in metadata.files("tosa-u55") or ():
        if file.name in ("tosa-u55", "tosa-u55.exe"):
            return Path(file.locate()).resolve()
    raise FileNotFoundError("the tosa-u55 package lacks its command; reinstall it")


def rewrite(model: bytes, flags: Sequence[str] = ()) -> bytes:
    """Run `tosa-u55 rewrite` with `flags` on the contents of a .tosa file.

    What was changed, and any warning, goes to the `tosa_u55` logger.
    """
    done = subprocess.run(
        [executable(), "rewrite", "-", "-o", "-", *flags],
        input=model,
        capture_output=True,
        check=False,
    )
    report = done.stderr.decode(errors="replace").rstrip()
    if done.returncode != 0:
        raise RewriteError(f"tosa-u55 rewrite exited with {done.returncode}:\n{report}")
    _log.log(logging.WARNING if "warning" in report else logging.INFO, "%s", report)
    return done.stdout
