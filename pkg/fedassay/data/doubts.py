"""What may make a table's results mislead. These read all rows, and shape no run."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fedassay.data.columns import Column
from fedassay.errors import listed

GIVEAWAY_AUROC = 0.95
GIVEAWAY_EXPLAINED = 0.9
BINS, FOLDS = 20, 5
FEWEST_EVENTS, FEWEST_ROWS = 5, 10
MOST_ROWS = 50_000
MOST_WARNINGS = 3


@dataclass(frozen=True)
class Association:
    """Of one column with the label."""

    values: np.ndarray
    """Numbers or levels' codes, and NaN for a missing one."""
    is_numeric: bool
    answers: np.ndarray
    """Classes' numbers, or a regression's floats."""

    @cached_property
    def groups(self) -> np.ndarray:
        """Each row's level, or its number's bin. Missing values are a group."""
        values = pd.Series(self.values)
        if self.is_numeric and values.nunique() > BINS:
            values = (values.rank(pct=True, method="min") * min(BINS, len(values) // 10 + 2)) // 1
        return values.factorize(use_na_sentinel=False)[0]

    @cached_property
    def giveaway(self) -> str | None:
        """How the column nearly gives the label away, if it does."""
        if self.answers.dtype.kind == "f":
            left = np.var(self.answers - self._predicted(self.answers)) / (
                self.answers.var() or np.inf
            )
            ranks = pd.DataFrame({"x": self._filled, "y": self.answers}).corr("spearman").iloc[0, 1]
            share = np.nanmax([1 - left, ranks**2 if self.is_numeric else 0])
            is_sure = (
                share >= GIVEAWAY_EXPLAINED and len(self.answers) >= 20 and np.ptp(self.answers)
            )
            return f"alone it explains {share:.0%} of its variance" if is_sure else None
        if not self._classes:
            return None
        weights, auroc = [is_class.sum() for is_class in self._classes], self.auroc
        rarest = min(min(weights), len(self.answers) - max(weights))
        # Four standard errors above a column of noise.
        if auroc >= max(GIVEAWAY_AUROC, min(0.999, 0.5 + 4 / np.sqrt(12 * rarest))):
            return f"alone it has an AUROC of {auroc:.2f}"
        return next(filter(None, map(self._implies, self._classes)), None)

    @cached_property
    def auroc(self) -> float:
        """Of the column alone, as the mean over classes by their sizes."""
        weights = [is_class.sum() for is_class in self._classes]
        aurocs = [self._auroc(is_class) for is_class in self._classes]
        return float(np.average(aurocs, weights=weights)) if weights else 0.5

    @property
    def rules_out(self) -> bool:
        """Whether a value all but excludes a class, as a discharge home does a death. The end of
        a scale may come near that honestly, so a number must come nearer."""
        groups = pd.Series(self.values).factorize(use_na_sentinel=False)[0]
        factor = 40 if self.is_numeric and groups.max() > 2 else 12
        sizes = np.bincount(groups)
        for is_class in self._classes:
            expected, found = sizes * is_class.mean(), np.bincount(groups, is_class)
            is_large = (expected >= 30) & (sizes >= 0.1 * len(groups))
            if (is_large & (found <= expected / factor)).any() and is_class.mean() <= 0.5:
                return True
        return False

    def as_inputs(self) -> np.ndarray:
        """`[rows, 2]`, standardised: the log odds of each row's group for the second of two
        classes, and the number itself."""
        risks = self._predicted(self.answers.astype(float)).clip(0.002, 0.998)
        inputs = np.column_stack([np.log(risks / (1 - risks)), self._filled * self.is_numeric])
        return (inputs - inputs.mean(0)) / (inputs.std(0) + 1e-12)

    @cached_property
    def _classes(self) -> list[np.ndarray]:
        counts = np.bincount([] if self.answers.dtype.kind == "f" else self.answers)
        most = len(self.answers) - FEWEST_EVENTS
        return [
            self.answers == n for n, count in enumerate(counts) if FEWEST_EVENTS <= count <= most
        ]

    @cached_property
    def _filled(self) -> np.ndarray:
        return (
            pd.Series(self.values)
            .fillna(pd.Series(self.values).dropna().mean())
            .fillna(0)
            .to_numpy()
        )

    def _predicted(self, answers: np.ndarray) -> np.ndarray:
        """Each row's group's mean in the other folds."""
        cells = self.groups * FOLDS + np.random.default_rng(0).integers(FOLDS, size=len(answers))
        sums, counts = (
            np.bincount(self.groups, own)[self.groups] - np.bincount(cells, own)[cells]
            for own in (answers, np.ones(len(answers)))
        )
        return (sums + 0.1 * answers.mean()) / (counts + 0.1)

    def _auroc(self, is_class: np.ndarray) -> float:
        def auroc(scores: np.ndarray) -> float:
            ranks = pd.Series(scores).rank().to_numpy()
            return (ranks[is_class].mean() - (is_class.sum() + 1) / 2) / (~is_class).sum()

        plain = abs(auroc(self._filled) - 0.5) + 0.5 if self.is_numeric else 0
        return max(plain, auroc(self._predicted(is_class.astype(float))))

    def _implies(self, is_class: np.ndarray) -> str | None:
        """A cause of death gives away those who have one, though many deaths lack it."""
        absent = np.isnan(self.values)
        sides = [~absent, absent] + (
            []
            if self.is_numeric and np.ptp(self.groups) > 2
            else [
                self.groups == group
                for group in np.flatnonzero(np.bincount(self.groups) >= 20)[:100]
            ]
        )
        for rows in sides if is_class.mean() <= 0.5 else ():
            found = is_class[rows].sum()
            if found >= max(20, 0.98 * rows.sum(), 0.4 * is_class.sum()):
                return f"it marks {found / is_class.sum():.0%} of one class, and hardly anyone else"
        return None


def association(column: Column, values: np.ndarray, answers: np.ndarray) -> Association:
    rows = np.random.default_rng(0).permutation(len(values))[:MOST_ROWS]
    own = np.where(column.is_missing[column.codes[rows]], np.nan, values[rows])
    return Association(own, column.holds_numbers, answers[rows])


def giveaways(columns: dict[Column, np.ndarray], answers: np.ndarray) -> Iterator[str]:
    found = {c: how for c, own in columns.items() if (how := association(c, own, answers).giveaway)}
    for column, how in list(found.items())[:MOST_WARNINGS]:
        yield (
            f"Column '{column.header}' nearly gives the label away: {how}. If it is known only "
            f"after the outcome, {column.leave_out}."
        )
    if rest := list(found)[MOST_WARNINGS:]:
        yield f"These nearly give the label away too: {listed((c.header for c in rest), 100)}."


def spelt_twice(columns: list[Column]) -> Iterator[str]:
    """Names that count as two, though only a space, a hyphen or a full stop parts them."""
    for column in (column for column in columns if not column.holds_numbers):
        names = column.levels.dropna().drop_duplicates()
        bare = names.str.replace(r"(\pL)(?:[ _.-]+(\pL)|\.$)", r"\1\2", regex=True)
        if (twice := bare[bare.duplicated()]).size:
            alike = " and ".join(repr(name[:30]) for name in names[bare == twice.iloc[0]])
            yield (
                f"In column '{column.header}', {alike} count as different. Spell them alike if "
                "they are not."
            )


def constant_at_sites(
    columns: dict[Column, np.ndarray], sites: np.ndarray, names: list[str]
) -> Iterator[str]:
    """Columns that have one value at some site, though they vary at others, beyond chance."""
    found = {c: own for c in columns if (own := constant_sites(c, columns[c], sites, len(columns)))}
    worst = sorted(found, key=lambda column: -max(found[column].values())[0])
    for column in worst[:MOST_WARNINGS]:
        where = (f"{names[site]} ({words})" for site, (_, words) in found[column].items())
        yield (
            f"Column '{column.header}' is constant at {listed(where)}, and varies at other sites. "
            "A model can tell the site by it. If a value means 'not measured', list it under "
            "data.missing."
        )
    if rest := worst[MOST_WARNINGS:]:
        where = (f"{c.header} at {listed((names[site] for site in found[c]), 2)}" for c in rest)
        yield f"These are constant at some sites too: {'; '.join(where)}."


def constant_sites(
    column: Column, values: np.ndarray, sites: np.ndarray, tries: int
) -> dict[int, tuple[float, str]]:
    """For each such site, the least likely first: −log of its probability, and its value in words.
    Gaps beside one value do not count as variation."""
    absent, count = column.is_missing[column.codes], sites.max() + 1
    low, high, texts = np.full(count, np.inf), np.full(count, -np.inf), np.zeros(count, int)
    np.minimum.at(low, sites[~absent], values[~absent])
    np.maximum.at(high, sites[~absent], values[~absent])
    texts[sites[~absent]] = column.codes[~absent]
    varies, found = (low < high)[sites], {}
    others = np.sort(values[varies & ~absent])
    rows, filled = np.bincount(sites), np.bincount(sites[~absent], minlength=count)
    for site in np.flatnonzero(low >= high).tolist() if len(others) else ():
        if size := filled[site]:
            alike = others.searchsorted(low[site], "right") - others.searchsorted(low[site])
            share, words = (
                (alike + 1) / (len(others) + 2),
                repr(column.texts.iloc[texts[site]][:24]),
            )
        else:
            share = (varies.sum() - len(others) + 1) / (varies.sum() + 2)
            size, words = rows[site], "missing"
        # Chance would flag one table in a thousand.
        if size >= FEWEST_ROWS and (surprise := -size * np.log(share)) > np.log(
            1000 * tries * count
        ):
            found[site] = surprise, f"always {words}"
    return dict(sorted(found.items(), key=lambda item: -item[1][0]))
