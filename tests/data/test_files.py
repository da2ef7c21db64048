"""Bytes become the text that was saved, or are refused."""

import gzip

import numpy as np
import pytest

from bench.core.errors import InputError
from bench.data.files import read_text

UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
WESTERN = {
    "ascii": "load\n1\n",
    "one sign": "a ± b\n1\n",
    "short table": "name,score\ncafé,1\n€,2\n",
    "no words": "é" + "abcdefg" * 500,
    "digits": "x90,.7\n31.,8",
    "one late euro sign": "é,b\n" + "1.5,2.5\n" * 3001 + "€,1\n" + "1.5,2.5\n" * 50,
    "curly quotes": "“a”,b\n1,2\n",
}


@pytest.fixture
def read(tmp_path):
    def read(content, encoding=None):
        (tmp_path / "file").write_bytes(content)
        return read_text(tmp_path / "file", encoding)

    return read


@pytest.mark.parametrize("name", WESTERN)
def test_western_text_is_detected_in_each_encoding(read, name):
    for encoding in (*UNICODE, "cp1252"):
        assert read(WESTERN[name].encode(encoding)) == WESTERN[name], encoding


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize("text", ["模型,分数\n甲,1\n乙,2\n", "Привет,мир\n1,2\n3,4\n"])
def test_other_scripts_are_detected_in_unicode(read, text, encoding):
    assert read(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["shift_jis", "utf-16-le", "utf-32-be"])
def test_a_given_encoding_overrules_detection(read, encoding):
    assert read("気温\r\n".encode(encoding), encoding) == "気温\n"


@pytest.mark.parametrize(
    ("content", "encoding", "message"),
    [
        (b"a,b\n", "utf-9", "Unknown text encoding 'utf-9'"),
        (b"a,b\n", "base64", "Unknown text encoding 'base64'"),
        (b"caf\xe9\n", "utf-8", "is not utf-8 text: byte 3 does not fit"),
        ("café\n".encode("utf-8-sig")[:-2], None, "damaged text"),
        ("気温".encode("utf-16")[:-1], None, "damaged text"),
        (b"a,b\n1,\0\n2,3\n", None, "binary data"),
        (gzip.compress(b"a,b\n1,2\n3,4\n", mtime=0), None, "binary data"),
        (np.arange(100.0).tobytes(), None, "binary data"),
        (np.random.default_rng(0).bytes(2000), None, "binary data"),
    ],
    ids=["unknown", "no text codec", "misfit", "cut UTF-8", "cut UTF-16", "zero", "gzip", "floats", "random"],
)
def test_what_is_not_text_is_refused(read, content, encoding, message):
    with pytest.raises(InputError, match=message):
        read(content, encoding)
