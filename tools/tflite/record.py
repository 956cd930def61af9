"""Record what LiteRT's reference kernels give, for the tests in src/front/tflite.

Without arguments this refreshes tests/tflite/recorded.zip, which also needs the package
tflite-micro. For more random options, or for whole
models, write another archive and name it in TFLITE_CASES when you run those tests.
"""

import argparse
import itertools
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import builder
import edges  # noqa: F401
import heads  # noqa: F401
import layers  # noqa: F401 (it adds cases)
import moves  # noqa: F401
import numpy as np
import pointwise  # noqa: F401
from cases import CASES

RECORDED = Path(__file__).parents[2] / "tests" / "tflite" / "recorded.zip"
Runs = Sequence[Sequence[builder.Array]]
Recording = tuple[str, bytes, Runs, bool]


def narrowed(array: builder.Array) -> bytes:
    return (array.astype(np.int32) if array.dtype == np.int64 else array).tobytes()


def packed(runs: Runs, results: Runs) -> bytes:
    """For each run the inputs, and then each output behind its rank and dimensions."""
    data = b""
    for inputs, outputs in zip(runs, results, strict=True):
        data += b"".join(map(narrowed, inputs))
        for output in outputs:
            data += np.array([output.ndim, *output.shape], "<u4").tobytes() + narrowed(output)
    return data


def generated(times: int, only: str) -> Iterator[Recording]:
    for name, kind, count, build in CASES:
        for number in range(count * times if kind else 1):
            title = f"{name}-{kind}-{number}" if kind else name
            if only in title:
                model = builder.Model(np.random.default_rng(zlib.crc32(title.encode())))
                build(model, kind)
                yield title, model.to_bytes(), list(zip(*model.feeds, strict=False)), model.on_micro


def given(paths: Sequence[Path], on_micro: bool) -> Iterator[Recording]:
    for path in paths:
        yield path.stem, path.read_bytes(), builder.runs_for(path), on_micro


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="record these .tflite files instead")
    parser.add_argument("--output", type=Path, default=RECORDED)
    parser.add_argument("--times", type=int, default=1, help="so many times as many cases")
    parser.add_argument("--only", default="", help="the cases with this in their name")
    parser.add_argument("--micro", action="store_true", help="run the models on TFLite Micro")
    args = parser.parse_args()
    if args.output == RECORDED and (args.models or args.only or args.times != 1):
        parser.error("give --output for anything but the usual cases")
    failures = 0
    recordings = given(args.models, args.micro) if args.models else generated(args.times, args.only)
    if args.output == RECORDED:
        files = sorted(RECORDED.with_name("models").glob("*.tflite"))
        recordings = itertools.chain(recordings, given(files, False))
    fields = []
    for name, model, runs, on_micro in recordings:
        try:
            fields += [name.encode(), model, packed(runs, builder.run(model, runs, on_micro))]
        except (RuntimeError, ValueError) as error:
            print(f"{name}: {' '.join(str(error).split())[:200]}")
            failures += 1
    data = b"".join(len(field).to_bytes(4, "little") + field for field in fields)
    with zipfile.ZipFile(args.output, "w") as archive:
        # Without a date, equal cases give an equal archive.
        archive.writestr(zipfile.ZipInfo("cases-1"), data, zipfile.ZIP_DEFLATED)
    return 1 if failures else 0


if __name__ == "__main__":
    raise SystemExit(main())
