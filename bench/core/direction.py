"""Whether a higher or a lower value of a metric is better, from the user or from an unambiguous name.

A name counts only if every word of it is known. Any other word may reverse the direction, as in `neg_loss`
and `accuracy_drop`, and no list of such words would be complete.
"""

import re

from bench.core.errors import InputError, require_switch
from bench.core.verdict import direction


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_HIGHER = _words(
    "acc accuracy accuracies auc auroc auprc f1 precision recall r2 mcc iou miou psnr ssim bleu rouge "
    "ndcg mrr reward rewards return returns success"
)
_LOWER = _words(
    "loss losses logloss err error errors mse rmse mae mape smape nll crossentropy ppl perplexity "
    "bpb bpc wer cer fid regret latency"
)
# These say where or how a metric was taken, and leave its direction as it is.
_SPLITS = _words(
    "train training tr val valid validation dev eval evaluation test testing holdout heldout oof cv"
)
_NEUTRAL = _SPLITS | _words(
    "best final last mean avg average median min max total overall running smoothed ema "
    "macro micro weighted balanced per class token word char top at epoch step batch fold "
    "episode episodic ep rate pct percent log root squared square abs absolute roc pr metric metrics "
    "ce bce cross entropy binary categorical sparse l1 l2 huber hinge focal dice "
    "classification cls regression reconstruction recon"
)
_COUNTED = _words("top at epoch step fold rouge bleu")  # a number may follow these
_KNOWN = _HIGHER | _LOWER | _NEUTRAL
_PART = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+")
# Anything but letters, digits and separators may be arithmetic, and so may a hyphen that joins no two words.
_PLAIN = re.compile(r"([A-Za-z0-9 _/.:@%()\[\]]|(?<=[A-Za-z0-9])-(?=[A-Za-z0-9]))+")


def direction_of(name: str) -> bool | None:
    """True if the name says that higher is better, False if lower, and None on any doubt.

    >>> [direction_of(name) for name in ("test/acc", "valLoss", "top1_error", "neg_loss", "top1")]
    [True, False, False, None, None]
    """
    words = _words_in(name)
    said = [word for word in words if word in _HIGHER | _LOWER]
    directions = directions_mentioned(name)
    # A metric that is named twice may be a gap or a ratio, as in `train_loss-val_loss`.
    if not _PLAIN.fullmatch(name) or len(directions) != 1 or len(set(said)) < len(said):
        return None
    if {"epoch", "step"} & {*words} and {"best", "min", "max", "at"} & {*words}:  # a time, not a score
        return None
    (is_higher,) = directions
    for before, word in zip(["", *words], words, strict=False):
        is_count = word.isdigit() and before in _COUNTED
        is_score = word == "score" and is_higher  # scikit-learn's score of a loss is its negative
        if not (word in _KNOWN or is_count or is_score) or (before == "per" and word in said):
            return None
    return is_higher


def directions_mentioned(text: str) -> set[bool]:
    """The directions of all metrics that a text mentions. They can raise a doubt, but never decide."""
    return {word in _HIGHER for word in _words_in(text) if word in _HIGHER | _LOWER}


def higher_is_better(name: str | None, given: bool | None, option: str = "") -> bool:
    """The direction of a metric, from the user's argument or else from the metric's name.

    `option` is the prefix of the argument that gives it, for messages.

    Raises:
        InputError: Neither gives the direction, or they contradict each other.
    """
    named, flag = None if name is None else direction_of(name), f"--{option.replace('_', '-')}"
    if given is None:
        if named is None:
            cause = "The scores have no name to" if name is None else f"The name {name!r:.60} does not"
            raise InputError(
                f"{cause} tell whether higher or lower is better. Give {flag}higher-is-better or "
                f"{flag}lower-is-better (in Python, {option}higher_is_better=True or False)."
            )
        return named
    require_switch(f"{option}higher_is_better", given)
    if named not in (None, given):
        raise InputError(
            f"The name {name!r:.60} says that {direction(not given)}, but "
            f"{flag}{'higher' if given else 'lower'}-is-better ({option}higher_is_better={given}) says the "
            "opposite. Leave that out, or rename the metric if its name misleads."
        )
    return given


def is_one_metric(one: str, other: str) -> bool:
    """Whether two names refer to the same metric, possibly on different splits.

    >>> is_one_metric("val_top1", "test/top1"), is_one_metric("val_top1", "test_hd95")
    (True, False)
    """

    def metric(name: str) -> list[str]:
        return [word for word in _words_in(name) if word not in _SPLITS]

    return one == other or (metric(one) == metric(other) and all(map(_PLAIN.fullmatch, (one, other))))


def _words_in(name: str) -> list[str]:
    """Splits snake case, camel case or a path into lower-case words. `top5` is two words, `f1` is one."""
    words: list[str] = []
    for piece in re.findall(r"[A-Za-z0-9]+", name.replace("@", " at ")):
        for part in map(str.lower, [piece] if piece.lower() in _KNOWN else _PART.findall(piece)):
            words += [part] if part in _KNOWN else re.findall(r"[a-z]+|\d+", part)
    return words
