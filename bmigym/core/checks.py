"""Checks for the public edge. Each error says what came in and what was expected."""

import functools
import importlib
import inspect
import math
from collections.abc import Callable, Collection, Iterable
from numbers import Integral, Real
from types import ModuleType, UnionType

import numpy as np
from numpy.typing import ArrayLike

from bmigym.core.arrays import Array

_signature = functools.lru_cache(inspect.signature)


def check_number(
    name: str,
    value: object,
    low: float = -math.inf,
    high: float = math.inf,
    unit: str = "",
    *,
    above: bool = False,
) -> None:
    """Require a finite number from `low` to `high`; with `above`, `low` itself is refused."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if math.isfinite(number) and low <= number <= high and not (above and number == low):
            return
    limits = []
    if low > -math.inf:
        limits.append(f"{'above' if above else 'at least'} {low:g}")
    if high < math.inf:
        limits.append(f"at most {high:g}")
    expected = " ".join(filter(None, ["a finite number", " and ".join(limits), unit]))
    raise ValueError(f"{name} is {_shown(value)}, but it must be {expected}.")


def check_positive(name: str, value: object, high: float = math.inf, unit: str = "") -> None:
    """Require a finite number above zero."""
    check_number(name, value, 0, high, unit, above=True)


def check_count(name: str, value: object, low: int = 1, high: float = math.inf) -> None:
    """Require a whole number from `low` to `high`."""
    if isinstance(value, Integral) and not isinstance(value, bool) and low <= int(value) <= high:
        return
    expected = f"from {low:,} to {high:,.0f}" if high < math.inf else f"of at least {low:,}"
    raise ValueError(f"{name} is {_shown(value)}, but it must be a whole number {expected}.")


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Require one of `choices`, and list them otherwise."""
    if value not in list(choices):
        raise ValueError(
            f"{name} is {_shown(value)}, but it must be one of {', '.join(map(repr, choices))}."
        )


def check_type(name: str, value: object, kind: type | UnionType, cure: str) -> None:
    """Require an instance of `kind`. `cure` is a sentence that says what to pass."""
    if not isinstance(value, kind):
        raise TypeError(f"{name} cannot be of type {type(value).__name__}. {cure}")


def check_keywords(owner: str, function: Callable[..., object], keywords: Iterable[str]) -> None:
    """Require that `function` takes these keywords, and list those that it does take otherwise."""
    parameters = _signature(function).parameters
    if any(each.kind == each.VAR_KEYWORD for each in parameters.values()):
        return
    if unknown := sorted(set(keywords) - set(parameters)):
        raise TypeError(
            f"{owner} has no setting {', '.join(unknown)}. It has {', '.join(parameters)}."
        )


def finite_array(name: str, values: ArrayLike) -> Array:
    """`values` as float64, refusing text, complex numbers, and NaN and infinity by position."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("complex values would lose their imaginary parts")
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers ({error}).") from None
    finite = np.isfinite(array)
    if np.count_nonzero(finite) < finite.size:  # On a short array, `all` takes far longer.
        first = [int(index) for index in np.unravel_index(finite.argmin(), array.shape)]
        raise ValueError(
            f"{name} has {finite.size - finite.sum():,} NaN or infinite values, the first at "
            f"index {first}. Remove or fill them."
        )
    return array


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {error.name}, which comes with bmigym's [{extra}] extra. "
            f'In the bmigym folder, run: pip install ".[{extra}]"',
            name=error.name,
        ) from None


def _shown(value: object) -> str:
    return repr(value.item() if isinstance(value, np.generic) else value)
