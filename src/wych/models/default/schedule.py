"""When the ensemble's batch work falls due, in labels."""

from dataclasses import dataclass, field

LATE_LABELS = 8192
"""A delay that outlasts the short memory."""

_FIRST_REVIEW, _FIRST_TEXT_REVIEW = 256, 4
_YOUNG = 2048
_YOUNG_GROWTH, _SLOW_GROWTH = 4.0, 1.5  # of the labels between reviews
_LONGEST_WAIT = 1 << 17
_TRIAL_GROWTH, _LONGEST_SLEEP = 6, 1_000_000
_JUDGE_EVERY = 1024
_DRIFT_RISE, _HIGHEST_RISE = 1.5, 2.5  # of the recent loss over the usual
_BRIEF_WAKE = 16_384
_FIRST_RECALL, _RECALL_WAIT = 16_384, 8192


@dataclass
class Schedule:
    """Every field is a JSON value."""

    reviewed: int = 0  # the labels when that was last done
    judged: int = 0
    recalled: int = 0
    replayed: int = 0
    growth: float = _YOUNG_GROWTH
    trials: dict[str, int] = field(default_factory=dict)  # when each sleeping expert is tried again
    may_judge: bool = True
    drifted: int = 0  # when a rise in the loss last woke the short-memory expert, until that sleeps again
    highest_rise: float = 0.0  # since then
    telling_rise: float = _DRIFT_RISE  # above which it is woken

    def review_is_due(self, n_labels: int, has_text: bool, history_lag: int) -> bool:
        """`history_lag` counts the first labels, whose rows came too early to have a history."""
        if not self.reviewed:
            return n_labels >= (_FIRST_TEXT_REVIEW if has_text else _FIRST_REVIEW)
        wait = min(self.reviewed * (self.growth - 1), _LONGEST_WAIT)
        if history_lag > _FIRST_REVIEW:  # It is the growth of the rows with a history that counts.
            wait = min(wait, max(self.reviewed - history_lag, history_lag // 4))
        return n_labels >= self.reviewed + wait

    def review_is_near(self, n_labels: int) -> bool:
        return n_labels >= self.reviewed + min(self.reviewed * (self.growth - 1), _LONGEST_WAIT) / 2

    def note_review(self, n_labels: int, refitted_share: float, growth: float) -> None:
        """Reviews come sooner if the answer rests on experts that learn only by being refitted."""
        self.reviewed = n_labels
        self.growth = _YOUNG_GROWTH if n_labels < _YOUNG else _SLOW_GROWTH if refitted_share > 0.5 else growth

    def judging_is_due(self, n_labels: int) -> bool:
        return self.may_judge and n_labels >= self.judged + min(
            max(n_labels // 32, _JUDGE_EVERY), 4 * _JUDGE_EVERY
        )

    def may_recall(self, n_labels: int) -> bool:
        return n_labels > max(self.recalled + _RECALL_WAIT, _FIRST_RECALL)

    def note_sleep(self, expert: str, n_labels: int, lag: int) -> None:
        self.trials[expert] = min(_TRIAL_GROWTH * max(n_labels, lag), n_labels + _LONGEST_SLEEP)

    def note_rise(self, rise: float) -> None:
        self.highest_rise = max(self.highest_rise, rise)

    def note_idle_short(self, n_labels: int) -> None:
        """If the short-memory expert was no help in a rise, such rises are the stream's habit."""
        if self.drifted:
            was_no_help = n_labels - self.drifted < _BRIEF_WAKE
            self.telling_rise = min(self.highest_rise, _HIGHEST_RISE) if was_no_help else _DRIFT_RISE
        self.drifted = 0

    def note_drift(self, n_labels: int) -> None:
        self.drifted, self.highest_rise = n_labels, self.telling_rise
        self.trials = {expert: (trial + n_labels) // 2 for expert, trial in self.trials.items()}
