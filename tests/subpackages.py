"""Checks what `bench` holds, however it was installed. A script, so that it also runs beside a wheel."""

import importlib.util
import sys

for name in ("conf", "models.symplectic", "tracks.dynamics"):
    assert importlib.util.find_spec(f"bench.{name}"), f"bench.{name} is missing"
for name in ("bench", "docs", "notebooks", "studies", "tests", "typings"):
    assert not importlib.util.find_spec(f"bench.{name}"), f"bench.{name} can be imported"
print(sys.modules["bench.models"].__path__[0])
