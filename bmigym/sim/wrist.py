"""A synthetic participant: wrist angle in, one EEG component out, at 256 Hz.

The structure follows the anatomy that Tian et al. (2018) describe. Its equations and constants are
modelling assumptions; docs/wrist-eeg-model.md says which were fitted to real recordings.
"""

import math
from dataclasses import asdict, dataclass, fields
from typing import Self

import numpy as np

from bmigym.core.arrays import Array
from bmigym.core.checks import check_count, check_number, finite_array
from bmigym.core.jit import kernel
from bmigym.core.rng import draw_key, normal_pair
from bmigym.data.store import Storable
from bmigym.sysid.records import Signal, split_records, with_past
from bmigym.sysid.signals import ANGLE_RMS, PERIOD, SAMPLE_RATE, multisine

SINGLE_TRIAL_SNR_DB = -14.0
_LINE = 32  # samples that a delay line holds
_LONGEST_DELAY = (_LINE - 1) / SAMPLE_RATE
_SETTLING = 2 * PERIOD
# What the paper's multisine gives at one RMS: rad/s and rad/s².
_SPEED, _ACCELERATION = 1.0, 80.0
_BASELINE_HZ = 1.0  # the recording's high-pass filter
_PINK_CORNERS_HZ = (2.0, 8.0, 32.0)  # Equal variance two octaves apart gives 1/f between them.
_ALPHA_WIDTH_HZ = 1.0


@dataclass(frozen=True)
class Participant(Storable):
    """Who is in the manipulator. Times are in seconds; gains have no unit.

    Flexor and extensor spindles feed a fast Ia and a slow II pathway, through depressing synapses
    in the medulla, to a thalamus that the cortex inhibits in return. The response is scaled to
    unit variance under the paper's multisine.

    The Ia rate follows speed and acceleration, and the II rate length. The EEG is fast cortical
    excitation less slower inhibition, high-passed at 1 Hz.
    """

    velocity_power: float = 0.6  # Ia rate follows this power of the speed of stretch
    acceleration_gain: float = 0.8
    length_gain: float = 1.8  # of the II pathway
    extensor_gain: float = 0.5  # relative to the flexor: any imbalance gives odd lines
    ia_delay: float = 0.016
    ii_delay: float = 0.031
    depression: float = 34.0  # 1/s at unit rate
    recovery: float = 0.09
    excitation_time: float = 0.004
    inhibition_time: float = 0.016
    inhibition: float = 3.8
    thalamic_gain: float = 1.8
    feedback: float = 1.0
    feedback_delay: float = 0.012
    alpha_frequency: float = 10.0  # Hz
    alpha_share: float = 0.2  # of the background's variance

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if name.endswith("_delay"):
                check_number(name, value, 1 / SAMPLE_RATE, _LONGEST_DELAY, "seconds")
            else:
                high = {"alpha_share": 1, "velocity_power": 2}.get(name, 100)
                positive = name.endswith(("_time", "recovery", "power"))
                check_number(name, value, 0, high, above=positive)

    @classmethod
    def synthetic(cls, seed: int = 0) -> Self:
        """A participant whose every constant is drawn around the default."""
        check_count("seed", seed, 0)
        generator, values = np.random.default_rng(seed), {}
        for name, typical in asdict(cls()).items():
            steady = name.endswith(("_delay", "frequency", "power"))
            values[name] = typical * math.exp(generator.normal(0, 0.1 if steady else 0.2))
        return cls(**values | {"alpha_share": min(values["alpha_share"], 1.0)})

    def respond(self, angle: Signal, periodic: bool = False) -> Array:
        """The evoked response, free of background, to a movement.

        Parameters
        ----------
        angle : radians, `[samples]` or `[records, samples]`.
        periodic : give the steady state under each repeated record, and not the start from rest.

        Returns
        -------
        The response, in the shape of `angle`.
        """
        return _respond(self.constants(), angle, periodic)

    def record(
        self,
        angle: Signal,
        periods: int = 210,
        snr_db: float = SINGLE_TRIAL_SNR_DB,
        seed: int = 0,
    ) -> Array:
        """The EEG, averaged over repeats of a movement.

        Parameters
        ----------
        angle : radians, `[samples]` or `[records, samples]`. Each record is one period.
        periods : how many repeats are averaged.
        snr_db : evoked over background power in a single one, under the paper's multisine.
        seed : of the background.

        Returns
        -------
        The average, in the shape of `angle`.
        """
        check_count("periods", periods, 1, 100_000)
        constants = self.constants(snr_db)
        evoked = _respond(constants, angle, periodic=True)
        generator = np.random.default_rng(seed)
        for record in split_records("angle", evoked)[0]:  # Views, which write through.
            key = draw_key(generator)
            record += _mean_background(constants, np.zeros(1, STATE), key, len(record), periods)
        return evoked

    def constants(self, snr_db: float | None = None) -> Array:
        """The compiled step's constants `[1]`. `snr_db=None` has no background."""
        constants = np.zeros(1, CONSTANTS)
        for name, value in asdict(self).items():
            constants[name] = round(value * SAMPLE_RATE) if name.endswith("_delay") else value
        for name in ("recovery", "excitation_time", "inhibition_time"):
            constants[name] = -math.expm1(-1 / (SAMPLE_RATE * getattr(self, name)))
        pole = np.exp(2 * np.pi * (1j * self.alpha_frequency - _ALPHA_WIDTH_HZ) / SAMPLE_RATE)
        poles = np.exp(-2 * np.pi * np.array(_PINK_CORNERS_HZ) / SAMPLE_RATE)
        constants["alpha_pole"], constants["pink_poles"], constants["gain"] = pole, poles, 1
        constants["gain"] = 1 / _respond(constants, multisine(16), periodic=True).std()
        if snr_db is not None:
            check_number("snr_db", snr_db, -100, 300, "dB")
            variance = 10 ** (-snr_db / 10)
            constants["alpha_size"] = math.sqrt(variance * self.alpha_share)
            constants["pink_size"] = math.sqrt(variance * (1 - self.alpha_share) / len(poles))
        return constants


# Delays become samples, and time constants the share of a gap that closes in one sample.
CONSTANTS = np.dtype(
    [(f.name, "i8" if f.name.endswith("_delay") else "f8") for f in fields(Participant)]
    + [("gain", "f8"), ("pink_size", "f8"), ("alpha_size", "f8")]
    + [("pink_poles", "f8", (len(_PINK_CORNERS_HZ),)), ("alpha_pole", "c16")]
)
# All zeros is a participant at rest.
STATE = np.dtype(
    [("key", "u8"), ("sample", "i8"), ("angle", "f8"), ("velocity", "f8"), ("baseline", "f8")]
    + [(name, "f8", (2,)) for name in ("spent", "excitation", "inhibition")]
    + [(name, "f8", (_LINE,)) for name in ("ia", "ii", "cortex")]
    + [("pink", "f8", (len(_PINK_CORNERS_HZ),)), ("alpha", "c16")]
)


@kernel(inline="always")
def _saturate(drive: float) -> float:
    return drive / math.sqrt(1.0 + drive * drive)


@kernel(allocates=False)
def evoke(c: np.void, state: np.void, angle: float) -> float:
    """Move the wrist to `angle` for one sample, and return the evoked response."""
    now = state["sample"]
    velocity = (angle - state["angle"]) * SAMPLE_RATE
    acceleration = (velocity - state["velocity"]) * SAMPLE_RATE
    state["angle"], state["velocity"] = angle, velocity

    # A spindle fires only while its own muscle is stretched, so the pair rectifies.
    stretch = math.copysign(abs(velocity / _SPEED) ** c["velocity_power"], velocity)
    stretch += c["acceleration_gain"] * acceleration / _ACCELERATION
    ia = ii = 0.0
    for muscle in range(2):
        sign, gain = (1.0, 1.0) if muscle == 0 else (-1.0, c["extensor_gain"])
        rate = max(sign * stretch, 0.0)
        # The cuneate synapse spends transmitter and recovers it (Tsodyks and Markram 1997).
        ready = 1.0 - state["spent"][muscle]
        used = min(c["depression"] * rate / SAMPLE_RATE, 1.0) * ready
        state["spent"][muscle] += used - c["recovery"] * (state["spent"][muscle] + used)
        ia += gain * rate * ready
        ii += gain * max(sign * angle / ANGLE_RMS, 0.0)
    state["ia"][now % _LINE], state["ii"][now % _LINE] = ia, c["length_gain"] * ii

    afferent = (
        state["ia"][(now - c["ia_delay"]) % _LINE] + state["ii"][(now - c["ii_delay"]) % _LINE]
    )
    returned = c["feedback"] * state["cortex"][(now - c["feedback_delay"]) % _LINE]
    thalamus = _saturate(c["thalamic_gain"] * (afferent - returned))

    # The cortical potential: fast excitation, less the slower inhibition that it recruits.
    excitation, inhibition = state["excitation"], state["inhibition"]
    excitation[0] += c["excitation_time"] * (thalamus - excitation[0])
    excitation[1] += c["excitation_time"] * (excitation[0] - excitation[1])
    inhibition[0] += c["inhibition_time"] * (excitation[1] - inhibition[0])
    inhibition[1] += c["inhibition_time"] * (inhibition[0] - inhibition[1])
    potential = excitation[1] - c["inhibition"] * inhibition[1]
    state["cortex"][now % _LINE] = _saturate(2.0 * excitation[1])
    state["baseline"] += 2 * math.pi * _BASELINE_HZ / SAMPLE_RATE * (potential - state["baseline"])
    state["sample"] = now + 1
    return c["gain"] * (potential - state["baseline"])


@kernel(allocates=False)
def background(c: np.void, state: np.void, sample: int) -> float:
    """The next sample of 1/f and alpha activity. Sample 0 is drawn from the steady state."""
    if c["pink_size"] == 0.0 and c["alpha_size"] == 0.0:
        return 0.0
    kept = 1.0 if sample else 0.0
    real, imaginary = normal_pair(state["key"], 3 * sample)
    draws = normal_pair(state["key"], 3 * sample + 1) + normal_pair(state["key"], 3 * sample + 2)
    pole = kept * c["alpha_pole"]
    fresh = math.sqrt(1.0 - pole.real**2 - pole.imag**2)
    state["alpha"] = pole * state["alpha"] + fresh * complex(real, imaginary)
    total = c["alpha_size"] * state["alpha"].real
    for index in range(len(state["pink"])):
        memory = kept * c["pink_poles"][index]
        value = memory * state["pink"][index] + math.sqrt(1.0 - memory**2) * draws[index]
        state["pink"][index] = value
        total += c["pink_size"] * value
    return total


@kernel
def _evoke_all(constants: Array, states: Array, angles: Array) -> Array:
    evoked = np.empty(len(angles))
    for k in range(len(angles)):
        evoked[k] = evoke(constants[0], states[0], angles[k])
    return evoked


@kernel
def _mean_background(
    constants: Array, states: Array, key: np.uint64, samples: int, periods: int
) -> Array:
    states[0]["key"] = key
    mean = np.zeros(samples)
    for k in range(samples * periods):
        mean[k % samples] += background(constants[0], states[0], k) / periods
    return mean


def _respond(constants: Array, angle: Signal, periodic: bool) -> Array:
    records, shape = split_records("angle", finite_array("angle", angle))
    lead = _SETTLING * periodic
    evoked = [
        _evoke_all(constants, np.zeros(1, STATE), with_past(record, lead))[lead:]
        for record in records
    ]
    return np.reshape(evoked, shape or -1)
