import shutil

import pytest

import bench
from tests.support import ROOT

SAMPLE = ROOT / "tests/formats/samples/report-2"
WHOLE = (SAMPLE / "verdict.json").read_bytes()
DAMAGES = {
    "empty": b"",
    "cut short": WHOLE[: len(WHOLE) // 2],
    "zeroed": bytes(len(WHOLE)),
    "not text": bytes(range(256)),
    "no report": b'{"worked": true}',
    "a wrong report": b'{"bench_report": 3}',
    "a wrong field": WHOLE.replace(b'"metrics": {', b'"metrics": 3, "other": {', 1),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_whole_report_opens_beside_a_damaged_verdict(tmp_path, damage):
    folder = shutil.copytree(SAMPLE, tmp_path / "run")
    (folder / "verdict.json").write_bytes(DAMAGES[damage])
    assert bench.load(folder).to_dict() == bench.load(SAMPLE).to_dict()
    assert bench.audit(folder).to_dict() == bench.audit(SAMPLE).to_dict()


def test_a_damaged_verdict_alone_is_refused(tmp_path):
    (tmp_path / "verdict.json").write_bytes(DAMAGES["cut short"])
    with pytest.raises(bench.InputError, match=r"verdict\.json"):
        bench.load(tmp_path)
