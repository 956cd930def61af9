"""Write the first inputs of the fuzz target `stream` or `tflite` to a folder."""

import sys
from collections.abc import Iterator
from pathlib import Path
from zipfile import ZipFile

TESTS = Path(__file__).parents[2] / "tests"


def streams() -> Iterator[bytes]:
    for path in sorted(TESTS.glob("streams/*.npz")):
        with ZipFile(path) as archive:
            members = [archive.read(f"{name}.npy") for name in ("weight_data", "cmd_data")]
            yield archive.read("input_shape.npy")
        yield path.read_bytes()
        yield b"".join(member[member.index(b"\n", 10) + 1 :] for member in members)


def tflite_files() -> Iterator[bytes]:
    """The record is a series of fields, each after its length. Some of them are models."""
    with ZipFile(TESTS / "tflite" / "recorded.zip") as archive:
        record = archive.read(archive.namelist()[0])
    start = 4
    while start <= len(record):
        field = record[start : start + int.from_bytes(record[start - 4 : start], "little")]
        start += len(field) + 4
        if field[4:8] == b"TFL3":
            yield field


if __name__ == "__main__":
    for number, seed in enumerate(streams() if sys.argv[1] == "stream" else tflite_files()):
        Path(sys.argv[2], f"seed-{number}").write_bytes(seed)
