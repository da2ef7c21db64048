import contextlib
import json
from pathlib import Path

TOY_FILES = ["model=toy.py", "track=toy.py"]


def read(path):
    return json.loads(Path(path).read_text())


@contextlib.contextmanager
def edited(path):
    content = read(path)
    yield content
    Path(path).write_text(json.dumps(content))


def files_run():
    return sorted(path.name.removeprefix("ran-") for path in Path().glob("ran-*"))
