"""A report's page, in the order in which a reader's questions come."""

from markupsafe import Markup

from bench.core.text import number, signed
from bench.report.archive import Archive
from bench.report.fields import number_at, object_at, scores_at
from bench.report.render import words
from bench.report.render.page import markup, training
from bench.report.render.page.markup import Content, section, tag
from bench.report.render.page.readings import readings
from bench.report.render.page.samples import sample_predictions
from bench.report.render.page.seeds import paired_seeds
from bench.report.render.page.signatures import signatures
from bench.report.view import View

_TONES = {"helps": "good", "harms": "bad", "invalid": "bad", "neutral": "muted", "inconclusive": "warn"}
_CAUTIONS = {"In doubt": "warn", "Warnings": "warn", "Why": "bad"}


def as_document(view: View, archive: Archive) -> str:
    return str(markup.document(f"{view.title}: {view.practical_verdict}", _sections(view, archive)))


def as_fragment(view: View, archive: Archive) -> str:
    return str(markup.fragment(_sections(view, archive)))


def _sections(view: View, archive: Archive) -> list[Content]:
    evidence = (
        []
        if view.practical_verdict == "invalid"
        else [
            paired_seeds(view),
            readings(view),
            training.learning_curves(view, archive),
            training.tuning(view),
            training.cost(view),
            signatures(view),
            sample_predictions(view, archive),
        ]
    )
    return [
        _verdict(view),
        evidence,
        section("Data", _items(view.data_summary)),
        _warnings(view),
        section(
            "Method and limits",
            _items([*words.method(view), *words.limits(view, with_budget=False)] if evidence else []),
        ),
        section("Repeat it", tag("pre", words.how_to_run(view))),
        _provenance(view),
    ]


def _verdict(view: View) -> Markup:
    verdict, findings = view.practical_verdict, words.findings(view)
    # What stands against the verdict belongs beside it, not at the foot of a long page.
    cautions = view.doubts if findings else view.warnings
    findings += [("In doubt" if findings else "Why", str(caution.get("message"))) for caution in cautions]
    if others := [str(warning.get("code")) for warning in view.warnings if warning not in cautions]:
        findings.append(("Warnings", f"{', '.join(dict.fromkeys(others))}; see below."))
    return tag(
        "header",
        tag(
            "p.setup",
            tag(f"span.badge.{_TONES[verdict]}", verdict),
            tag("span", f"System verdict: {view.system_verdict}; {words.setup(view)}"),
        ),
        tag("h1", words.headline(view)),
        None if verdict == "invalid" else _figures(view),
        tag(
            "dl",
            ([tag(f"dt.{_CAUTIONS.get(label, '')}", label), tag("dd", text)] for label, text in findings),
        ),
    )


def _figures(view: View) -> Markup:
    comparison = view.comparison
    change, p_value = number_at(comparison, "relative_change"), number_at(comparison, "p_value")
    if change is None:
        effect = signed(number_at(comparison, "delta_mean")), f"difference in {view.metric}"
    else:
        effect = f"{number(1 + change)}×", f"the baseline's {view.metric}"
    ties = scores_at(comparison, "per_seed_diffs").count(0)
    wins = (
        "n/a"
        if comparison.get("idea_wins") is None
        else f"{comparison.get('idea_wins')} of {comparison['n_pairs']}"
    )
    tiles = [
        (effect[0], f"{effect[1]}; {'higher' if view.higher_is_better else 'lower'} is better"),
        (
            wins,
            "seeds won by the idea" + (f", {ties} tied" if ties else ""),
        ),
        ("n/a" if p_value is None else f"{p_value:.2g}", "p, two-sided"),
        (words.mechanism_state(view).capitalize(), "mechanism"),
    ]
    return tag("div.tiles", (tag("div", tag("b", value), tag("span", meaning)) for value, meaning in tiles))


def _warnings(view: View) -> Markup:
    notes = [
        tag(
            "p.warning",
            tag("code", str(warning.get("code"))),
            tag("span.pill.warn", "casts doubt on the win") if warning in view.doubts else None,
            tag("span.message", str(warning.get("message"))),
        )
        for warning in view.warnings
    ]
    return section("Warnings", notes or tag("p", words.no_warnings(view)))


def _items(sentences: list[str]) -> Content:
    return tag("ul", (tag("li", sentence) for sentence in sentences)) if sentences else None


def _provenance(view: View) -> Content:
    facts = [f"{name} {version}" for name, version in object_at(view.provenance, "versions").items()]
    facts += [f"experiment {view.experiment}"] if view.experiment else []
    return tag("footer", " · ".join(facts)) if facts else None
