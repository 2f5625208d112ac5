"""Results of every shape that a page must cope with, and a way to read a page."""

import re
from dataclasses import replace
from functools import cache
from html import unescape

import numpy as np

import wych
from tests.estimators.public import plain_stream
from wych.core.layout import Feature
from wych.events.describe import class_named_event, novel_class_event
from wych.events.summaries import compare_columns

MARKUP = "</svg></title><img src=x>\"'&amp;{{7*7}}"


def result_of(X, y, times=None, **settings):
    job = wych.Job(**settings)
    job.replay(X, y, times=times)
    return job.result()


def words(page, section=None):
    """Return the text of a page, or of one of its sections."""
    part = rf'<section id="{section}".*?</section>' if section else "<body>.*"
    return " ".join(unescape(re.sub("<[^>]*>", "", re.search(part, page, re.S)[0])).split())


def stories(n_each, column, label):
    """Make that many drift incidents and novel groups, on a number and a category."""
    layout = Feature(column, column), Feature(f"{column}2", f"{column}2", categorical=True)
    before, after = np.c_[np.arange(50.0), np.zeros(50)], np.c_[np.arange(50.0) + 99, np.ones(50)]
    details = compare_columns([0, 1], before, after, layout)
    for n in range(n_each):
        drift = {"row": 4 * n + 1, "onset": 4 * n, "severity": n % 7 / 10}
        yield drift | details | {"kind": "drift", "message": f"Incident {n} began in `{column}`."}
        yield drift | {"kind": "recovered", "message": f"Incident {n} is over."}
        yield novel_class_event(4 * n + 2, n, [4 * n + 2], after, before, layout) | {"severity": 0.05}
        yield class_named_event(4 * n + 3, n, label, known_class=False, size=n) | {"severity": 0.05}


def _crowded():
    """Every list is longer than the page's limit for it, and every name swells when it is escaped."""
    names = [f"{n}{chr(34) * 70}" for n in range(500)]
    y = np.array(names)[np.random.default_rng(0).integers(500, size=6000)]
    result = result_of(np.zeros((6000, 1)), y, model="no-change", watch=False)
    column = result.columns[0] | {"missing": 5, "stray": 5, "first_stray": names[0]}
    return replace(
        result,
        events=list(stories(250, names[0], names[1])),
        confusion=result.confusion + 1,
        columns=[column | {"name": name} for name in names * 20],
        importances=dict.fromkeys(names, 1 / 500),
        expert_weights={"row": np.arange(32) * 180} | {name: np.full(32, 0.05) for name in names[:20]},
    )


def _marked_up():
    rows, targets = plain_stream(1000)
    rows = [{MARKUP: x["a"], "b": MARKUP if n == 500 else x["b"]} for n, x in enumerate(rows)]
    result = result_of(rows, [MARKUP + target for target in targets])
    result.summary |= {"target": MARKUP, "notes": [MARKUP]}
    return replace(result, events=list(stories(1, MARKUP, MARKUP)))


def _demo():
    stream = wych.streams.transactions()
    return result_of(stream.X, stream.y, delay=200)


def _amounts(scale=1.0, offset=0.0, **settings):
    rows, targets = plain_stream(1000, amounts=True)
    return result_of(rows, scale * np.array(targets) + offset, task="regression", **settings)


def rare_stream(n_rows, seed=0):
    """Rows of which 2% are "fraud", and each one's true chance of that."""
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, n_rows))
    chance = 1 / (1 + np.exp(6.5 - 2.5 * a))
    y = np.where(random.random(n_rows) < chance, "fraud", "ok")
    return {"a": a, "b": b, "amount": random.lognormal(3, 1, n_rows)}, y, chance


def _rare(old=None, **settings):
    X, y, chance = rare_stream(12_000)
    if old:
        X["old"], settings["baseline"] = old(chance), "old"
    return result_of(X, y, times=1.8e9 + 30.0 * np.arange(len(y)), **settings)


def _many_classes():
    random = np.random.default_rng(0)
    number = random.integers(26, size=4000)
    labels = np.array([f"topic_{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"])
    return result_of({"x": number + random.normal(0, 0.1 + number / 50)}, labels[number], model="knn")


def _claims(**settings):
    """Mostly 0, whatever the columns say."""
    random = np.random.default_rng(0)
    claims = (random.random(6000) < 0.08) * random.gamma(2, 1000, 6000)
    return result_of(random.normal(size=(6000, 3)), claims, task="regression", **settings)


def _keyed():
    """Some of 500 shops are bad, which only each one's history can tell."""
    random = np.random.default_rng(0)
    shop, bad = random.integers(500, size=12_000), random.random(500) < 0.3
    y = bad[shop] ^ (random.random(12_000) < 0.05)
    return result_of({"shop": np.char.add("s", shop.astype(str)), "x": random.random(12_000)}, y)


def _no_target():
    stream = wych.streams.transactions(8000)
    result = result_of(stream.X, None)
    return replace(result, summary={"rows": 8000, "task": None})


CASES = {
    "rare": lambda: _rare(threshold=0.05, positive="fraud"),
    "alerts": lambda: _rare(alerts="50/day", alert_value="amount"),
    "good baseline": lambda: _rare(lambda chance: chance, model="majority"),
    "poor baseline": lambda: _rare(lambda chance: np.where(np.arange(12_000) % 4, chance[::-1], np.nan)),
    "baseline of labels": lambda: _rare(lambda chance: np.where(chance > 0.1, "fraud", "ok")),
    "many classes": _many_classes,
    "keyed": _keyed,
    "claims": _claims,
    "median claims": lambda: _claims(parameters={"aim": "median"}),
    "no target": _no_target,
    "demo": _demo,
    "no rows": lambda: wych.Job().result(),
    "no rows of amounts": lambda: wych.Job(task="regression").result(),
    "one row": lambda: result_of(*plain_stream(1)),
    "ten rows": lambda: result_of(*plain_stream(10)),
    "no labels": lambda: result_of(plain_stream(500)[0], [None] * 500),
    "one class": lambda: result_of(plain_stream(500)[0], ["ok"] * 500),
    "labels stop": lambda: result_of(plain_stream(2000)[0], plain_stream(700)[1] + [None] * 1300),
    "dated": lambda: result_of(*plain_stream(1000), times=1.8e9 + 3600.0 * np.arange(1000)),
    "by the day": lambda: result_of(*plain_stream(1000), times=1.8e9 + 86400.0 * (np.arange(1000) // 200)),
    "one moment": lambda: result_of(*plain_stream(1000), times=np.full(1000, 1.8e9)),
    "unwatched": lambda: result_of(*plain_stream(1000), model="oselm", watch=False),
    "amounts": _amounts,
    "amounts without intervals": lambda: _amounts(watch=False),
    "constant amount": lambda: _amounts(0.0, 5.0),
    "tiny amounts": lambda: _amounts(1e-12),
    "huge amounts": lambda: _amounts(1e20),
    "amounts far from zero": lambda: _amounts(1.0, 1e12),
    "crowded": _crowded,
    "marked up": _marked_up,
}


@cache
def case(name):
    return CASES[name]()
