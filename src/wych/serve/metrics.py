"""The service's figures, for Prometheus."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from wych.serve.batcher import RequestBatcher

_SCORES = ("accuracy", "balanced_accuracy", "log_loss", "roc_auc", "mae", "rmse", "r2", "coverage")
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics(Collector):
    """The job's figures are read only when asked for."""

    def __init__(self, batcher: RequestBatcher) -> None:
        self._batcher = batcher
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)
        self.requests = Histogram(
            "wych_request_seconds",
            "Time to a reply.",
            ["path", "status"],
            registry=self.registry,
            buckets=_SECONDS,
        )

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
        scores = GaugeMetricFamily("wych_score", "Over all scored rows.", labels=["metric", "model"])
        for model, figures in {"wych": summary, **summary["baselines"]}.items():
            for name in _SCORES:
                if figures.get(name) is not None:
                    scores.add_metric([name, model], figures[name])
        yield from (fates, scores)
