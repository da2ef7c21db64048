import tomllib

from tests.support import ROOT


def test_every_package_is_listed_for_the_wheel():
    """setuptools silently leaves out a package that is not listed."""
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {
        path.parent.relative_to(ROOT)
        for top in ("bench", "models", "tracks", "conf")
        for path in (ROOT / top).rglob("*.py")
    }
    names = {
        ".".join(folder.parts if folder.parts[0] == "bench" else ("bench", *folder.parts))
        for folder in folders
    }
    assert sorted(listed) == sorted(names)
