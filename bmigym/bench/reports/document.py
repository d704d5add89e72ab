"""The parts of a report, before it is written in any format."""

from collections.abc import Callable
from dataclasses import dataclass, field

import pandas as pd
from matplotlib.figure import Figure

MAX_DRAWN = 60  # Entrants or conditions; a picture of more cannot be read.


@dataclass(frozen=True)
class Section:
    """A heading, and what stands under it, in this order.

    Attributes
    ----------
    points : sentences, shown as a list.
    tables : by caption, which may be empty. Their cells are text.
    figures : by a description in words, functions that draw them. Only HTML has these.
    brief : whether the terminal and Markdown show it too.
    detail : whether Markdown leaves it out all the same, because an earlier section sums it up.
    style : "folded" until it is clicked, an "alert", or plain.
    """

    heading: str
    points: list[str] = field(default_factory=list)
    text: str = ""
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    figures: dict[str, Callable[[], Figure]] = field(default_factory=dict)
    brief: bool = False
    detail: bool = False
    style: str = ""
