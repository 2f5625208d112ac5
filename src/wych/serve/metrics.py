"""The service's figures, for Prometheus."""

from collections.abc import Iterator
from typing import Any

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from wych.metrics.recent import RecentWindow
from wych.serve.batcher import RequestBatcher

_SCORES = (
    *("accuracy", "balanced_accuracy", "log_loss", "roc_auc", "average_precision", "precision", "recall"),
    *("mae", "rmse", "r2", "coverage"),
)
_ALERT_SCORES = ("precision", "recall", "value_caught")
_EXPECTED = (
    "The accuracy that the newest rows' probabilities lead one to expect. It cannot see a changed concept."
)
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics(Collector):
    """The job's figures are read only when asked for."""

    def __init__(self, batcher: RequestBatcher) -> None:
        self._batcher = batcher
        self._recent = RecentWindow(batcher.job.tally)
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)
        self._requests = Histogram(
            "wych_request_seconds",
            "Time to a reply.",
            ["path", "status"],
            registry=self.registry,
            buckets=_SECONDS,
        )

    def record(self, path: str, status: int, seconds: float) -> None:
        """Count a request that has been served."""
        self._requests.labels(path, status).observe(seconds)
        self._recent.advance(self._batcher.job.tally)

    def collect(self) -> Iterator[Metric]:
        job, summary = self._batcher.job, self._batcher.job.summary()
        counts = {fate: n for fate, n in summary.get("labels", {}).items() if fate != "waiting_limit"}
        yield CounterMetricFamily("wych_rows", "Rows observed.", summary["rows"])
        yield CounterMetricFamily("wych_scored_rows", "Rows scored against their label.", summary["scored"])
        yield CounterMetricFamily("wych_events", "Drift, novel classes and changes of schema.", job.n_events)
        yield GaugeMetricFamily(
            "wych_waiting_rows", "Rows that wait for a label.", counts.pop("waiting_rows", 0)
        )
        yield GaugeMetricFamily(
            "wych_healthy", "1 while the folder can be written.", not self._batcher.trouble
        )
        fates = GaugeMetricFamily("wych_labels", "Labels by id, by what became of them.", labels=["fate"])
        for fate, count in counts.items():
            fates.add_metric([fate], count)
        yield fates
        recent = job.metrics(self._recent.tally(job.tally))
        yield _scores("wych_score", "Over all scored rows.", summary)
        yield _scores("wych_recent_score", "Over the newest scored rows.", recent)
        yield GaugeMetricFamily("wych_recent_scored_rows", "Rows behind the recent scores.", recent["scored"])
        if job.settings.alerts:
            yield CounterMetricFamily("wych_alerts", "Rows marked as alerts.", summary["alerts"]["rows"])
        if (expected := self._recent.expected_accuracy(job.tally)) is not None:
            yield GaugeMetricFamily("wych_expected_accuracy", _EXPECTED, expected)


def _scores(name: str, documentation: str, metrics: dict[str, Any]) -> Metric:
    family = GaugeMetricFamily(name, documentation, labels=["metric", "model"])
    alerts = {f"alert_{score}": metrics.get("alerts", {}).get(score) for score in _ALERT_SCORES}
    for model, figures in [("wych", metrics), *metrics["baselines"].items()]:
        scores = {score: figures.get(score) for score in _SCORES} | (alerts if figures is metrics else {})
        for score, value in scores.items():
            if value is not None:
                family.add_metric([score, model], value)
    return family
