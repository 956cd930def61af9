"""Check every slot, type, default and number of schema/tflite.fbs against LiteRT's bindings."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ai_edge_litert import schema_py_generated as theirs

SCHEMA = Path(__file__).parents[2] / "schema" / "tflite.fbs"
SCALARS = {"bool": "Bool", "byte": "Int8", "ubyte": "Uint8", "int": "Int32", "uint": "Uint32"}
SCALARS |= {"Long": "Int64", "ulong": "Uint64", "float": "Float32"}
Fact = tuple[str, object, object]


class Spy:
    """Stands in for a flatbuffer builder, and tells how it was called."""

    def __getattr__(self, method: str) -> Any:
        def note(*arguments: Any) -> None:
            self.seen = method, *arguments

        return note


def call(function: str) -> Any:
    spy = Spy()
    getattr(theirs, function)(spy, 0)
    return spy.seen


def facts(text: str) -> Iterator[Fact]:
    """What each thing is in our schema, and in LiteRT's."""
    scalars, unions = dict(SCALARS), set()
    for kind, name, width, body in re.findall(r"(enum|union) (\w+) (?:: (\w+) )?\{(.*?)\}", text):
        if kind == "union":
            unions.add(name)
        else:
            scalars[name] = SCALARS[width]
        for place, member in enumerate(body.split(",")):
            label, _, number = member.strip().partition(" = ")
            yield f"{name}.{label}", int(number or place), getattr(getattr(theirs, name), label)
    for table, body in re.findall(r"table (\w+) \{(.*?)\}", text):
        slot = -1
        for name, kind, default, unread in re.findall(
            r"(\w+): (\S+?)(?: = (\w+))?( \(.*?)?;", body
        ):
            slot += 2 if kind in unions else 1
            if unread:
                continue
            field = name.title().replace("_", "")
            method = f"Prepend{scalars.get(kind, 'UOffsetTRelative')}Slot"
            ours = method, slot, 0, int(default.replace("true", "1") or 0)
            yield f"{table}.{name}", ours, call(f"{table}Add{field}")
            if kind.startswith("[") and name != "name":
                bits = re.sub(r"\D", "", scalars.get(kind[1:-1], "32"))
                yield f"{table}.{name}[]", int(bits) // 8, call(f"{table}Start{field}Vector")[1]


def main() -> int:
    found = list(facts(" ".join(re.sub(r"//.*", "", SCHEMA.read_text()).split())))
    wrong = [(name, ours, litert) for name, ours, litert in found if ours != litert]
    for name, ours, litert in wrong:
        print(f"{name}: {ours} here, {litert} in LiteRT")
    print(f"{len(found) - len(wrong)} facts agree, {len(wrong)} differ")
    return 1 if wrong else 0


if __name__ == "__main__":
    raise SystemExit(main())
