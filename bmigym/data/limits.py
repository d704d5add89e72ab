"""What is refused in any file: more than fits in memory, or a format from the future."""

MAX_BYTES = 8 * 2**30  # About 30 hours of 1,024 channels in 50 ms bins.


class TooLargeError(ValueError):
    """The file may be sound, but is past the limit."""


def check_size(what: str, size: float) -> None:
    """Refuse `size` bytes before they are allocated."""
    if size > MAX_BYTES:
        raise TooLargeError(
            f"{what} would take {size / 2**30:,.1f} GiB, and the limit is {MAX_BYTES // 2**30} "
            "GiB. Save the part that you need in a file of its own."
        )


def check_version(file: object, version: float, latest: int) -> None:
    """Refuse a file that a later bmigym wrote."""
    if version > latest:
        raise ValueError(
            f"{file} has format {version:g}, but this bmigym reads up to {latest}. Upgrade bmigym."
        )
