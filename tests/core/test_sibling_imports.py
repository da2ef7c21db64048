import sys

import pytest

from bench.core import catalog


@pytest.mark.parametrize("helper", ["_sizes", "_kit.sizes"])
def test_an_idea_gets_its_own_helper_as_it_is_now(tmp_path, monkeypatch, helper):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def width_in(folder, width):
        file = tmp_path / folder / f"{helper.replace('.', '/')}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"WIDTH = {width}")
        (tmp_path / folder / "idea.py").write_text(
            f"import bench, {helper}\nfrom tests.support import layer\n"
            f"idea = bench.Idea(layer, fixed={{'width': {helper}.WIDTH}})"
        )
        return catalog.load_idea("idea", str(tmp_path / folder / "idea.py")).fixed["width"]

    assert [width_in(*each) for each in [("a", 4), ("b", 6), ("b", 7), ("a", 4)]] == [4, 6, 7, 4]
