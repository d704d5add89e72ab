import pytest

from bmigym.viz.figures import new_figure, save_figure


@pytest.mark.parametrize(("name", "start"), [("paths", b"\x89PNG"), ("paths.PDF", b"%PDF")])
def test_a_figure_has_the_format_of_its_suffix_or_else_png(tmp_path, name, start):
    save_figure(new_figure()[0], tmp_path / name)
    assert [file.read_bytes()[:4] for file in tmp_path.iterdir()] == [start]
