"""The peers on the long streams, run from their published packages.

Each takes a `LongStream`, and returns an amount for each row or a probability for each row and class.
"""

import re
import time

import lightgbm
import numba
import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from vowpalwabbit import Workspace

LIGHTGBM = {
    "learning_rate": 0.1,
    "num_leaves": 63,
    "feature_fraction": 0.7,
    "lambda_l2": 5,
    "cat_smooth": 30,
    "max_bin": 127,
    "num_threads": 1,
    "seed": 0,
    "verbose": -1,
}
# How fast a key's mean forgets, and how many rows the stream's own mean counts for in it.
RATES, PRIORS = np.array([0.5, 0.1, 0.01, 0.0]), np.array([0.2, 2.0, 2.0, 2.0])
MOST_KEYS = MOST_SHARES = 8
MANY_VALUES = 100


def latest_rows(key, delay):
    """For each row, the latest one with the same key that came more than `delay` before, or -1."""
    rows = np.arange(len(key))
    places = key * len(key) + rows
    order = np.argsort(places)
    latest = order[np.maximum(np.searchsorted(places[order], places - delay) - 1, 0)]
    return np.where((key[latest] == key) & (latest < rows - delay), latest, -1)


@numba.njit
def faded_sums(previous, values):
    """Each key's sums of `values` up to each row, (n_rows + 1, n_rates, width). The last are zeros."""
    sums = np.zeros((len(values) + 1, len(RATES), values.shape[1]))
    for row in range(len(values)):
        for at, rate in enumerate(RATES):
            for column, value in enumerate(values[row]):
                sums[row, at, column] = sums[previous[row], at, column] * (1 - rate) + value
    return sums


def known_means(key, values, delay):
    """Each row's key's means of the delivered `values`, (n_rows, n_rates, width), and its share of them."""
    sums = faded_sums(latest_rows(key, 0), np.c_[values, np.ones(len(key))])[latest_rows(key, delay)]
    n_known = np.maximum(np.arange(len(key)) - delay, 0)
    totals = np.vstack([np.zeros(values.shape[1]), values.cumsum(axis=0)])[n_known]
    overall = totals / np.maximum(n_known, 1)[:, None]
    means = (sums[..., :-1] + PRIORS[:, None] * overall[:, None]) / (sums[..., -1:] + PRIORS[:, None])
    return means, sums[:, -1, -1] / np.maximum(n_known, 1)


def engineered_keys(data):
    """The whole stream, the codes with most values, and the pair of the first two if it repeats enough."""
    sizes = (data.codes.max() + 1).sort_values(ascending=False, kind="stable")
    keys = [data.codes[name].to_numpy() for name in sizes[sizes > 2].index[:MOST_KEYS]]
    if len(keys) > 1:
        pair = pd.factorize(keys[0] * len(data.y) + keys[1])[0]
        if pair.max() < len(data.y) / 20:
            keys.append(pair)
    return [np.zeros_like(data.y, np.int64), *keys]


def engineered_features(data):
    """Yield columns of each key's recent targets, its pace, and two amounts against its usual."""
    targets = data.y[:, None].astype(float)
    if data.n_classes > 2:
        targets = 1.0 * (targets == np.arange(min(data.n_classes, MOST_SHARES)))
    most_varied = data.numbers[data.numbers.nunique().nlargest(2).index]
    amounts = np.arcsinh(most_varied.fillna(0).to_numpy(float))
    for key in engineered_keys(data):
        means, share = known_means(key, targets, data.delay)
        yield np.c_[means.reshape(len(key), -1), share]
        if data.n_classes > MOST_SHARES:
            yield np.append(data.y, np.nan)[latest_rows(key, data.delay)]
        if key.max() >= MANY_VALUES or key.max() == 0:
            usual = known_means(key, amounts, 0)[0].astype(np.float32)
            yield np.c_[amounts - usual[:, 1], amounts - usual[:, 2]]
        if key.max() >= MANY_VALUES:
            previous = latest_rows(key, 0)
            yield np.where(previous < 0, np.nan, np.arange(len(key)) - previous)


def refit_schedule(data):
    """Yield the number of labels at each fit, and the rows that it answers.

    A fit is due when the labels have grown by a fifth, or by a 25th of the stream if that is sooner.
    """
    n_labels = data.n_warm_up
    while n_labels + data.delay < len(data.y):
        n_next = min(int(1.2 * n_labels), n_labels + len(data.y) // 25)
        yield n_labels, slice(n_labels + data.delay, n_next + data.delay)
        n_labels = n_next


def as_answers(output, n_classes):
    """Give a model of two classes a column for each."""
    return np.c_[1 - output, output] if n_classes == 2 else output


class Boosting:
    """LightGBM on a matrix whose first `n_codes` columns are categories."""

    def __init__(self, n_codes, n_classes):
        self.codes, self.n_classes = list(range(n_codes)), n_classes
        self.settings = LIGHTGBM | {"objective": {0: "l2", 2: "binary"}.get(n_classes, "multiclass")}
        if n_classes:
            self.settings["max_delta_step"] = 2
        if n_classes > 2:
            self.settings["num_class"] = n_classes

    def _dataset(self, X, y):
        return lightgbm.Dataset(X, y, categorical_feature=self.codes)

    def count_trees(self, X, y, most):
        """Choose the number of trees by early stopping on the last tenth of the rows."""
        cut = len(y) * 9 // 10
        earlier, last = self._dataset(X[:cut], y[:cut]), self._dataset(X[cut:], y[cut:])
        stop = lightgbm.early_stopping(15, verbose=False)
        trial = lightgbm.train(self.settings, earlier, most, [last], callbacks=[stop])
        self.n_trees = max(trial.best_iteration, 20)

    def fit_predict(self, X, y, queries):
        model = lightgbm.train(self.settings, self._dataset(X, y), self.n_trees)
        return as_answers(model.predict(queries, num_threads=1), self.n_classes)


def refitted_lightgbm(data, engineered=False):
    """LightGBM, refitted on every label so far. It counts its trees again at every third fit."""
    codes = data.codes.loc[:, data.codes.max() < 500] if engineered else data.codes
    parts = [codes, data.numbers]
    if engineered:
        parts += [feature.astype(np.float32) for feature in engineered_features(data)]
    X = np.column_stack([np.asarray(part, np.float32) for part in parts])
    model = Boosting(codes.shape[1], data.n_classes)
    answers = np.zeros((len(X), data.n_classes) if data.n_classes else len(X))
    for fit, (n_labels, rows) in enumerate(refit_schedule(data)):
        known = X[:n_labels], data.y[:n_labels]
        if fit % 3 == 0:
            model.count_trees(*known, most=100 if data.n_classes > 2 else 300)
        answers[rows] = model.fit_predict(*known, X[rows])
    return answers


def refitted_tfidf(data):
    """Logistic regression on the TF-IDF of words and word pairs, refitted as often as LightGBM is."""
    documents = [" ".join(cells) for cells in data.X[data.text].fillna("").to_numpy()]
    answers = np.zeros((len(documents), data.n_classes))
    for n_labels, rows in refit_schedule(data):
        tfidf = TfidfVectorizer(ngram_range=(1, 2), min_df=3, max_features=20_000, sublinear_tf=True)
        model = LogisticRegression(C=30, max_iter=60)
        model.fit(tfidf.fit_transform(documents[:n_labels]), data.y[:n_labels])
        answers[rows, model.classes_] = model.predict_proba(tfidf.transform(documents[rows]))
    return answers


def vowpal_wabbit_examples(data):
    """Categories, numbers in twelve bins, and words. The bins are cut from the whole stream."""
    bins = (12 * data.numbers.rank(pct=True)).fillna(-1).astype(int)
    examples = "|c"
    for place, cells in enumerate(np.c_[data.codes, bins].astype(int).T):
        examples += f" f{place}=" + pd.Series(cells).astype(str)
    for name in data.text:
        examples += " |t " + data.X[name].fillna("").map(lambda x: " ".join(re.findall(r"\w+", x.lower())))
    return examples.tolist()


def vowpal_wabbit(data):
    """A linear model in 22 bits, with word pairs, called from Python for each row and label."""
    if data.n_classes > 2:
        task, labels = f"--loss_function logistic --oaa {data.n_classes} --probabilities", data.y + 1
    elif data.n_classes:
        task, labels = "--loss_function logistic --link logistic", np.where(data.y, 1, -1)
    else:
        task, labels = "", data.y
    model, examples = Workspace(f"--quiet -b 22 --ngram t2 {task}"), vowpal_wabbit_examples(data)
    labels, output = labels.tolist(), []
    for due, example in enumerate(examples, -data.delay):
        output.append(model.predict(example))
        if due >= 0:
            model.learn(f"{labels[due]} {examples[due]}")
    return as_answers(np.array(output), data.n_classes)


def no_change(data):
    """Repeat the newest class that has been delivered."""
    return np.eye(data.n_classes)[np.roll(data.y, data.delay + 1)]


PEERS = {
    "lightgbm": refitted_lightgbm,
    "lightgbm-engineered": lambda data: refitted_lightgbm(data, engineered=True),
    "tfidf": refitted_tfidf,
    "vw": vowpal_wabbit,
}


def batch_peers(data):
    """The names of the refitted peers that suit a stream's columns."""
    if data.text:
        return ["tfidf"]
    return ["lightgbm"] if data.codes.empty else ["lightgbm", "lightgbm-engineered"]


def run_peer(name, data):
    """A peer's figures. Its speed leaves out reading the file and numbering the categories."""
    _ = data.codes, data.numbers
    start = time.process_time()
    answers = PEERS[name](data)
    seconds = time.process_time() - start
    return data.score(answers) | {"rows_per_second": round(len(answers) / seconds)}
