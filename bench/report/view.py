"""Read access to a report of either version, for the code that shows it."""

from dataclasses import dataclass

from bench.core.record import Json
from bench.core.verdict import Verdict, judge
from bench.report.fields import list_at, number_at, object_at, objects_at
from bench.report.readings import StoredReadings, stored_readings


@dataclass(frozen=True)
class View:
    content: Json

    @property
    def baseline(self) -> Json:
        return {**self.content["baseline"], "name": self.content["baseline"].get("name") or "the baseline"}

    @property
    def idea(self) -> Json:
        return {**self.content["idea"], "name": self.content["idea"].get("name") or "the idea"}

    @property
    def comparison(self) -> Json:
        return self.content["comparison"]

    @property
    def protocol(self) -> Json:
        return object_at(self.content, "protocol")

    @property
    def provenance(self) -> Json:
        return object_at(self.content, "provenance")

    @property
    def mechanism(self) -> Json:
        return object_at(self.content, "mechanism_signature")

    @property
    def checks(self) -> list[Json]:
        return objects_at(self.mechanism, "checks")

    @property
    def matched(self) -> dict[str, Json]:
        arms = object_at(self.content, "matched")
        return {measure: object_at(arms, measure) for measure in arms}

    @property
    def ablation(self) -> Json:
        return object_at(self.content, "ablation")

    @property
    def further(self) -> dict[str, Json]:
        """The resized baselines and the ablation, by role. One arm can match several measures of cost."""
        arms = {f"matched_{measure}": arm for measure, arm in self.matched.items()}
        return {role: arm for role, arm in {**arms, "ablation": self.ablation}.items() if arm}

    @property
    def roles(self) -> dict[str, Json]:
        """The baseline, the idea, and each further arm once, under the first role that it has."""
        arms, names = {"baseline": self.baseline, "idea": self.idea}, [self.baseline["name"]]
        for role, arm in self.further.items():
            if arm.get("name") not in names:
                arms[role] = arm
                names.append(arm.get("name"))
        return arms

    @property
    def arms(self) -> list[Json]:
        return list(self.roles.values())

    @property
    def comparisons(self) -> dict[str, tuple[Json, Json]]:
        """By role, each arm that the idea met, and how that went."""
        return {
            role: (arm, self.comparison if role == "baseline" else object_at(arm, "comparison"))
            for role, arm in self.roles.items()
            if role != "idea"
        }

    @property
    def data_summary(self) -> list[str]:
        return list(map(str, list_at(object_at(self.content, "data"), "summary")))

    @property
    def higher_is_better(self) -> bool:
        return str(self.content.get("metric_direction")).startswith("higher")

    def lead(self, comparison: Json) -> float:
        """The mean difference in one of its comparisons, positive where the idea is ahead."""
        return (number_at(comparison, "delta_mean") or 0.0) * (1 if self.higher_is_better else -1)

    @property
    def references(self) -> Json:
        return object_at(self.content, "references")

    @property
    def best_reference(self) -> str | None:
        means = {name: number_at(self.references, name) for name in self.references}
        scored = {name: mean for name, mean in means.items() if mean is not None}
        return (max if self.higher_is_better else min)(scored, key=scored.__getitem__, default=None)

    @property
    def readings(self) -> StoredReadings:
        return stored_readings(object_at(self.content, "readings"), list(self.roles))

    @property
    def warnings(self) -> list[Json]:
        return objects_at(self.content, "warnings")

    @property
    def doubts(self) -> list[Json]:
        return objects_at(self.content, "doubts")

    @property
    def seeds(self) -> list[object]:
        return list_at(self.protocol, "seeds") or list(range(len(list_at(self.idea, "per_seed"))))

    @property
    def metric(self) -> str:
        return str(self.content.get("metric") or "score")

    @property
    def experiment(self) -> str | None:
        return self.provenance.get("experiment")

    @property
    def title(self) -> str:
        return f"{self.idea['name']} against {self.baseline['name']} on {self.content.get('track')}"

    @property
    def practical_verdict(self) -> str:
        return self._verdict.practical

    @property
    def system_verdict(self) -> str:
        return self._verdict.system

    @property
    def _verdict(self) -> Verdict:
        return judge(
            str(self.comparison.get("verdict")),
            mechanism_confirmed=self.mechanism.get("confirmed") is True,
            doubted=bool(self.doubts),
            equivalent=self.comparison.get("equivalent") is True,
        )
