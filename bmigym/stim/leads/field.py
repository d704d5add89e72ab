"""What a lead does to the tissue around it, and the setting that does it best."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from bmigym.core.arrays import Array
from bmigym.core.checks import check_count, check_number, check_positive, check_type, finite_array
from bmigym.data.store import Storable
from bmigym.stim.leads.axons import Axons, excitation
from bmigym.stim.leads.inverse import (
    CurrentPosterior,
    deliverable,
    edge_of,
    from_edge,
    from_potential,
)
from bmigym.stim.leads.lead import Encapsulation, Lead, unit_vector, vector
from bmigym.stim.leads.passing import PassingFibres
from bmigym.stim.leads.pulses import Limits, PulseTrain, currents_for
from bmigym.stim.leads.sources import LeadSources
from bmigym.stim.leads.steering import Allowed, Objective, best_currents
from bmigym.stim.leads.uneven import UnevenTissue
from bmigym.stim.lfm.domain import MIN_NODES, Grid, conductivity_tensors

MAX_FIELD_VALUES = 2**25  # Nodes times contacts: 160³ for eight.
_STEP = 0.4e-3
_METRES = "m (1 mm is 1e-3)"


@dataclass(frozen=True)
class Steering(Storable):
    """A setting and what it achieves.

    Attributes
    ----------
    pulses : PulseTrain
        The setting.
    coverage, side_effect : float
        The shares of the target and of the region to spare that it activates.
    spill : float
        The activated volume outside the target, over the target's volume.
    power : float
        W in the tissue.
    """

    pulses: PulseTrain
    coverage: float
    spill: float
    side_effect: float
    power: float


class LeadField:
    """The quasi-static field of a lead, and the axons that it fires, on a regular grid.

    Nodes times contacts may be 2²⁵, which is 160³ nodes for eight contacts.

    Parameters
    ----------
    lead : Lead, optional
        The hardware, and where it lies.
    conductivity : array_like
        S/m; a number, one for each axis or a tensor, either once or at each node.
    size : array_like
        The grid's three sides, m. The tissue goes on beyond it, as it is on its walls.
    shape : sequence of int, optional
        Nodes on each axis. By default, those of `conductivity`, or one every 0.4 mm.
    axons : Axons, optional
        The fibres in the tissue.
    centre : array_like, optional
        The middle of the grid, m. By default it is the origin, or, if that grid would miss a lead
        in uniform tissue, the lead's position.
    encapsulation : Encapsulation, optional
        A sheath around the lead. Unlike one drawn in `conductivity`, it can be of any thinness.

    Attributes
    ----------
    axes, points : ndarray
        The nodes' coordinates, m: on each axis, and as [x, y, z, 3].
    tissue : ndarray
        [x, y, z], false inside the lead and its sheath, where fields are given as zero.
    resistance : ndarray
        [contacts, contacts], Ω, each contact's potential per ampere through each.

    Examples
    --------
    >>> field = LeadField(Lead((1,)), conductivity=0.2, size=(0.008,) * 3)
    >>> [round(field.activated_volume(PulseTrain([i])) * 1e9, -1) for i in (-2e-3, 2e-3)]  # mm³
    [30.0, 10.0]
    """

    def __init__(
        self,
        lead: Lead | None = None,
        conductivity: ArrayLike = 0.2,
        size: ArrayLike = (0.016, 0.016, 0.02),
        shape: Sequence[int] | None = None,
        axons: Axons | None = None,
        *,
        centre: ArrayLike | None = None,
        encapsulation: Encapsulation | None = None,
    ) -> None:
        check_type("lead", lead, Lead | None, "Pass a Lead, and any conductivity as conductivity=.")
        check_type("axons", axons, Axons | None, "Pass Axons(...).")
        check_type("encapsulation", encapsulation, Encapsulation | None, "Pass Encapsulation(...).")
        self.lead, self.axons, self.encapsulation = lead or Lead(), axons or Axons(), encapsulation
        tensors = conductivity_tensors(conductivity, 3)
        self._grid = _grid(vector("size", size), shape, tensors.shape[:-2], self.lead.contacts)
        position, half = np.array(self.lead.position), np.array(self._grid.size) / 2
        check_number("The lead's distance from the origin", np.abs(position).max(), 0, 0.5, _METRES)
        if centre is None:
            follows = tensors.ndim == 2 and (np.abs(position) > half).any()
            centre = position if follows else np.zeros(3)
        self.centre = vector("centre", centre)
        self._check_inside("The lead", position, " Give the grid's middle as centre.")
        self.axes = tuple(x + at for x, at in zip(self._grid.axes, self.centre - half, strict=True))
        self.points = np.stack(np.meshgrid(*self.axes, indexing="ij"), axis=-1)
        self._margin = encapsulation.thickness if encapsulation else 0.0
        self.tissue = ~self.lead.contains(self.points, self._margin)
        if not self.tissue.any():
            raise ValueError("The whole grid lies inside the lead. Use a larger size.")
        self._medium: LeadSources | UnevenTissue
        if tensors.ndim == 2:
            self._medium = self._sources = LeadSources(self.lead, tensors, encapsulation)
            self._scattered = np.zeros((0, *self._grid.shape))
        else:
            self._medium = UnevenTissue(self.lead, encapsulation, tensors, self._grid, self.points)
            self._sources, self._scattered = self._medium.sources, self._medium.scattered
        self.resistance = self._medium.resistance
        self._last_drives: tuple[tuple[object, ...], Array, float] | None = None

    def voltage_pulses(
        self, volts: Sequence[float | None], case: bool = True, **timing: float
    ) -> PulseTrain:
        """The currents that a voltage-controlled stimulator drives.

        Parameters
        ----------
        volts : sequence
            Each contact's potential in V, or None for one that is switched off.
        case : bool
            Whether the case, at 0 V, is in the circuit. A bipolar setting leaves it out.
        **timing
            The `width`, `frequency` and `recharge` of `PulseTrain`.

        Returns
        -------
        PulseTrain
        """
        return PulseTrain(currents_for(volts, self.resistance, case), **timing)

    def potential(self, pulses: PulseTrain, times: ArrayLike | None = None) -> Array:
        """Volts during a pulse, [x, y, z]; or at `times` in seconds, [times, x, y, z]."""
        during = self._on_grid(self._unit_potentials @ self._currents(pulses))
        return during if times is None else np.multiply.outer(pulses.course(times), during)

    def electric_field(self, pulses: PulseTrain) -> Array:
        """V/m during a pulse, [x, y, z, 3]."""
        return self._on_grid(self._currents(pulses) @ self._unit_fields)

    def activating_function(self, pulses: PulseTrain, direction: ArrayLike = (1, 0, 0)) -> Array:
        """The potential's second derivative along fibres that run in `direction`, V/m².

        Where it is positive, a pulse depolarises a straight fibre.
        """
        along, currents = unit_vector("direction", direction), self._currents(pulses)
        values = self._sources.curvature(self.points[self.tissue], along) @ currents
        if len(self._scattered):
            slope = self._gradient(np.tensordot(currents, self._scattered, 1)) @ along
            values += self._gradient(slope)[self.tissue] @ along
        return self._on_grid(values)

    def activated(self, pulses: PulseTrain) -> Array:
        """[x, y, z], true where the fibre that passes the lead at that point fires."""
        currents, (drives, reverse) = self._currents(pulses), self._drives(pulses)
        return self._on_grid(_fires(currents, drives, reverse)) > 0

    def activation_probability(self, pulses: PulseTrain, draws: ArrayLike) -> Array:
        """How often each node is activated when the currents are uncertain.

        Parameters
        ----------
        pulses : PulseTrain
            The pulses' timing.
        draws : array_like
            [draws, contacts], A, such as those that `inverse` gives.

        Returns
        -------
        ndarray
            [x, y, z], from 0 to 1.
        """
        self._currents(pulses)
        settings, (drives, reverse) = finite_array("draws", draws), self._drives(pulses)
        if settings.shape[1:] != (len(drives),) or not len(settings):
            raise ValueError(f"draws has shape {settings.shape}, but needs [draws, {len(drives)}].")
        settings, counts = settings.astype(np.float32), np.zeros(drives.shape[2])
        near = np.tensordot(np.abs(settings).max(axis=0), np.abs(drives), 1).max(axis=0) >= 1
        drives = drives.compress(near, axis=2)
        counts[near] = sum(_fires(currents, drives, reverse) for currents in settings)
        return self._on_grid(counts / len(settings))

    def activated_volume(self, pulses: PulseTrain) -> float:
        """The volume of tissue activated, m³."""
        return float(self._all_activated(pulses).sum() * self._grid.spacing.prod())

    def thresholds(self, pulses: PulseTrain, fibres: Iterable[ArrayLike]) -> Array:
        """How strong the pulses must be to fire fibres of any course, such as a tract's.

        Parameters
        ----------
        pulses : PulseTrain
            The setting.
        fibres : iterable of array_like
            Each one's path, [points, 3] in m. It runs straight from point to point, may leave the
            grid, and does not fire at its ends.

        Returns
        -------
        ndarray
            [fibres], the multiple of `pulses` that just fires each, so those up to 1 fire. It is
            NaN for a fibre that runs through the lead or its sheath.
        """
        currents, cable = self._currents(pulses), self.axons.cable(pulses.width, pulses.recharge)
        paths = [cable.nodes_along(fibre) for fibre in fibres]
        nodes, ends = np.vstack([np.empty((0, 3)), *paths]), np.cumsum([len(p) for p in paths])
        volts = self._medium.potential(nodes) @ currents
        volts[self.lead.contains(nodes, self._margin)] = np.nan
        peaks = [excitation(cable.drives(v), cable.reverse) for v in np.split(volts, ends)[:-1]]
        with np.errstate(divide="ignore"):
            return 1 / np.abs(peaks)

    def region(self, centre: ArrayLike, radii: ArrayLike) -> Array:
        """[x, y, z], true in the tissue of a sphere, or of an ellipsoid with three `radii` (m)."""
        middle, halves = vector("centre", centre), finite_array("radii", radii)
        halves = vector("radii", np.full(3, halves.item()) if halves.size == 1 else halves)
        check_positive("The smallest radius", halves.min(), unit="m")
        self._check_inside("The region's centre", middle)
        return self.tissue & ((((self.points - middle) / halves) ** 2).sum(axis=-1) <= 1)

    def steer(
        self,
        target: ArrayLike,
        spare: ArrayLike | None = None,
        *,
        limits: Limits | None = None,
        width: float = 60e-6,
        frequency: float = 130.0,
        spill_cost: float = 0.25,
        spare_cost: float = 10.0,
        energy_cost: float = 100.0,
    ) -> Steering:
        """Find the currents that best activate one region and leave another.

        It smooths the threshold and refines several starts. Only the part of a region that lies on
        the grid counts.

        Parameters
        ----------
        target, spare : array_like
            [x, y, z], masks or probabilities.
        limits : Limits, optional
            What the stimulator may deliver.
        width, frequency : float
            Of the pulses, in s and Hz.
        spill_cost, spare_cost, energy_cost : float
            The search maximises coverage, less `spill_cost` times spill, `spare_cost` times the
            spared volume that is activated (over the target's), and `energy_cost` times the watts.

        Returns
        -------
        Steering
        """
        silent = PulseTrain(np.zeros(1), width, frequency)
        for name, cost in (("spill", spill_cost), ("spare", spare_cost), ("energy", energy_cost)):
            check_number(f"{name}_cost", cost, 0)
        wanted, spared = self._weights("target", target), self._weights("spare", spare)
        objective = Objective(
            *self._drives(silent),
            (wanted - spill_cost * (1 - wanted) - spare_cost * spared) / wanted.sum(),
            energy_cost * silent.duty * (self.resistance + self.resistance.T) / 2,
        )
        currents = best_currents(objective, self._allowed(limits, width))
        return self.assess(replace(silent, amplitude=currents), target, spare)

    def assess(
        self, pulses: PulseTrain, target: ArrayLike, spare: ArrayLike | None = None
    ) -> Steering:
        """What any setting achieves, in the terms of `steer`."""
        activated = self._all_activated(pulses)[self.tissue]
        wanted, spared = self._weights("target", target), self._weights("spare", spare)
        return Steering(
            pulses,
            float(activated @ wanted / wanted.sum()),
            float(activated @ (1 - wanted) / wanted.sum()),
            float(activated @ spared / spared.sum()) if spared.any() else 0.0,
            pulses.power(self.resistance),
        )

    def inverse(
        self,
        wanted: ArrayLike,
        points: ArrayLike | None = None,
        *,
        limits: Limits | None = None,
        width: float = 60e-6,
        frequency: float = 130.0,
    ) -> CurrentPosterior:
        """Infer the currents that come closest to a potential, or to an activated volume.

        For a volume, the mean comes from `steer`, and the covariance from taking the fibres on its
        edge to be at threshold.

        Parameters
        ----------
        wanted : array_like
            A potential in V with any reference, as [x, y, z] or [points]; or a volume, as a
            Boolean mask [x, y, z]. Values inside the lead are ignored.
        points : array_like, optional
            [points, 3], m. The match is then sought throughout the box that holds them.
        limits, width, frequency
            As for `steer`.

        Returns
        -------
        CurrentPosterior
            The currents with their uncertainty, and the nearest setting within the limits.
        """
        silent, allowed = PulseTrain(np.zeros(1), width, frequency), self._allowed(limits, width)
        values, nodes = finite_array("wanted", wanted), self.points[self.tissue]
        if points is None and values.shape != self.tissue.shape:
            raise ValueError(
                f"wanted has shape {values.shape}, but the grid has {self.tissue.shape}. For "
                "values elsewhere, pass their points."
            )
        is_volume = np.isin(values, (0, 1)).all() and values.any()
        if is_volume and points is not None:
            raise ValueError("A wanted volume must be a mask on this field's own grid.")
        if is_volume:
            best = self.steer(values, limits=limits, width=width, spill_cost=1, energy_cost=0)
            edge = edge_of(values > 0, self.tissue)
            drives, reverse = self._drives(silent)
            belief = from_edge(
                nodes[edge].mean(axis=0),
                drives[..., edge].mean(axis=2),
                reverse,
                best.pulses.amplitude,
            )
        elif points is None:
            belief = from_potential(nodes, self._unit_potentials, values[self.tissue])
        else:
            places = finite_array("points", points)
            if places.shape != (values.size, 3) or values.ndim != 1:
                raise ValueError(
                    f"wanted and points have shapes {values.shape} and {places.shape}, but need "
                    "[points] and [points, 3]."
                )
            self._check_inside("The middle of the points", places.mean(axis=0), " Check the units.")
            check_number("The spread of the points", np.ptp(places, axis=0).max(), 0, 0.5, _METRES)
            outside = ~self.lead.contains(places, self._margin)
            places, values, step = places[outside], values[outside], self._grid.spacing
            within = (nodes > places.min(axis=0, initial=1) - step).all(axis=1)
            within &= (nodes < places.max(axis=0, initial=-1) + step).all(axis=1)
            region = nodes[within], self._unit_potentials[within]
            belief = from_potential(places, self._medium.potential(places), values, region)
        return deliverable(belief, allowed, silent)

    def _allowed(self, limits: Limits | None, width: float) -> Allowed:
        check_type("limits", limits, Limits | None, "Pass Limits(total_current=...).")
        limits = limits or Limits()
        return Allowed(limits.per_contact(self.lead.areas, width), limits.total_current)

    def _check_inside(self, name: str, point: Array, cure: str = "") -> None:
        half = np.array(self._grid.size) / 2
        if (np.abs(point - self.centre) > half).any():
            raise ValueError(
                f"{name}, at {point.tolist()} m, is outside the grid, which reaches "
                f"{half.tolist()} m either side of {self.centre.tolist()}.{cure}"
            )

    def _all_activated(self, pulses: PulseTrain) -> Array:
        activated = self.activated(pulses)
        if activated.sum() > activated[self._grid.free].sum():
            raise ValueError(
                "The activated tissue reaches the edge of the grid, so its volume would be cut "
                "short. Use a larger size, or centre the grid on the lead."
            )
        return activated

    def _weights(self, name: str, region: ArrayLike | None) -> Array:
        weights = np.zeros(self.tissue.shape) if region is None else finite_array(name, region)
        if weights.shape != self.tissue.shape or weights.min() < 0 or weights.max() > 1:
            raise ValueError(
                f"{name} must be a mask, or values from 0 to 1, of the grid's shape "
                f"{self.tissue.shape}; it has shape {weights.shape}. See LeadField.region."
            )
        weights = weights[self.tissue]
        if name == "target" and not weights.any():
            raise ValueError("target holds no tissue. Make it larger, or use a finer grid.")
        return weights

    def _currents(self, pulses: PulseTrain) -> Array:
        if not isinstance(pulses, PulseTrain) or len(pulses.amplitude) != self.lead.contacts:
            raise ValueError(
                f"This lead needs a PulseTrain with {self.lead.contacts} amplitudes, one for each "
                f"contact, but got {pulses!r}."
            )
        return pulses.amplitude

    def _drives(self, pulses: PulseTrain) -> tuple[Array, float]:
        """[contacts, sites, tissue] and the recharge's share, kept until the timing changes."""
        key = self.axons, pulses.width, pulses.recharge
        if self._last_drives is None or self._last_drives[0] != key:
            nodes, cable = self.points[self.tissue], self.axons.cable(pulses.width, pulses.recharge)
            inner = self.lead.diameter / 2 + self._margin
            outer = np.linalg.norm(nodes - self.lead.position, axis=1).max()
            fibres = PassingFibres(self._medium.potential, self.lead, cable, inner, outer)
            self._last_drives = key, fibres.drives(nodes), cable.reverse
        return self._last_drives[1:]

    @functools.cached_property
    def _unit_potentials(self) -> Array:
        values = self._sources.potential(self.points[self.tissue])
        return values + self._scattered[:, self.tissue].T if len(self._scattered) else values

    @functools.cached_property
    def _unit_fields(self) -> Array:
        fields = self._sources.electric_field(self.points[self.tissue])
        for contact, scattered in enumerate(self._scattered):
            fields[:, contact] -= self._gradient(scattered)[self.tissue]
        return fields

    def _gradient(self, values: Array) -> Array:
        return np.stack([*np.gradient(values, *self._grid.spacing)], axis=-1)

    def _on_grid(self, values: ArrayLike) -> Array:
        everywhere = np.zeros(self.tissue.shape + np.shape(values)[1:])
        everywhere[self.tissue] = values
        return everywhere


def _fires(currents: Array, drives: Array, reverse: float) -> Array:
    return excitation(np.tensordot(currents.astype(np.float32), drives, 1), reverse) >= 1


def _grid(sides: Array, shape: Sequence[int] | None, given: tuple[int, ...], contacts: int) -> Grid:
    """The grid of `shape`, or else of the shape on which the conductivity is `given`."""
    for side in sides:
        check_number("A side in size", side, 1e-4, 0.5, _METRES)
    if shape is None:
        shape = given or (sides / _STEP).round().clip(2).astype(int) + 1
    if np.shape(shape) != (3,) or given not in ((), tuple(shape)):
        raise ValueError(
            f"shape is {shape!r}, but needs three counts of nodes, the same as conductivity's."
        )
    for nodes in shape:
        check_count("A count in shape", nodes, MIN_NODES)
    if np.prod(shape, dtype=float) * contacts > MAX_FIELD_VALUES:
        raise ValueError(
            f"A grid of shape {np.array(shape).tolist()} for {contacts} contacts is over the "
            f"limit of {MAX_FIELD_VALUES:,} values. Use a smaller size or shape."
        )
    return Grid(tuple(sides), tuple(map(int, shape)), ((True, True),) * 3)
