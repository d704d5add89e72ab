"""Numbers from a column that may hold text or dates."""

import warnings

import numpy as np

from bmigym.core.arrays import Array


def as_numbers(column: Array, name: str) -> Array:
    """`column` if it holds numbers; otherwise an error that names the first cell that is not."""
    if column.dtype.kind in "biuf":
        return column
    import pandas as pd

    cells = pd.Series(column.ravel(), dtype=object)
    given = cells[cells.notna()]
    # Decimal commas were fine, had the column been clean: blame the cell that spoiled it.
    spoiled = pd.to_numeric(given.astype(str).str.replace(",", "."), errors="coerce").isna()
    if not spoiled.any():
        spoiled = pd.to_numeric(given.astype(str), errors="coerce").isna()
    if not spoiled.any():
        return pd.to_numeric(cells).to_numpy(np.float64, na_value=np.nan).reshape(column.shape)
    row = spoiled.idxmax()
    raise ValueError(
        f"{name!r} holds {str(cells[row])[:40]!r} in data row {row + 1}, which is not a number. "
        "Correct it, or choose another column."
    )


def dates_as_seconds(clock: Array, name: str) -> Array | None:
    """Seconds from the earliest of some dates or times of day; None if `clock` holds neither.

    Only a clock's steps are used, so mistaking the day for the month does no harm.
    """
    first = clock.flat[0] if clock.dtype.kind == "O" and clock.size else None
    if isinstance(first, str) and ":" in first:
        import pandas as pd

        try:
            with warnings.catch_warnings(action="ignore"):  # They are about the day and month.
                clock = pd.to_datetime(clock.ravel(), utc=True).tz_localize(None).to_numpy()
        except ValueError:
            raise ValueError(
                f"{name!r} starts with {first[:40]!r}, but is not all times in one spelling. "
                "Save it as seconds, or like 2024-03-01 10:00:00.050."
            ) from None
    if clock.dtype.kind not in "mM":
        return None
    return (clock - np.fmin.reduce(clock, None)) / np.timedelta64(1, "s")
