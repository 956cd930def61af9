"""Seeded random graphs of a few small integer operators, valid TOSA by construction."""

import random
from collections.abc import Callable
from pathlib import Path

from harness import foreign_steps, native_steps
from harness.draft import Draft
from harness.model import Tensor

Step = Callable[[Draft], Tensor]


def write_random_graph(path: Path, seed: int, foreign_share: float) -> None:
    """`foreign_share` of the graphs may hold operators and types that the U55 lacks."""
    rng = random.Random(seed)
    foreign = rng.random() < foreign_share
    draft = Draft(rng, foreign)
    steps: dict[Step, int] = native_steps.WEIGHTS | (foreign_steps.WEIGHTS if foreign else {})
    for step in rng.choices(list(steps), list(steps.values()), k=rng.randint(2, 7)):
        draft.results.append(step(draft))
    draft.save(path, draft.choose_outputs())
