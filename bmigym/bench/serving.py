"""A subject in real time, for a decoder that runs in another process."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bmigym.bench.remote import Link, RemoteDecoder
from bmigym.bench.trials import Result
from bmigym.core.checks import check_count, import_extra
from bmigym.core.files import PathLike
from bmigym.data.read.tables import write_table
from bmigym.sim.cursor.bin_log import BinLog
from bmigym.sim.cursor.blocks import run_stepped, start_blocks
from bmigym.sim.cursor.loop import Loop
from bmigym.sim.subject import Subject
from bmigym.sim.tasks import make_task

MAX_TRIALS = 1_000_000


@dataclass(frozen=True, eq=False)
class Served:
    """What happened in `serve`.

    Attributes
    ----------
    result : the finished trials, as `evaluate` gives them; None if there were none.
    bins : a row for each bin sent: the `latency` of its command in seconds, NaN if none came, and
        whether it was `missed`. The first bin, in which the client warms up, is left out.
    stopped : why the session ended early, or None.
    """

    result: Result | None
    bins: pd.DataFrame
    stopped: str | None

    def summary(self) -> dict[str, float]:
        """The scores of `Result.summary`, the latency in seconds, and the share of missed bins."""
        latency = self.bins["latency"]
        return (self.result.summary() if self.result else {}) | {
            "latency_median": float(latency.quantile(0.5)),
            "latency_99th_percentile": float(latency.quantile(0.99)),
            "missed_share": float(self.bins["missed"].mean()),
        }

    def save(self, folder: PathLike) -> None:
        """Write `bins.csv` and, if any trial was finished, `trials.csv` and `recording.npz`."""
        if self.result and self.result.recording:
            write_table(self.result.trials, Path(folder, "trials.csv"))
            self.result.recording.save(Path(folder, "recording.npz"))
        write_table(self.bins, Path(folder, "bins.csv"))


def serve(
    subject: Subject,
    trials: int = 50,
    seed: int = 0,
    *,
    name: str = "bmigym",
    lock_step: bool = False,
    wait: float = 60.0,
    patience: float = 5.0,
    network: bool = False,
    **task: Any,
) -> Served:
    """Run one block of trials with a client's decoder, over Lab Streaming Layer.

    Each sample of the stream `NAME-features` is a bin's features, the cursor in metres, and the
    bin's number, which is -1 at the end. The client answers each on its stream `NAME-commands` with
    a velocity in m/s, a click if the task has one, and that number. It needs the [rig] extra.

    A command that comes within its bin acts as in `evaluate`, and `latency` simulates a slower rig.
    A bin that the server itself sends a whole bin late counts as missed too. The task's candidate
    targets are not streamed, so a client cannot share control.

    Parameters
    ----------
    subject, trials, seed, task : as for `evaluate`.
    name : the first part of both streams' names.
    lock_step : wait for each command and then go on at once, in place of keeping real time.
    wait : seconds for the client to appear, and again to answer the first bin.
    patience : seconds without a command in time, after which the session ends.
    network : use LSL's own settings, with which other machines can find the streams.

    Returns
    -------
    The finished trials and the timing, also when the client fails or Ctrl-C is pressed.
    """
    check_count("trials", trials, 1, MAX_TRIALS)
    check_count("seed", seed, 0)
    link = Link(name, lock_step, wait, patience, network)
    import_extra("pylsl", "rig")
    loop = Loop(subject, make_task(**task), 1, trials, kept_trials=trials)
    start_blocks(loop, seed)
    client, log, stopped = RemoteDecoder(loop, link), BinLog(loop), None
    try:
        run_stepped(loop, client, log)
    except (OSError, ValueError, KeyboardInterrupt) as error:
        stopped = str(error) or "The session was interrupted."
    finally:
        client.close()
    ended = len(client.missed)
    timing = {"bin": np.arange(ended), "latency": client.latencies[:ended], "missed": client.missed}
    finished, result = loop.trials[:, : loop.states["trial"][0]], None
    if finished.size:
        result = Result(loop.task, log.recording()[: finished["bins"].sum()], finished)
    return Served(result, pd.DataFrame(timing)[1:], stopped)
