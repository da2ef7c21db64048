"""The checks of studies/batch.py that take about a minute each."""

import pytest

from studies import batch


@pytest.mark.slow
@pytest.mark.parametrize("check", [batch.sharing, batch.hosts])
def test_several_processes_give_the_scores_of_one(check, tmp_path):
    assert "scores" in check(tmp_path)
