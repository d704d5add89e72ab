import numpy as np
import pandas as pd
import pytest
import scipy.io

from bmigym import Recording, Subject

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

UNITS = {"bin_width": 0.05, "length_unit": "mm"}


@pytest.fixture
def load(tmp_path):
    """Saves variables as a lab would, and loads them."""

    def save_and_load(variables, suffix=".mat", **options):
        path = tmp_path / f"lab{suffix}"
        if suffix == ".csv":
            pd.DataFrame(variables).to_csv(path, index=False)
        elif suffix == ".npz":
            np.savez(path, **variables)
        else:
            scipy.io.savemat(path, variables)
        return Recording.load(path, **options)

    return save_and_load


def structs(trials):
    array = np.empty(len(trials), dtype=[(name, object) for name in trials[0]])
    array[:] = [tuple(trial.values()) for trial in trials]
    return {"trials": array}


def columns(reaches):
    table = {"Time (ms)": 50 * np.arange(len(reaches.pos)), "Trial": reaches.trial}
    for name, values in (("Hand", reaches.pos), ("Target", reaches.target)):
        table |= {f"{name} X (mm)": values[:, 0], f"{name} Y (mm)": values[:, 1]}
    return table | {f"unit_{i + 1}": unit for i, unit in enumerate(reaches.spikes.T)}


def assert_holds(recording, reaches, kept=slice(None)):
    assert recording.bin_width == pytest.approx(0.05)
    assert np.array_equal(recording.counts, reaches.spikes[kept])
    assert np.allclose(recording.position, reaches.pos[kept] / 1000)


@pytest.mark.parametrize("suffix", [".mat", ".npz"])
@pytest.mark.parametrize("turned", [(), ("spikes",), ("pos",), ("spikes", "pos", "target")])
def test_matrices_load_either_way_round(load, reaches, turned, suffix):
    variables = {name: getattr(reaches, name) for name in ("spikes", "pos", "target", "trial")}
    recording = load(variables | {name: variables[name].T for name in turned}, suffix, **UNITS)
    assert_holds(recording, reaches)
    assert np.allclose(recording.target, reaches.target / 1000)
    assert np.array_equal(recording.trial, reaches.trial)


@pytest.mark.parametrize("turned", [False, True])
def test_trial_structs_load_either_way_round(load, reaches, turned):
    trials = [{k: np.transpose(v) if turned else v for k, v in t.items()} for t in reaches.trials]
    recording = load(structs(trials), **UNITS)
    assert_holds(recording, reaches)
    assert np.allclose(recording.velocity, reaches.vel / 1000)
    assert np.allclose(recording.target, reaches.target / 1000)


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 1, 0), (1, 0, 2), (0, 2, 1)])
def test_cubes_load_in_any_order_of_axes(load, reaches, axes):
    cubes = {
        n: np.stack([t[n][:20] for t in reaches.trials]).transpose(axes) for n in ("spikes", "pos")
    }
    recording = load(cubes | {"target": [t["target"] for t in reaches.trials]}, ".npz", **UNITS)
    kept = np.concatenate([np.arange(length) < 20 for length in reaches.lengths])
    assert_holds(recording, reaches, kept)
    assert np.allclose(recording.target, reaches.target[kept] / 1000)


def test_a_table_that_states_its_units_needs_no_keywords(load, reaches):
    recording = load(dict(reversed(columns(reaches).items())), ".csv")
    assert_holds(recording, reaches)
    assert np.allclose(recording.target, reaches.target / 1000)


def test_a_clock_may_be_dates_and_is_never_read_in_the_wrong_unit(load, reaches):
    table = columns(reaches)
    ms = 2 * table.pop("Time (ms)")
    dates = pd.Timestamp("2024-03-01 10:00") + pd.to_timedelta(ms, "ms")
    spelled = [{"timestamp": dates.strftime(f"{day}%H:%M:%S.%f")} for day in ("%d.%m.%Y ", "")]
    scaled = [{"time_us": ms * 1000}, {"time (min)": ms / 60_000}]
    for clock in (*scaled, {"timestamp": dates}, *spelled):
        assert load(table | clock, ".csv").bin_width == pytest.approx(0.1)
    with pytest.raises(ValueError, match="bin width is not plain"):
        load(table | {"time (beats)": ms / 60_000}, ".csv")


@pytest.mark.parametrize("spelled", ["target_{}_MM", "TARGET_{}_MM", "target {} millimeters"])
def test_a_unit_that_ends_a_name_is_read_in_any_spelling(load, reaches, spelled):
    table = {f"unit_{k}_Hz": 20.0 * counts for k, counts in enumerate(reaches.spikes.T)}
    table["TIME_MS"] = 50 * np.arange(len(reaches.pos))
    for k, axis in enumerate("xy"):
        table[f"{axis.upper()}_CM"] = reaches.pos[:, k] / 10
        table[spelled.format(axis)] = reaches.target[:, k]
    recording = load(table, ".csv")
    assert np.array_equal(recording.counts, reaches.spikes)
    assert np.allclose(recording.position, reaches.pos / 1000)
    assert np.allclose(recording.target, reaches.target / 1000)


def test_counts_that_are_named_after_their_bins_are_not_read_as_rates(load, reaches):
    recording = load({"spikes_20_Hz": reaches.spikes, "pos": reaches.pos}, **UNITS)
    assert np.array_equal(recording.counts, reaches.spikes)


def test_a_saved_model_is_not_mistaken_for_a_recording(tmp_path):
    Subject.synthetic(4).save(tmp_path / "subject.npz")
    with pytest.raises(ValueError, match="holds a saved subject"):
        Recording.load(tmp_path / "subject.npz")


def test_labels_stored_in_bytes_do_not_wrap(load, reaches):
    variables = {"spikes": reaches.spikes, "pos": reaches.pos, "trial": np.uint8(reaches.trial)}
    assert np.array_equal(load(variables, **UNITS).trial - 2, reaches.trial - 2)


def test_columns_are_chosen_by_list_pattern_or_slice(load, reaches):
    table = load(
        columns(reaches), ".csv", counts=["unit_3", "UNIT 1*"], position="target_x,target_y"
    )
    assert np.array_equal(table.counts, reaches.spikes[:, [2, 0, 9, 10, 11]])
    assert np.allclose(table.position, reaches.target / 1000)
    packed = {"all": np.hstack([reaches.pos, reaches.spikes]).T}
    assert_holds(load(packed, counts="all[2:]", position="all[0,1]", **UNITS), reaches)


@pytest.mark.parametrize(("suffix", "first"), [(".mat", 1), (".npz", 0)])
def test_trial_starts_count_as_the_format_does(load, reaches, suffix, first):
    onsets = np.cumsum([0, *reaches.lengths[:-1]]) + first
    variables = {"spikes": reaches.spikes, "pos": reaches.pos, "onsets": onsets}
    assert np.array_equal(load(variables, suffix, trial="onsets", **UNITS).trial, reaches.trial)


@pytest.mark.parametrize(
    ("selection", "numbers"),
    [
        ({"trials": "2-3,6"}, [2, 3, 6]),
        ({"trials": range(1, 3)}, [1, 2]),
        ({"where": {"kind": "Catch"}}, [3, 6]),
        ({"where": {"kind": ["catch", "reach"], "go": 3.0}, "trials": "5-"}, [5, 6]),
    ],
)
def test_trials_are_selected_by_number_and_by_field(load, reaches, selection, numbers):
    recording = load(structs(reaches.trials), **selection, **UNITS)
    assert_holds(recording, reaches, np.isin(reaches.trial, numbers))
    assert recording.trial[recording.trial_starts].tolist() == numbers


def test_trials_are_cut_at_matlab_indices(load, reaches):
    trials = [trial | {"end": 10} for trial in reaches.trials]
    recording = load(structs(trials), start="go", stop="end", **UNITS)
    assert np.array_equal(recording.counts, np.concatenate([t["spikes"][2:10] for t in trials]))


def test_no_velocity_is_derived_across_a_nan_stretch_or_a_jump_in_time(load):
    time = np.r_[0:40, 60:100] * 0.05
    x = 100 * time
    x[10:15] = np.nan
    table = {"t": time, "x": x, "y": -x, "ch1": np.arange(80) % 3, "ch2": np.arange(80) % 2}
    with pytest.warns(UserWarning, match="jumps 1 times.*5 of 80 bins have no position"):
        recording = load(table, ".csv", length_unit="mm")
    assert recording.trial_starts.tolist() == [0, 10, 35]
    assert np.allclose(recording.velocity, [0.1, -0.1])


def test_a_channel_of_nan_is_silent_and_costs_no_bins(load, reaches):
    spikes = np.column_stack([reaches.spikes, np.full(len(reaches.pos), np.nan)])
    with pytest.warns(UserWarning, match="Channels 12"):
        recording = load({"spikes": spikes, "pos": reaches.pos}, **UNITS)
    assert np.array_equal(recording.counts, np.nan_to_num(spikes))


def test_a_trial_of_unequal_lengths_is_left_out(load, reaches):
    reaches.trials[3]["pos"] = reaches.trials[3]["pos"][:-4]
    with pytest.warns(UserWarning, match="differ in length.*trial 4"):
        assert_holds(load(structs(reaches.trials), **UNITS), reaches, reaches.trial != 4)


def test_bins_are_merged_within_trials(load, reaches):
    recording = load(structs(reaches.trials), rebin=0.1, **UNITS)
    pairs = [t["spikes"][:-1:2] + t["spikes"][1::2] for t in reaches.trials]
    assert recording.bin_width == 0.1
    assert np.array_equal(recording.counts, np.concatenate(pairs))


def test_rates_load_only_as_rates(load, reaches):
    for rates in (reaches.spikes / 0.05, reaches.spikes / 0.045, (reaches.spikes / 0.3).round()):
        with pytest.raises(ValueError, match="looks like rates"):
            load({"rate": rates, "pos": reaches.pos}, **UNITS)
    variables = {"rate": reaches.spikes / 0.05, "pos": reaches.pos}
    assert_holds(load(variables, counts_unit="Hz", **UNITS), reaches)


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda v: v * [1, -1], "y sign flipped"),
        (lambda v: v[:, ::-1], "swapped"),
        (lambda v: v * 10, "times too large"),
    ],
)
def test_a_velocity_that_contradicts_the_position_is_never_used(load, reaches, spoil, fault):
    variables = structs([trial | {"vel": spoil(trial["vel"])} for trial in reaches.trials])
    with pytest.warns(UserWarning, match=fault):
        recording = load(variables, **UNITS)
    assert np.allclose(recording.velocity, reaches.vel / 1000, atol=0.015)
    with pytest.raises(ValueError, match=fault):
        load(variables, velocity="vel", **UNITS)


def test_a_cursor_stored_after_its_step_is_moved_back(load, reaches):
    velocity = np.random.default_rng(1).normal(0, 100, reaches.pos.shape)
    variables = {"spikes": reaches.spikes, "pos": velocity.cumsum(axis=0) * 0.05, "vel": velocity}
    with pytest.warns(UserWarning, match="moved back"):
        recording = load(variables, control="brain", **UNITS)
    assert np.allclose(np.diff(recording.position, axis=0), recording.velocity[:-1] * 0.05)


def test_spike_times_in_cells_are_binned_against_the_files_clock(load):
    generator, t = np.random.default_rng(2), 100 + np.arange(2500) / 250
    spikes = np.fromiter((generator.uniform(99, 111, n) for n in (300, 0, 80)), object)
    variables = {"spikes": spikes, "t": t, "cursor_pos": np.column_stack([10 * t, -5 * t])}
    recording = load(variables, **UNITS)
    edges = 100 + 0.05 * np.arange(201)
    assert np.array_equal(recording.counts.T, [np.histogram(s, edges)[0] for s in spikes])
    assert np.allclose(recording.position[:, 0], (edges[:-1] + 0.025) / 100)
    with pytest.raises(ValueError, match="seconds on one clock"):
        load(variables | {"spikes": spikes * 1000}, **UNITS)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {}, "bin width is not stated.*no stated unit"),
        ({"bin_size": 50}, {"length_unit": "mm"}, "bin_size gives 50"),
        ({"bin_size": 0.02}, UNITS, "bins are 0.02 s"),
        ({}, UNITS | {"bin_width": 50}, "50 ms is 0.05"),
        ({}, UNITS | {"length_unit": "m"}, "no workspace"),
        ({"length_unit": "cm"}, UNITS, "the file says"),
        ({"cursor_pos": lambda r: r.pos}, UNITS, "could be 'pos', 'cursor_pos'"),
        ({"PMd_spikes": lambda r: r.spikes}, UNITS, "could be 'spikes', 'PMd_spikes'"),
        ({"pos": lambda r: r.pos[:-5]}, UNITS, "145 bins but pos has 140 rows"),
        ({"pos": lambda r: r.pos[:, [0, 1, 1]]}, UNITS, r"pos\[0:2\]"),
        ({"target": lambda r: r.target / 1000 + 50_000}, UNITS, "another unit or origin"),
        ({"spikes": lambda r: r.spikes - 0.5}, UNITS, "negative"),
        ({}, UNITS | {"counts": "spokes"}, "Choose from: spikes, pos, trial"),
        ({}, UNITS | {"trials": "0-3"}, "from 1 to 6"),
        ({}, UNITS | {"where": {"trial": 9}}, "Its values are: 1, 2"),
        ({}, UNITS | {"rebin": 0.07}, "whole multiple"),
    ],
)
def test_an_open_choice_is_never_guessed(load, reaches, change, options, message):
    variables = {"spikes": reaches.spikes, "pos": reaches.pos, "trial": reaches.trial}
    variables |= {name: v(reaches) if callable(v) else v for name, v in change.items()}
    with pytest.raises(ValueError, match=message):
        load(variables, **options)
