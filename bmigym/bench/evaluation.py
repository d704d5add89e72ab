"""Scoring a decoder of any kind in closed loop."""

from typing import Any

from bmigym.bench.adapters.kinds import as_decoder, is_recipe
from bmigym.bench.training.calibration import calibrate
from bmigym.bench.trials import Result, run_trials
from bmigym.sim.subject import Subject


def evaluate(
    decoder: Any,
    subject: Subject,
    trials: int = 250,
    seed: int = 0,
    *,
    runs: int = 1,
    record: bool = True,
    control: str = "brain",
    assistance: float = 0.0,
    **task: Any,
) -> Result:
    """Run `runs` independent blocks of `trials` trials, side by side.

    Parameters
    ----------
    decoder : anything that `calibrate` takes. An object is run as it is. A name, a class or a
        function is first calibrated, on this subject and task with this seed.
    seed : run i sees the targets and noise of an environment reset with `seed + i`.
    record : keep every bin.
    control : "brain"; or "hand" or "observe", for which the decoder is None.
    assistance : the share of the velocity that the computer supplies.
    task : the keywords of `gym.make`. `task=` names another task: "random", "fingers", "grid",
        "fitts" or "listed".

    Returns
    -------
    The `trials`, their `summary()` and the `recording`.

    >>> from bmigym import Subject
    >>> evaluate(None, Subject.synthetic(), trials=8, control="hand").summary()["success_rate"]
    1.0
    """
    if control == "brain":
        decoder = (
            calibrate(decoder, subject, seed, **task) if is_recipe(decoder) else as_decoder(decoder)
        )
    return run_trials(
        decoder,
        subject,
        trials,
        seed,
        runs=runs,
        record=record,
        control=control,
        assistance=assistance,
        **task,
    )
