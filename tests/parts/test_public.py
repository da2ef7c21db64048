"""The built-in models and tracks use only public names, so that each is a file that a user can copy."""

import ast
import importlib
import pkgutil
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bench
from bench import parts
from tests.support import ROOT

BUILT_INS = sorted([*ROOT.glob("models/[a-z]*.py"), *ROOT.glob("tracks/[a-z]*.py")])
PUBLIC = {module.__name__: module.__all__ for module in (bench, bench.signatures, parts)}
PUBLIC["bench.parts.references"] = parts.references.__all__


def dotted_names(source):
    """The full names under `bench` that the code imports, or reads as attributes of an import."""
    nodes, bound = list(ast.walk(ast.parse(source))), {}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            bound |= {alias.asname or alias.name: prefix + alias.name for alias in node.names}
    paths = [ast.unparse(node).partition(".") for node in nodes if isinstance(node, ast.Attribute)]
    names = {*bound.values(), *(f"{bound[head]}.{rest}" for head, _, rest in paths if head in bound)}
    return {name for name in names if name.startswith("bench.")}


def private_names(source):
    def is_public(name):
        if name in PUBLIC or name.startswith(("bench.models.", "bench.tracks.")):
            return True
        module = max((each for each in PUBLIC if name.startswith(f"{each}.")), key=len)
        return name.removeprefix(f"{module}.").split(".")[0] in PUBLIC[module]

    return {name for name in dotted_names(source) if not is_public(name)}


@pytest.mark.parametrize("path", BUILT_INS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_built_in_uses_only_public_names(path):
    assert private_names(path.read_bytes()) == set()


@pytest.mark.parametrize(
    "source",
    [
        "from bench.core.track import Track",
        "from bench.parts.layers import Linear",
        "from bench.parts import layers",
        "import bench.data.files",
        "import bench; bench.core.errors.unknown",
        "from bench.parts import references as simple; simple.by_token",
    ],
)
def test_a_private_name_is_found(source):
    assert private_names(source)


@pytest.mark.parametrize("package", [bench, parts], ids=lambda package: package.__name__)
def test_type_checkers_see_the_names_that_a_program_gets(package):
    tree = ast.parse(Path(package.__file__).read_bytes())
    imports = next(node for node in tree.body if isinstance(node, ast.If)).body
    homes = {alias.asname: node.module for node in imports for alias in node.names}
    assert sorted(homes) == sorted(package.__all__)
    for name, home in homes.items():
        assert getattr(package, name) is getattr(importlib.import_module(home), name)


def test_no_module_hides_a_part_of_its_name():
    """Importing a submodule sets it as an attribute of its package."""
    assert not {module.name for module in pkgutil.iter_modules(parts.__path__)} & {*parts.__all__}


def test_parts_load_only_what_is_asked_for():
    script = """
import sys
from bench.parts import require_count
assert "jax" not in sys.modules
import bench.models.transformer_tiny, bench.tracks.dynamics
assert not {"bench.data.files", "bench.data.tables", "bench.data.tokens", "pyarrow"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


@pytest.mark.slow
def test_copies_of_a_model_and_a_track_give_the_scores_of_the_built_ins(tmp_path, optimised):
    protocol = {"name": "quick", "trials": 2, "epoch_share": 0.05}

    def scores(idea, track):
        content = bench.run(idea, track, protocol=protocol, progress=False).to_dict()
        checks = content["mechanism_signature"]["checks"]
        return [each["per_seed"] for each in (content["idea"], content["baseline"], *checks)]

    copies = [shutil.copy(ROOT / name, tmp_path) for name in ("models/symplectic.py", "tracks/dynamics.py")]
    copied = scores(*copies)
    assert len(copied) == 2 + 3
    assert copied == scores("symplectic", "dynamics")
