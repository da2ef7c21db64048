import pytest

import bench
from bench.core import catalog
from bench.experiment.checks.contract import check_shapes

BAD = [
    ("transformer_tiny", "layers", 0),
    ("transformer_tiny", "heads", 1.5),
    ("spherical_rope", "beta", -1.0),
    ("spherical_rope", "eta", 0.0),
    ("spherical_rope", "width", 1),
    ("mealy", "scale", -1.0),
    ("mealy", "scan", "parallel"),
    ("mealy", "layers", 0),
    ("edge_feedback", "damping", 1.5),
    ("edge_feedback", "rounds", 0),
    ("edge_feedback", "reach", 0),
    ("port_hamiltonian", "dt", 0.0),
    ("port_hamiltonian", "integrator", "rk4"),
    ("symplectic", "substeps", 0),
    ("symplectic", "step", -0.1),
]


@pytest.mark.parametrize(("name", "hyperparameter", "value"), BAD)
def test_a_bad_value_is_refused_by_name(name, hyperparameter, value):
    idea, track = catalog.load_idea("idea", name), catalog.load_track("dynamics")()
    clause = check_shapes(idea, track, {hyperparameter: value})
    assert not clause.passed
    assert hyperparameter in clause.message
    assert "failed with" not in clause.message


def test_a_run_refuses_a_bad_value_although_it_is_traced():
    with pytest.raises(bench.InputError, match="dt must be a number above 0"):
        bench.run({"name": "port_hamiltonian", "dt": -1.0}, "dynamics", protocol="quick")
