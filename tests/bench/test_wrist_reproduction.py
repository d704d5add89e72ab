import pytest

from bmigym.bench.papers.wrist import reproduce_wrist_eeg, response_profile, synthetic_recordings
from bmigym.sysid import load_wrist_eeg, make_identifier, score


@pytest.fixture(scope="module")
def recordings(public_data):
    return load_wrist_eeg(public_data("wrist-eeg/Benchmark_EEG_small.mat"))


def check_profile(data, tolerance):
    profile = response_profile(data).mean()
    assert profile[["excited", "odd", "even"]].tolist() == pytest.approx([16, 6, 78], abs=tolerance)
    assert 7 < profile["linear"] < 10 + tolerance


def test_real_responses_are_mostly_even(recordings):
    check_profile(recordings, 0.5)


def test_synthetic_responses_are_too():
    check_profile(synthetic_recordings(20), 2.5)


def test_the_table_on_real_recordings(recordings):
    result = reproduce_wrist_eeg(recordings, ["ar", "polynomial", "hnn"])
    means = result.summary()
    assert means.loc["ar", ["1-step", "3-step", "3-step blocks"]].tolist() == pytest.approx(
        [93.0, 38.6, 65.2], abs=0.05
    )
    assert (means.loc["polynomial", ["1-step", "3-step"]] > [93.5, 49]).all()
    assert (means.loc["hnn", ["1-step", "3-step"]] > [92, 39]).all()
    assert means.loc["hnn", "paper 3-step"] == pytest.approx(69.35, abs=0.005)
    test = result.t_tests().loc["hnn 3-step - polynomial 3-step"]
    assert test["difference"] < 0
    assert test["p"] < 0.05


@pytest.mark.parametrize(
    ("name", "floors"), [("volterra", {"free run": 40}), ("kernel", {"3-step": 62, "free run": 46})]
)
def test_one_fold_of_each_real_participant(recordings, name, floors):
    """All 70 folds of these two take a minute; `bmigym reproduce wrist-eeg` runs them."""
    means = dict.fromkeys(floors, 0.0)
    for person, (u, y) in enumerate(zip(recordings.u, recordings.y, strict=True)):
        held = person % 7
        others = [record for record in range(7) if record != held]
        model = make_identifier(name).fit(u[others], y[others], periodic=True)
        scores = score(model, u[held], y[held], periodic=True)
        means = {key: mean + scores[key] / 10 for key, mean in means.items()}
    assert all(means[key] > floor for key, floor in floors.items()), means
