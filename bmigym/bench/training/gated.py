"""The protocol of `"best"`: learning the way to the target, on the decoder's own closed-loop data.

This is DAgger (Ross et al. 2011). Each round is run by the last round's decoder, so the training
data has the mistakes that it makes, and the user's answers to them.
"""

from typing import Any

import numpy as np

from bmigym.bench.training.session import Session
from bmigym.core.checks import check_number
from bmigym.data.recording import Recording
from bmigym.decoders.base import Decoder
from bmigym.decoders.gated.decoder import GatedDecoder
from bmigym.sim.tasks import Fitts, Task

MIN_TRIALS = 50
_EARLY_EPOCHS = 8
_DISTANCES, _SIZES = (0.3, 0.45, 0.6, 1, 1.5, 2.2), (0.5, 1)  # Of varied reaches, over the task's.
_HOLDS = (0.5, 2.0, 0.0, 1.0)  # Seconds, of the varied reaches, from the last round backward.


def best(session: Session, variety: float = 0.6, **options: Any) -> Decoder:
    """The gated filter bank, from a short open-loop block and then rounds of closed loop.

    `variety` is the share of trials with other distances, target sizes and holds. Without them,
    the decoder counts on the task's one length of reach and of hold, and does worse on any other.
    """
    check_number("variety", variety, 0, 1)
    if session.trials < MIN_TRIALS:
        raise ValueError(
            f'Too little training data: "best" needs training_trials of at least {MIN_TRIALS}.'
        )
    options = {"goal_directed": True, "seed": session.next_seed()} | options
    epochs = min(options.get("epochs", _EARLY_EPOCHS), _EARLY_EPOCHS)
    early: dict[str, Any] = options | {"epochs": epochs, "adapts": False, "rehearses": False}
    budget, first = session.trials + session.second_stage_trials, max(24, session.channels // 4)
    if session.task.selection == "click":  # The click is learned from the first block alone.
        first = max(first, session.trials // 4)
    first, *rounds = _round_lengths(budget, first)

    # A cursor that the hand or the computer moves gives the target away, so this one ignores it.
    blind: dict[str, Any] = early | {"goal_directed": False}
    decoder, blocks = GatedDecoder(**blind).fit(session.open_loop_block(trials=first)), []
    for left, trials in zip(reversed(range(len(rounds))), rounds, strict=True):
        varied, other = round(variety * trials), _varied(session, _HOLDS[left % len(_HOLDS)])
        for task, count in ((session.task, trials - varied), (other, varied)):
            if count:
                runs = min(1 + count // 10, 12)
                blocks.append(session.closed_loop_block(decoder, count, runs=runs, task=task))
        decoder = GatedDecoder(**early if left else options).fit(_joined(blocks))
    return decoder


def _varied(session: Session, hold: float) -> Task:
    """Reaches in any direction, shorter and longer than the task's."""
    task = session.task
    size = float(np.median(task.layout()[:, -1]))
    distances = np.clip(np.multiply(_DISTANCES, task.target_range), size / 2, 2)
    limit = min(task.time_limit - task.hold + hold + session.bin_width, 3600)
    rules: dict[str, Any] = session.rules() | {"hold": hold, "time_limit": limit}
    return Fitts(distances=tuple(distances), sizes=tuple(np.multiply(_SIZES, size)), **rules)


def _round_lengths(budget: int, first: int) -> list[int]:
    """Short rounds first, so that few trials go to a poor decoder.

    >>> _round_lengths(1000, 24)
    [24, 48, 96, 192, 300, 340]
    """
    longest = 3 * budget // 10
    lengths = [min(first, longest)]
    while (left := budget - sum(lengths)) > 0:
        length = min(2 * lengths[-1], longest)
        lengths.append(left if left < 1.5 * length else length)
    return lengths


def _joined(blocks: list[Recording]) -> Recording:
    per_bin = [name for name, values in vars(blocks[0]).items() if isinstance(values, np.ndarray)]
    joined = {name: np.concatenate([getattr(block, name) for block in blocks]) for name in per_bin}
    return blocks[0].replace(**joined)
