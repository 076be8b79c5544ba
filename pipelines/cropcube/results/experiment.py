"""Every model of a job, tested on every site and year."""

from dataclasses import dataclass

from cropcube.results import Json
from cropcube_catalog.paths import AnyPath

FOREST = "random forest"


@dataclass(frozen=True)
class Score:
    """`accuracy` is None if the model was trained on every labelled pixel there."""

    model: str
    site: str
    year: int
    accuracy: Json | None


@dataclass(frozen=True)
class SeasonEffect:
    """Overall accuracy on the same ground with the `usual` site's periods, and with `site`'s."""

    model: str
    year: int
    usual: str
    site: str
    before: float
    after: float


@dataclass(frozen=True)
class ExperimentResult:
    """`tables` and `figures` are names of files in `folder`; figures come with their captions."""

    folder: AnyPath
    scores: list[Score]
    seasons: list[SeasonEffect]
    tables: list[str]
    figures: dict[str, str]
    notes: list[str]

    def matrix(self) -> tuple[list[str], dict[str, list[float | None]]]:
        """The models, and for each site and year their overall accuracies."""
        rows: dict[str, list[float | None]] = {}
        for each in self.scores:
            overall = each.accuracy["overall"] if each.accuracy else None
            rows.setdefault(f"{each.site} {each.year}".strip(), []).append(overall)
        return list(dict.fromkeys(each.model for each in self.scores)), rows
