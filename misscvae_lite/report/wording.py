"""Put released tables into a few sentences, which can say no more than the tables do."""

import math
from collections.abc import Sequence
from typing import Any

from misscvae_lite.data.names import listed
from misscvae_lite.report.cells import Cell, Text, exact, words
from misscvae_lite.report.outputs import Row


def verdict(judged: str, differences: list[Row]) -> str:
    """Say how a method did against one other, and by how much.

    The rows have `Compared with`, `Statistic`, `Difference` and `Favours`.
    """
    other = differences[0]["Compared with"]
    better, worse = (
        in_a_list([_margin(row) for row in differences if row["Favours"] == side])
        for side in (judged, other)
    )
    if better and worse:
        return words("It is better than {} in {}, but worse in {}.", other, better, worse)
    if better or worse:
        return words(
            "It is {} than {} in {}.", "better" if better else "worse", other, better + worse
        )
    return f"No statistic tells it apart from {other}."


def _margin(row: Row) -> Text:
    size = Text(*(twin.lstrip("-") for twin in _both(bare(row["Difference"]))))
    return words("{} (by {})", row["Statistic"], size)


def _both(value: Cell | str) -> tuple[str, str]:
    return str(value), str(exact(value))


def worth_of_blanks(differences: list[Row]) -> str:
    """Say what it gains to read blanks as not recorded, and not as unknown.

    The rows have `Statistic`, `Difference` and `Favours`. With none, there is nothing to say.
    """
    if not differences:
        return ""
    if not all(row["Favours"] for row in differences):
        return "Too few people with a blank had the outcome, or were free of it, to show this."
    changes = [words("{} by {}", row["Statistic"], row["Difference"]) for row in differences]
    sides = {row["Favours"] for row in differences} - {"Neither"}
    meaning = "So neither reading is clearly better here."
    if sides == {"Not recorded"}:
        meaning = "So the default reading does better here."
    elif sides == {"Unknown"}:
        meaning = "So reading blanks as unknown does better here."
    text = "Reading blanks as not recorded, which is the default, rather than as unknown changes"
    return words("{} {}. {}", text, in_a_list(changes), meaning)


def cost_of_losses(share: float, before: Cell, not_recorded: Cell, unknown: Cell) -> str:
    """Say what losing a `share` of results does to O/E, with the new blanks read each way."""
    if not all(cell.is_shown for cell in (before, not_recorded, unknown)):
        return "Too few people with a result had the outcome, or were free of it, to show this."
    text = words(
        "With {} of the results in predictors that have gaps blanked at random, observed over "
        "expected risk goes from {} to {}",
        f"{share:.0%}",
        bare(before),
        not_recorded,
    )
    return text + words(
        "{}. If the blanks are read as unknown, it is {}{}.",
        _verdict(not_recorded),
        unknown,
        _verdict(unknown),
    )


def over_time(days: list[Row]) -> str:
    """Give C and O/E at the index and on the last day, and any later day that is clearly off.

    The rows have `Time since index`, `Uno's C`, `O/E` and `Slope`, and the first is the index.
    """
    first, *later = days
    last, when = later[-1], later[-1]["Time since index"]

    def clearly_off(name: str) -> tuple[str, Cell] | None:
        cells = [(str(row["Time since index"]), row[name]) for row in later]
        return worst([(day, x) for day, x in cells if isinstance(x, Cell) and is_off(x)])

    text = words(
        "a C of {} at the index, and {} after {}. ", first["Uno's C"], last["Uno's C"], when
    )
    text += words("Observed over expected risk goes from {} to {}.", first["O/E"], last["O/E"])
    if found := clearly_off("O/E"):
        day, cell = found
        value = "" if day == when else words(", at {}", cell)
        text += words(" The risks are {} after {}{}.", _too(cell), day, value)
    if found := clearly_off("Slope"):
        text += words(" Risks are {} after {}, with a slope of {}.", _spread(found[1]), *found)
    if not all(isinstance(row["O/E"], Cell) and row["O/E"].is_shown for row in later):
        text += " Where the release has a dash, the figure would tell of a few people."
    return text


def _spread(slope: Cell) -> str:
    side = "too alike" if slope.value > 1 else "too extreme" if slope.value > 0 else "out of order"
    return "slightly " * _is_slight(slope) + side


def _verdict(ratio: Cell) -> str:
    return f", so the risks are then {_too(ratio)}" if is_off(ratio) else ""


def _too(ratio: Cell) -> str:
    return "slightly " * _is_slight(ratio) + ("too low" if ratio.value > 1 else "too high")


def bare(cell: Cell | str) -> Text:
    """A cell without its interval."""
    return Text(*(twin.partition(" (")[0] for twin in _both(cell)))


def in_a_list(parts: Sequence[Cell | str]) -> Text:
    """Join cells or words with commas and an "and"."""
    return words(listed(["{}"] * len(parts)), *parts)


def is_off(cell: Cell) -> bool:
    """Whether the interval of a ratio or a slope excludes 1."""
    return cell.low > 1 or cell.high < 1


def _badness(cell: Cell) -> tuple[bool, float]:
    """How far a ratio or slope is from 1 if it clearly differs, and else how nearly it does."""
    if is_off(cell):
        return True, abs(math.log(max(cell.value, 0.01)))
    return False, abs(cell.value - 1) / max(cell.high - cell.low, 0.01)


def worst(checks: list[tuple[str, Cell]]) -> tuple[str, Cell] | None:
    """Return the worst of some named ratios or slopes, if any has an interval."""
    shown = [check for check in checks if math.isfinite(check[1].low)]
    return max(shown, key=lambda check: _badness(check[1]), default=None)


def worst_calibration(checks: list[tuple[str, Any]]) -> str:
    """Describe the worst `O/E` and `Slope` in some rows, each paired with words for where it is."""

    def with_intervals(name: str) -> list[tuple[str, Cell]]:
        cells = [(where, row[name]) for where, row in checks if name in row]
        return [(where, cell) for where, cell in cells if math.isfinite(cell.low)]

    text, ratios, slopes = words(""), with_intervals("O/E"), with_intervals("Slope")
    if found := worst(ratios):
        where, cell = found
        text += words(
            "Calibration is worst {}, where observed over expected risk is {}", where, cell
        )
        if off := sum(is_off(ratio) for _, ratio in ratios):
            text += f": the risks there are {_too(cell)}. The ratio "
            text += f"differs from 1 in {off} of {len(ratios)} checks; 1 in 20 would by chance."
        else:
            text += ", which chance could explain."
    if (found := worst(slopes)) and is_off(found[1]):
        where, cell = found
        text += words(" Risks are {} {}, with a slope of {}.", _spread(cell), where, cell)
        off = sum(is_off(slope) for _, slope in slopes)
        text += f" It differs from 1 in {off} of {len(slopes)} checks."
    return text


def _is_slight(cell: Cell) -> bool:
    """Whether a ratio or a slope is within 5% of 1, which a large cohort can still tell from 1."""
    return 0.95 <= cell.value <= 1.05
