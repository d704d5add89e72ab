"""Polynomial NARMAX, and its linear cases ARX and AR."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from bmigym.core.arrays import Array
from bmigym.core.checks import check_choice, check_count
from bmigym.sysid.free_run.search import Search
from bmigym.sysid.free_run.structures import offer_polynomials, offer_terms
from bmigym.sysid.free_run.uncertainty import describe_terms, predictor_graph
from bmigym.sysid.graph import LagGraph, lags_of
from bmigym.sysid.identifier import (
    MAX_LAG,
    OBJECTIVES,
    Identifier,
    Lags,
    checked_lags,
    each_input,
)
from bmigym.sysid.models import moving_average
from bmigym.sysid.models.criteria import CRITERIA, choose_terms, penalty_of, validated_count
from bmigym.sysid.models.monomials import all_products, with_divisors
from bmigym.sysid.models.selection import Selection, TermSearch
from bmigym.sysid.records import Training, signal_names
from bmigym.sysid.recursion import NOISE, ONE, OUTPUT

if TYPE_CHECKING:
    import pandas as pd

_INPUT_LAGS = {"one-step": 20, "free-run": 32}
_MAX_AUTOMATIC_TERMS = 150
_MAX_GRAM_ENTRIES = 50_000_000
_CHANCE_LOSS = 12.0
_AT_ZERO, _NEAR_ZERO = 1e-9, 30.0  # distance of a mean from zero, in standard deviations


class Polynomial(Identifier):
    """Polynomial NARMAX with forward orthogonal term selection (Chen and Billings 1989).

    `y[k]` is a sum of products of up to `degree` of `y[k-1..output_lags]` and
    `u[k-delay..input_lags]`, plus linear terms in the errors `e[k-1..noise_lags]`.

    Terms are chosen about the signals' means, so that offsets do not matter. The model is written
    about zero only where the data show it to be as short and as good there.

    Selection is greedy, so with few samples a false term can slip in. A free-run model with
    nonlinear feedback is held within one range of the training output, so it cannot diverge.

    Parameters
    ----------
    input_lags, delay : the longest and the shortest input lag in samples, or one for each input.
        The longest is 20 by default, and 32 for a free run, which has no measured output to help.
    output_lags, noise_lags : the longest lags of the output and of the errors.
    degree : the most factors in a term.
    terms : how many are chosen, noise terms aside. By default the `criterion` decides.
    criterion : "ebic" (BIC that also charges for the number of candidates), "bic", "aic",
        "validation" on the last quarter of the training samples, or "auto": EBIC if the system
        proves sparse, and a lenient rule that predicts better if it does not.
    objective : "one-step" minimises the error of predicting the next sample. "free-run" minimises
        the simulation error, and chooses the terms and any limits on held-out free runs.

    Attributes
    ----------
    limits_ : the lowest and highest output, in its own unit, or None if it is not held.
    """

    error_reduction_: Array
    standard_errors_: Array | None = None
    limits_: Array | None = None

    def __init__(
        self,
        input_lags: Lags | None = None,
        output_lags: int = 5,
        degree: int = 2,
        terms: int | None = None,
        *,
        noise_lags: int = 0,
        delay: Lags = 0,
        criterion: str = "auto",
        objective: str = "one-step",
    ) -> None:
        check_choice("objective", objective, OBJECTIVES)
        input_lags = _INPUT_LAGS[objective] if input_lags is None else input_lags
        self.input_lags = checked_lags("input_lags", input_lags)
        check_count("output_lags", output_lags, 0, MAX_LAG)
        check_count("degree", degree, 1, 10)
        check_count("terms", 1 if terms is None else terms)
        check_count("noise_lags", noise_lags, 0, 100)
        check_choice("criterion", criterion, CRITERIA)
        if noise_lags and objective == "free-run":
            raise ValueError("A free run has no noise terms. Leave out noise_lags or objective.")
        self.output_lags, self.noise_lags, self.degree = output_lags, noise_lags, degree
        self.terms, self.delay = terms, checked_lags("delay", delay)
        self.criterion, self.objective = criterion, objective
        self._input_ranges(max(np.size(input_lags), np.size(delay)))

    def table(self, names: Sequence[str] | None = None) -> "pd.DataFrame":
        """The model's terms, in signals measured from `origin_`.

        Parameters
        ----------
        names : the output's, then the inputs'.

        Returns
        -------
        A row a term: its text, its `coefficient` and `standard_error` in the signals' units, and
        its `error_reduction`, the share of the output that it explains beyond the terms above it.
        The standard errors take the choice of terms as given.
        """
        import pandas as pd

        graph = self.fitted_graph()
        output, *inputs = signal_names(self.inputs, names)
        labels = ["1", output, "e", *inputs]
        scales = np.r_[1, self.scale_[0], self.scale_]
        factors = graph.factors[0]
        units = self.scale_[0] / scales[factors[..., 0]].prod(axis=1)
        errors = np.nan if self.standard_errors_ is None else self.standard_errors_
        return pd.DataFrame(
            {
                "term": [_term_text(term, labels) for term in factors],
                "coefficient": graph.coefficients[0] * units,
                "standard_error": errors * units,
                "error_reduction": self.error_reduction_,
            }
        )

    def equation(self, names: Sequence[str] | None = None, digits: int = 5) -> str:
        """The model as text, a term a line."""
        table, names = self.table(names), signal_names(self.inputs, names)
        lines = [
            f"{'-' if value < 0 else '+'} {abs(value):.{digits}g} {term}".removesuffix(" 1")
            for term, value in zip(table["term"], table["coefficient"], strict=True)
        ]
        indent = "\n" + " " * (len(names[0]) + 4)
        first = lines[0][2:] if lines[0][0] == "+" else "-" + lines[0][2:]
        text = indent.join([f"{names[0]}[k] = {first}", *lines[1:], "+ e[k]"])
        origins = zip(names, self.origin_, strict=True)
        if shifts := [f"{name} from {origin:.{digits + 2}g}" for name, origin in origins if origin]:
            text += f"\nmeasuring {', '.join(shifts)}"
        if self.objective == "free-run" and self.graph_.reads(NOISE):
            text += "\nwith e[k] a moving average of past errors, which a free run leaves out"
        if self.limits_ is not None:
            low, high = (f"{limit:.{digits}g}" for limit in self.limits_)
            text += f"\nholding {names[0]} between {low} and {high}"
        return text

    def __str__(self) -> str:
        return self.equation() if hasattr(self, "graph_") else repr(self)

    def _memory(self) -> int:
        return max(int(np.max(self.input_lags)), self.output_lags, self.noise_lags)

    def _input_ranges(self, inputs: int) -> list[range]:
        """The lags at which each input may be read."""
        longest = each_input("input_lags", self.input_lags, inputs)
        ranges = []
        for delay, lags in zip(each_input("delay", self.delay, inputs), longest, strict=True):
            check_count("delay", delay, 0, lags)
            ranges.append(range(delay, lags + 1))
        return ranges

    def _fit(self, training: Training) -> LagGraph:
        outputs = lags_of(OUTPUT, range(1, self.output_lags + 1))
        inputs = map(lags_of, training.inputs, self._input_ranges(len(training.inputs)))
        variables = np.concatenate([outputs, *inputs])
        candidates = all_products(variables, self.degree)
        if self.objective == "free-run":
            return self._fit_free_run(training, variables, candidates)
        selection = self._choose(training, candidates)
        self.error_reduction_ = selection.error_reduction
        self.standard_errors_ = selection.standard_errors(len(training.rows))
        return LagGraph(
            len(training.inputs), [selection.coefficients], [selection.terms], ["identity"]
        )

    def _fit_free_run(self, training: Training, variables: Array, candidates: Array) -> LagGraph:
        if self.terms is not None:
            _check_size(self.terms, len(candidates), len(training.rows))
        search, terms = Search(training), TermSearch(training, candidates, training.rows)
        one_step = self._select(training, terms, self.terms)[0].terms
        if self.terms is None:
            offer_polynomials(search, variables, self.degree, one_step)
        else:
            offer_terms(search, one_step)
        model, saturating = search.finish()
        self.standard_errors_, self.error_reduction_ = describe_terms(training, model)
        self.limits_ = model.limits * self.scale_[0] + self.mean_[0] if saturating else None
        return predictor_graph(training, model, saturating)

    def _choose(self, training: Training, candidates: Array) -> Selection:
        if self.terms is not None:
            _check_size(self.terms, len(candidates), len(training.rows))
        distance = np.abs(self.mean_ / self.scale_).max()
        search = TermSearch(training, candidates, training.rows)
        if distance < _AT_ZERO:
            self.origin_ = np.zeros_like(self.mean_)
        elif distance < _NEAR_ZERO:
            centred, sparse = self._select(training, search, None)
            if sparse and (plain := self._about_zero(training, candidates, centred)):
                self.origin_ = np.zeros_like(self.mean_)
                return plain
            if self.terms is None:
                return centred
        return self._select(training, search, self.terms)[0]

    def _about_zero(
        self, training: Training, candidates: Array, centred: Selection
    ) -> Selection | None:
        """The model in uncentred signals, if `centred` so rewritten is as short and as good."""
        samples, rows = len(training.rows), training.rows
        penalty = penalty_of(self.criterion, samples, len(candidates))
        shifted = dataclasses.replace(training, signals=training.signals.copy())
        shifted.signals[[OUTPUT, *training.inputs]] += (self.mean_ / self.scale_)[:, None]
        pool = TermSearch(shifted, with_divisors(_process(centred.terms)), rows)
        if self.noise_lags:
            every = len(pool.candidates)
            plain = moving_average.select(
                shifted, pool.candidates, centred, self.noise_lags, every, penalty, ()
            )
        else:
            plain = pool.solve(pool.prune(pool.forward(len(pool.candidates)), penalty))
        saved = _varying(centred.terms) - _varying(plain.terms)
        # If zero is the true origin, the loss of likelihood is chi-squared in the saved terms.
        as_good = plain.score(samples, 0) - centred.score(samples, 0) < _CHANCE_LOSS + 2 * saved
        if saved <= 0:  # Nothing shows that zero is special, so no search may depend on it.
            fits = self.terms in (None, len(_process(plain.terms)))
            return plain if as_good and fits and not saved else None
        # A search about zero may find a term that centring had made faint.
        search = TermSearch(shifted, candidates, rows)
        direct = self._select(shifted, search, None)[0]
        rival = plain if as_good else centred
        far_shorter = 1.5 * _varying(direct.terms) <= _varying(centred.terms)
        better = direct.score(samples, penalty) < rival.score(samples, penalty)
        if better and (as_good or far_shorter):
            plain = direct
        elif not as_good:
            return None
        if self.terms is None:
            return plain
        start = search.find(_process(plain.terms))
        return self._select(shifted, search, self.terms, start * (len(start) <= self.terms))[0]

    def _select(
        self, training: Training, search: TermSearch, count: int | None, start: Sequence[int] = ()
    ) -> tuple[Selection, bool]:
        """Choose `count` terms after `start`, or what the criterion allows.

        Also says whether every term met a strict criterion.
        """
        limit = max(1, min(_MAX_AUTOMATIC_TERMS, search.samples // 4))
        strict = penalty_of(self.criterion, search.samples, len(search.candidates))
        if count is None and self.criterion == "validation":
            count = validated_count(training, search.candidates, limit)
        if count is None:
            chosen, penalty = choose_terms(search, self.criterion, limit)
        else:
            chosen, penalty = search.forward(count, start=start), 0.0
        selection = search.solve(chosen)
        if self.noise_lags:
            penalty = 0.0 if count else strict
            coloured = moving_average.select(
                training,
                search.candidates,
                selection,
                self.noise_lags,
                count or limit,
                penalty,
                start,
            )
            rivals = [coloured] if count else [coloured, selection]
            selection = min(rivals, key=lambda one: one.score(search.samples, penalty))
        return selection, penalty == strict and self.criterion != "aic"


class ARX(Polynomial):
    """Linear in every lag of the output and inputs, by least squares; ARMAX with `noise_lags`.

    With `objective="free-run"` it is an output-error model, of the lags that simulate best.
    """

    def __init__(
        self,
        input_lags: Lags = 20,
        output_lags: int = 5,
        *,
        noise_lags: int = 0,
        delay: Lags = 0,
        objective: str = "one-step",
    ) -> None:
        super().__init__(
            input_lags, output_lags, 1, noise_lags=noise_lags, delay=delay, objective=objective
        )

    def _choose(self, training: Training, candidates: Array) -> Selection:
        _check_size(len(candidates), len(candidates), len(training.rows))
        search = TermSearch(training, candidates, training.rows)
        return self._select(training, search, len(candidates), range(len(candidates)))[0]

    def __repr__(self) -> str:
        inputs = f"input_lags={self.input_lags}, delay={self.delay}, " * self.uses_input
        lags = f"output_lags={self.output_lags}, noise_lags={self.noise_lags}"
        objective = f", objective={self.objective!r}" * (self.objective != "one-step")
        return f"{type(self).__name__}({inputs}{lags}{objective})"


class AR(ARX):
    """The output's own past alone: the baseline that a model of the input must beat."""

    uses_input: ClassVar[bool] = False

    def __init__(self, output_lags: int = 5, *, noise_lags: int = 0) -> None:
        super().__init__(0, output_lags, noise_lags=noise_lags)


def _check_size(terms: int, candidates: int, samples: int) -> None:
    if terms > candidates:
        raise ValueError(
            f"terms is {terms:,}, but these lags and degree make only {candidates:,} candidates."
        )
    if terms >= samples:
        raise ValueError(
            f"The records are too short: {samples:,} usable samples cannot fit {terms:,} terms. "
            "Give longer records, or fewer terms or lags."
        )
    if terms * candidates > _MAX_GRAM_ENTRIES:
        raise ValueError(
            f"{terms:,} terms of {candidates:,} candidates is past the limit of "
            f"{_MAX_GRAM_ENTRIES:,} for their product. Ask for fewer terms or lags."
        )


def _process(terms: Array) -> Array:
    return terms[terms[:, -1, 0] != NOISE]


def _varying(terms: Array) -> int:
    return int(np.count_nonzero(terms[:, -1, 0] != ONE))


def _term_text(term: Array, labels: Sequence[str]) -> str:
    powers = Counter((signal, lag) for signal, lag in term.tolist() if signal != ONE)
    parts = [
        f"{labels[signal]}[k{f'-{lag}' * (lag > 0)}]{f'^{power}' * (power > 1)}"
        for (signal, lag), power in powers.items()
    ]
    return " ".join(parts) or "1"
