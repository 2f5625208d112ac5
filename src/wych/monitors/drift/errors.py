"""Watch a model's losses for a rise that is beyond chance, beyond its habit, and large enough to matter."""

from typing import Any, NamedTuple

import numpy as np

from wych.core.layout import Feature
from wych.core.state import Tree
from wych.events.summaries import standard_score
from wych.kernels.jit import Floats, kernel
from wych.monitors.drift.bins import make_bins
from wych.monitors.drift.columns import ColumnTest, push_row
from wych.monitors.drift.differences import SHAPE
from wych.monitors.drift.evidence import find_onset, group_codes
from wych.monitors.drift.series import Pace, SeriesTest
from wych.monitors.drift.shifts import push

# A fall is no incident. It only brings the reference up to date.
_PACE = Pace(thresholds=((12, 15.5), (np.inf, 27), (np.inf, 55)), warm_up=256, rises_only=True)
_LAYOUT = (Feature("loss", "loss"),)
_RESTLESS = 4.4  # a record of rises, in standard errors, that independent losses hardly reach
_FEWEST_MISTAKES = 12  # beyond the expected ones
_LEAST_RISE = 0.3  # in the squared error of amounts
_NEGLIGIBLE = 0.02  # of the amounts' standard deviation, for a typical error
_RARE = 0.02
_RECENT = 256  # labels


class Errors(NamedTuple):
    """The share of wrong classes, or the median absolute error of amounts, on either side of a row."""

    before: float
    after: float
    n_after: int


class Rise(NamedTuple):
    onset: int
    is_alarm: bool  # or only nearly one, which counts beside another test's alarm


@kernel()
def push_loss(series: Any, habit: Any, loss: Floats, row: int) -> bool:
    """Take a loss of shape (1,), on an `ErrorTest`'s arrays. Return whether its owner must act."""
    return np.isfinite(loss[0]) and push(series, loss[0], row) | push_row(habit, loss, row)


class ErrorTest:
    """The quick test of one series raises the alarm, unless the losses have a habit of rising."""

    def __init__(self) -> None:
        self.series, self.habit = SeriesTest(_PACE), ColumnTest(_LAYOUT, 1)
        self.habit.state.windows.rises_only[0] = True
        self.in_amounts = True

    def expect_mistakes(self) -> None:
        """Take losses of 0 or 1 from now on."""
        self.in_amounts = False
        self.series.expect_coins()

    def review(self) -> bool:
        """Act on `push_loss`, and tell whether there is an alarm to judge."""
        if self.series.alarmed and not self._series_onset():
            self.series.catch_up()
        self.series.review()
        if self.habit.is_due:
            self.habit.review()
        return self.series.alarmed or bool(self.habit.alarms())

    def _series_onset(self) -> int | None:
        records = self.habit.state.windows.habit.records[:, 0, SHAPE]
        is_restless = records[:2].max() > _RESTLESS and np.count_nonzero(records > _RESTLESS) > 1
        shift = None if is_restless else self.series.shift()
        return shift.onset if shift and shift.rose else None

    def judge(self, amounts: Floats) -> Rise | None:
        """End the alarms. Give the rise in the error, if there is one that matters.

        `amounts` is a sample of the labels.
        """
        onset, alarms = self._series_onset(), self.habit.alarms()
        is_alarm = self.series.alarmed or bool(alarms)
        if onset is None and alarms:
            rows = self.habit.rows()
            onset = find_onset(
                rows, group_codes(rows.values[:, 0], categorical=False), alarms[0].start, alarms[0].window
            )
        rose = onset is not None and self._matters(onset, amounts)
        if rose and self.series.alarmed:  # Steady losses may rise any number of times, and each is news.
            self.habit.state.windows.habit.n_changes[0] = 0
        self.habit.settle([0] if rose else [])
        return Rise(onset, is_alarm) if rose and onset is not None else None

    def restart(self, *, rose: bool) -> None:
        """Go on after `judge`, once the errors around the rise have been read."""
        if rose:
            self.series.restart()
        elif self.series.alarmed:
            (self.series.catch_up if self.in_amounts else self.series.wait)()

    def _sides(self, row: int) -> tuple[Floats, Floats]:
        rows = self.habit.rows()
        return rows.between(0, row)[-_RECENT:, 0], rows.between(row)[:, 0]

    def _matters(self, onset: int, amounts: Floats) -> bool:
        if not (errors := self.around(onset)):
            return False
        before, after, n_after = errors
        if not self.in_amounts:
            is_clear = standard_score(before, 8 * n_after, after, n_after) > 2.5
            return is_clear and (after - before) * n_after >= _FEWEST_MISTAKES
        old, new = self._sides(onset)
        unit = np.quantile(np.r_[old, new], 0.98) or 1.0
        # A few huge errors must not make a rise, but where they are common, small ones do not matter.
        usual = np.mean(np.sort(old.clip(max=1e6 * unit) / unit)[:-2] ** 2)
        squares = [(losses.clip(max=unit) / unit) ** 2 for losses in (old, new)]
        noise = np.std(np.concatenate(squares)) * np.sqrt(1 / len(old) + 1 / len(new))
        is_large = squares[1].mean() - squares[0].mean() > max(_LEAST_RISE * usual, 3 * noise)
        spread = amounts.clip(-1e100, 1e100).std() if len(amounts) else 0.0
        return bool(is_large and np.quantile(new, 0.75) > _NEGLIGIBLE * spread)

    def around(self, row: int) -> Errors | None:
        if not self.in_amounts and (levels := self.series.levels(row)):
            return Errors(*levels)
        before, after = self._sides(row)
        if min(len(before), len(after)) < 8:
            return None
        rows, typical = self.habit.rows(), np.median if self.in_amounts else np.mean
        n_after = self.habit.count - rows.counts.item(-len(after))
        return Errors(float(typical(before)), float(typical(after)), n_after)

    def lately(self, since: int) -> float | None:
        """Give the error of the newest labels, from row `since` at the earliest."""
        rows = self.habit.rows()
        if len(losses := rows.between(since)[-_RECENT:]) < 8:
            return None
        if self.in_amounts:
            return float(np.median(losses))
        # Rare mistakes need more labels than the sample holds in full.
        first = max(since, rows.numbers.item(np.searchsorted(rows.counts, self.habit.count - 7 * _RECENT)))
        longer = self.series.levels(first)
        return longer[1] if longer and max(longer[1], losses.mean()) < _RARE else float(losses.mean())

    def snapshot(self) -> Tree:
        return {
            "series": self.series.snapshot(),
            "habit": self.habit.snapshot(),
            "in_amounts": self.in_amounts,
        }

    def restore(self, tree: Tree) -> None:
        self.series, self.in_amounts = SeriesTest.restore(_PACE, tree["series"]), tree["in_amounts"]
        self.habit.restore(make_bins(_LAYOUT), tree["habit"])
