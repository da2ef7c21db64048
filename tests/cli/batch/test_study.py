"""Two checks of studies/batch.py, on toy models."""

import pytest

from studies import batch


@pytest.mark.slow
@pytest.mark.parametrize("check", [batch.sharing, batch.hosts])
def test_several_processes_give_the_scores_of_one(check, tmp_path, monkeypatch):
    # Each process imports, traces and compiles anew, so the models and the data are the smallest that train.
    toys = (
        "+idea=ideas/quiet.py",
        "model=toy.py",
        "track=dynamics",
        "track.length=2",
        "protocol.n_train=200",
    )
    monkeypatch.setattr(batch, "SMALL", (*toys, "match=none", "protocol.trials=4", "protocol.finalists=2"))
    (tmp_path / "ideas/quiet.py").write_text("from tests.support import CURVED as idea")
    assert "scores" in check(tmp_path)
