import pytest

from bench import InputError
from bench.training.external.credentials import Secrets
from bench.training.external.replacements import Replacement, Rewrite

CODE = (
    b"seed = 42\r\ndecay, width = 0.425, 142\r\nrate = {'a': 3e-4}  # caf\xe9\r\nlayers = 4\r\nheads = 4\r\n"
)


def rewritten(*texts):
    rewrite = Rewrite.of(CODE, list(map(Replacement.parse, texts)), "the file", Secrets())
    return rewrite.filled({"seed": 7, "lr": 0.5}, {})


@pytest.mark.parametrize("text", ["42={seed}", "seed = 42=seed = {seed}", r"\= 42=\= {seed}"])
def test_only_the_text_changes(text):
    expected = CODE.replace(b"seed = 42", b"seed = 7").replace(b"3e-4", b"0.5")
    assert rewritten("a.py:{'a': 3e-4}={{'a': {lr}}}", f"a.py:{text}") == expected


@pytest.mark.parametrize(
    ("texts", "words"),
    [
        (["a.py:4={seed}"], "4: layers = 4\n  5: heads = 4"),
        (["a.py:seed = 43=seed = {seed}"], "1: seed = 42"),
        (["a.py:seed = 42={seed}"], "which ="),
        (["a.py:42={seed}", "a.py:seed = 42=seed = 1"], "overlap"),
        (["42={seed}"], "FILE:OLD=NEW"),
        (["a.py:42={seed"], "brace"),
    ],
)
def test_a_replacement_that_is_in_doubt_is_refused(texts, words):
    with pytest.raises(InputError, match=words):
        rewritten(*texts)
