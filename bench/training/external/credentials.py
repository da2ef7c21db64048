"""Keeps secrets out of everything that is stored or shown, by replacing each with `{env:NAME}`."""

import functools
import itertools
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from bench.core.errors import InputError
from bench.core.text import listed

PLACEHOLDER = re.compile(r"(?<!\{)\{env:(\w+)\}")
SHORTEST = 6  # a shorter secret is looked for in other text only as a whole word of the command's

_URL = "URL_CREDENTIALS"
_UNNAMED = (_URL, "Bearer", "Basic")  # secrets that are known by their place
_ENDINGS = ("token", "secret", "password", "passwd", "passphrase", "credential", "credentials", "apikey")
_LAST_WORDS = ("key", "pass", "auth", "authorization", "pat", "sig", "signature", "dsn")
# Before these, `token`, `key` and `pass` are the field's own words, and the value is a setting.
_SETTINGS = re.compile(
    r"(pad|eos|bos|unk|mask|cls|sep|start|end|stop|special|placeholder|per|max|min|num|n) token$"
    r"|(sort|text|label|target|input|output|data|image|metric|monitor|loss|model|state|dict|prng|rng) key$"
    r"|(forward|backward|single|two|multi|low|high|band) pass$"
)
_CERTAIN = re.compile(r"_(TOKEN|KEY)$|(?i:secret|passw|credential|(api|access|auth|hf|hub).?(key|token))")
_PLAIN_VALUE = re.compile(r"(?i)(?<!\{)\{[\w:.-]+\}|^(true|false|none|null|-?\d{0,3}(\.\d*)?(e[-+]?\d+)?)$")
_NAME = r"(?<![\w.-])(?P<name>[\w.-]{1,80}+)"
_IN_URL = re.compile(r"(?<=://)(?P<value>[^/\s'\"]+)(?=@)")
_BEARER = re.compile(r"\b(?P<name>Bearer|Basic) +(?P<value>(?=[^\s'\"]*\d)[\w+/=.~-]{8,})")
_OPTION = r"""(?P<quote>["'])?(?P<value>(?(quote)[^"'\n]+|[^\s"'&;]+))"""
# Within one argument, such as a URL, a line of JSON or a command for a shell.
_IN_ARGUMENT = (
    _IN_URL,
    _BEARER,
    re.compile(rf"""{_NAME}(?:["']? *[=:] *)(?!Bearer |Basic ){_OPTION}"""),
    re.compile(rf"(?<![\w.-])(?P<name>--?[\w.-]{{1,80}}+) +(?!-){_OPTION}"),
)
# In code and logs, `token = tokens[0]` must stay, so the value has to be quoted or hold a digit.
_IN_TEXT = (
    _IN_URL,
    _BEARER,
    re.compile(
        rf"""{_NAME}["']?\]?(?: *[=:] *|(?<=["']), *(?=["']))(?P<quote>["'])?"""
        rf"""(?P<value>(?(quote)|(?=[\w+/.~-]*\d))[\w+/.~-]{{{SHORTEST},}}+(?:=+(?![\w{{]))?)"""
        r"""(?(quote)["']|(?![(\[]))"""
    ),
    re.compile(rf"(?<![\w.-])(?P<name>--[\w.-]{{1,80}}+) +(?P<value>[\w+/=.~][\w+/=.~-]{{{SHORTEST},}})"),
)


@functools.lru_cache(4096)
def is_secret_name(name: str) -> bool:
    """Whether a variable or a flag is named like a secret.

    >>> [is_secret_name(name) for name in ("HF_TOKEN", "--api-key", "--max-tokens", "--pad_token")]
    [True, True, False, False]
    """
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    if not words or _SETTINGS.search(" ".join(words)):
        return False
    return words[-1].endswith(_ENDINGS) or words[-1] in _LAST_WORDS or words[-2:] == ["key", "id"]


@dataclass(frozen=True)
class Secrets:
    """The values that were taken out of an experiment's commands, by the name that stands for each."""

    values: dict[str, str] = field(default_factory=dict, repr=False)

    def taken_from_words(self, words: Sequence[str]) -> list[str]:
        """The arguments of a command, with a placeholder for each secret.

        >>> Secrets().taken_from_words(["HF_TOKEN=hf_a", "--api-key", "b", "https://me:c@host/d"])
        ['HF_TOKEN={env:HF_TOKEN}', '--api-key', '{env:API_KEY}', 'https://{env:URL_CREDENTIALS}@host/d']
        """
        masked = []
        for before, word in itertools.pairwise(("", *words)):
            name, _, value = word.partition("=")
            if re.fullmatch(r"--?[\w.-]+", before) and not word.startswith("--") and _is_secret(before, word):
                masked.append(self._taken(before, word))
            elif re.fullmatch(r"[\w.+-]+", name) and _is_secret(name, value):
                masked.append(f"{name}={self._taken(name, value)}")
            else:
                masked.append(_masked(word, _IN_ARGUMENT, self._taken, _is_secret))
        return masked

    def taken_from_code(self, text: str) -> str:
        return _masked(text, _IN_TEXT, self._taken, _looks_secret)

    def require(self, texts: Sequence[str]) -> None:
        """Reads from the environment each secret that the texts name with `{env:NAME}`."""
        names = dict.fromkeys(name for text in texts for name in PLACEHOLDER.findall(text))
        if missing := [name for name in names if name not in self.values and name not in os.environ]:
            raise InputError(
                f"The command needs {listed(missing)}, and the kit stores no secret. Set each as an "
                "environment variable, or give the whole command again."
            )
        self.values.update({name: os.environ[name] for name in names if name not in self.values})

    def scrubbed(self, text: str) -> str:
        """The text with secrets masked: these, the environment's, and any that the text itself assigns."""
        known = {value: name for name, value in (_of_environment() | self.values).items()}
        for value, name in list(known.items()):  # a program may print the password of a URL alone
            known.setdefault(value.partition(":")[2] * name.startswith(_URL), name)
        for value in sorted(known, key=len, reverse=True):
            if len(value) >= SHORTEST:
                text = text.replace(value, f"{{env:{known[value]}}}")
            elif len(value) > 2 and known[value] in self.values:
                text = re.sub(rf"(?<![\w.]){re.escape(value)}(?!\w)", f"{{env:{known[value]}}}", text)
        return _masked(text, _IN_TEXT, lambda name, value: f"{{env:{_variable(name)}}}", _looks_secret)

    def _taken(self, name: str, value: str) -> str:
        """Records a secret and returns its placeholder. A second value of one name gets its own."""
        value, first = value.replace("{{", "{").replace("}}", "}"), _variable(name)
        names = itertools.chain([first], (f"{first}_{number}" for number in itertools.count(2)))
        return f"{{env:{next(each for each in names if self.values.setdefault(each, value) == value)}}}"


def _variable(name: str) -> str:
    return re.sub(r"\W+", "_", name).strip("_").upper()


def _is_secret(name: str, value: str) -> bool:
    """Whether a value under this name is a secret.

    A switch, a short number or a value with a placeholder is a setting. So is a plain word where it is a
    user's name or a key of no known kind, as in `ssh://git@host` and `--rank-key val_loss`.
    """
    may_be_word = name == _URL or (name.endswith("key") and not _CERTAIN.search(name))
    if _PLAIN_VALUE.search(value) or (may_be_word and re.fullmatch(r"[a-z]+([_/.][a-z]+)*", value)):
        return False
    return name in _UNNAMED or is_secret_name(name)


def _looks_secret(name: str, value: str) -> bool:
    """Whether a value found in code or output is a secret. In code, `key = "weights"` is not."""
    is_plain = name in _UNNAMED or _CERTAIN.search(name)
    return _is_secret(name, value) and bool(is_plain or (len(value) >= 16 and re.search(r"\d", value)))


def _masked(
    text: str,
    patterns: Sequence[re.Pattern[str]],
    mask: Callable[[str, str], str],
    is_secret: Callable[[str, str], bool],
) -> str:
    for pattern in patterns:
        at = 0
        # Not with `sub`, which would pass over a secret inside a harmless value, as in `url=a?token=b`.
        while found := pattern.search(text, at):
            name, (at, end) = found.groupdict().get("name", _URL), found.span("value")
            if is_secret(name, found["value"]):
                text = text[:at] + (placeholder := mask(name, found["value"])) + text[end:]
                at += len(placeholder)
            at = max(at, found.start() + 1)
    return text


def _of_environment() -> dict[str, str]:
    in_urls = {f"{_URL}_{name}": url[0] for name, text in os.environ.items() if (url := _IN_URL.search(text))}
    in_urls = {name: value for name, value in in_urls.items() if _is_secret(_URL, value)}
    return in_urls | {name: value for name, value in os.environ.items() if _is_secret(name, value)}
