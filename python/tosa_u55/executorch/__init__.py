"""Keep in ExecuTorch's U55 delegate whatever tosa-u55 can repair, and verify each delegate.

Use `EmulatingCompileSpec` and `EmulatingPartitioner` in place of `EthosUCompileSpec`
and `EthosUPartitioner`. The result is an ordinary Ethos-U program.
"""

from importlib.util import find_spec

if find_spec("executorch") is None:
    raise ModuleNotFoundError(
        "ExecuTorch is an optional extra, for Python 3.11 or later: "
        "pip install 'tosa-u55[executorch]'",
        name="executorch",
    )

from ._partitioner import EmulatingCompileSpec, EmulatingPartitioner

__all__ = ["EmulatingCompileSpec", "EmulatingPartitioner"]
