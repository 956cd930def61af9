"""Check that schema/tosa.fbs declares the same bytes as Arm's schema in tosa-tools.

`flatc --conform` goes by table names, and ours differ, so this walks both from the root instead.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT
from harness.reference import PACKAGE

FIELD = re.compile(r"(\w+) ?: ?(\[?\w+\]?) ?(?:= ?([-\w]+))? ?(?:\((.*)\))?")


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    default: str
    attributes: str


class Schema:
    def __init__(self, path: Path) -> None:
        text = " ".join(re.sub(r"//.*", "", path.read_text()).split())
        self.header = sorted(re.findall(r"\b(file_identifier|root_type) (\S+);", text))
        self.root = dict(self.header)["root_type"]
        self.tables = {
            name: [_field(field) for field in _items(body, ";")]
            for name, body in re.findall(r"\btable (\w+) ?\{(.*?)\}", text)
        }
        self.unions = {
            name: [member.split(":")[-1].strip() for member in _items(body, ",")]
            for name, body in re.findall(r"\bunion (\w+) ?\{(.*?)\}", text)
        }
        self.enums = {
            name: (width, _numbered(_items(body, ",")))
            for name, width, body in re.findall(r"\benum (\w+) ?: ?(\w+) ?\{(.*?)\}", text)
        }

    def layout(self, type_name: str, path: str) -> Iterator[str]:
        """One line for each fact about the bytes of a type, with no table's name in it."""
        if type_name.startswith("["):
            yield from self.layout(type_name[1:-1], f"{path}[]")
        elif type_name in self.tables:
            yield f"{path}: table"
            for slot, field in enumerate(self.tables[type_name]):
                inner = f"{path}.{field.name}"
                yield f"{inner}: slot {slot}, default {field.default} ({field.attributes})"
                yield from self.layout(field.type, inner)
        elif type_name in self.unions:
            for tag, member in enumerate(self.unions[type_name], 1):
                yield from self.layout(member, f"{path}<{tag}>")
        elif type_name in self.enums:
            width, values = self.enums[type_name]
            yield from (f"{path}: {width} {name} = {value}" for name, value in values.items())
        else:
            yield f"{path}: {'uint64' if type_name == 'ulong' else type_name}"

    def facts(self) -> set[str]:
        return {*self.layout(self.root, "graph"), *map(" ".join, self.header)}


def _items(body: str, separator: str) -> list[str]:
    return [item.strip() for item in body.split(separator) if item.strip()]


def _field(text: str) -> Field:
    match = FIELD.fullmatch(text)
    if not match:
        sys.exit(f"cannot read the field {text!r}")
    name, type_name, default, attributes = match.groups()
    return Field(name, type_name, "0" if default in (None, "false") else default, attributes or "")


def _numbered(items: list[str]) -> dict[str, int]:
    values, number = {}, -1
    for item in items:
        name, _, given = item.partition("=")
        number = int(given) if given else number + 1
        values[name.strip()] = number
    return values


def main() -> int:
    ours = Schema(ROOT / "schema" / "tosa.fbs").facts()
    arms = Schema(PACKAGE / "bin" / "tosa.fbs").facts()
    for fact in sorted(ours ^ arms):
        print("only ours: " if fact in ours else "only Arm's:", fact)
    print(f"{len(ours & arms)} facts agree, {len(ours ^ arms)} differ")
    return 1 if ours != arms else 0


if __name__ == "__main__":
    sys.exit(main())
