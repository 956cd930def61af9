"""Seeded random graphs of a few small integer operators, valid TOSA by construction."""

import random
from collections.abc import Callable
from pathlib import Path

from harness import foreign_steps, native_steps
from harness.draft import Draft
from harness.model import Tensor

Step = Callable[[Draft], Tensor]


# Vela has no operation for these. It makes a neighbour read or write part of a tensor instead.
_BEFORE = [native_steps.take_slice, native_steps.take_slice, native_steps.concat, native_steps.pad]
_AFTER = [native_steps.concat, native_steps.concat, native_steps.pad]


def write_layout_graph(path: Path, seed: int) -> None:
    """One operator with a SLICE, CONCAT or PAD directly before it, after it or both."""
    rng = random.Random(seed)
    steps = [rng.choice([*native_steps.WEIGHTS, *[native_steps.convolution] * 4])]
    place = rng.random()
    if place < 0.6:
        steps.insert(0, rng.choice(_BEFORE))
    if place > 0.45:
        steps.append(rng.choice(_AFTER))
    while True:
        draft = Draft(rng, foreign=False)
        if draft.chain(steps):
            draft.save(path, draft.results[-1:])
            return


def write_random_graph(path: Path, seed: int, foreign_share: float) -> None:
    """`foreign_share` of the graphs may hold operators and types that the U55 lacks."""
    rng = random.Random(seed)
    foreign = rng.random() < foreign_share
    draft = Draft(rng, foreign)
    steps: dict[Step, int] = native_steps.WEIGHTS | (foreign_steps.WEIGHTS if foreign else {})
    for step in rng.choices(list(steps), list(steps.values()), k=rng.randint(2, 7)):
        draft.results.append(step(draft))
    draft.save(path, draft.choose_outputs())
