import asyncio
import json
import shutil
import time
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

import wych
from tests.cli.command import plain_records, write
from tests.cli.command import wych as command
from tests.serve.service import batcher_of, inside, learn, post, state
from wych.errors import UsageError
from wych.serve import retries

JSON = {"Content-Type": "application/json"}


def features(record):
    return {"a": record["a"], "b": record["b"]}


def test_answers_equal_those_of_a_job_given_the_same_records():
    records, job = plain_records(600), wych.Job()
    with inside() as client:
        for start in range(0, 600, 50):
            batch, ids = records[start : start + 50], list(range(start, start + 50))
            rows = [features(record) | {"id": n} for record, n in zip(batch, ids, strict=True)]
            expected = job.observe(list(map(features, batch)), ids).to_arrow().to_pylist()
            assert post(client, "/predict", rows) == [
                e | {"id": n} for e, n in zip(expected, ids, strict=True)
            ]
            labels = [{"id": str(n), "y": record["y"]} for record, n in zip(batch, ids, strict=True)]
            assert learn(client, labels) == {"learned": 50}
            job.label(ids, [record["y"] for record in batch])
        assert client.get("/summary").json() == job.summary()


def test_a_row_without_an_id_is_answered_and_changes_nothing():
    with inside() as client:
        assert post(client, "/predict", {"a": 1})["confidence"] is None
        learn(client, plain_records(300))
        before = state(client.batcher.job), client.batcher.journal.size
        assert post(client, "/predict", {"a": 0.9, "b": 0.1, "y": "lo"})["prediction"] == "hi"
        assert post(client, "/predict", []) == []
        assert (state(client.batcher.job), client.batcher.journal.size) == before


def test_each_label_is_told_its_fate():
    with inside() as client:
        post(client, "/predict", [{"id": name, "a": 1, "y": "never learned"} for name in "pq"])
        assert learn(client, {"id": "p", "a": 1, "y": "hi"}) == {"learned": 1}
        labels = [{"id": name, "y": "lo"} for name in "pqqzz"]
        assert learn(client, labels) == {"learned": 1, "early": 1, "duplicate": 3}
        post(client, "/predict", {"id": "z", "a": 0})
        summary = client.get("/summary").json()
        assert (summary["rows"], summary["labels"]["joined"], summary["labels"]["waiting_rows"]) == (3, 3, 0)
        assert client.batcher.job.classes == ["hi", "lo"]


@pytest.mark.parametrize("kill", [False, True])
def test_a_retry_changes_nothing_even_after_a_restart(kill):
    named = [record | {"id": n} for n, record in enumerate(plain_records(100))]
    unnamed, waiting = plain_records(100, seed=1), [{"id": "p", "a": 0.9, "b": 0.1}]
    with inside(kill=kill) as client:
        assert learn(client, named) == learn(client, unnamed, "k") == {"learned": 100}
        post(client, "/predict", waiting)
        before = client.batcher.job
    with inside() as client:
        assert learn(client, unnamed, "k") == {"learned": 100}
        assert [answer["prediction"] for answer in post(client, "/predict", waiting)] == ["hi"]
        assert "another body" in post(client, "/learn", unnamed[1:], "k", 409)["cause"]
        assert state(client.batcher.job) == state(before)
        assert learn(client, named) == {"duplicate": 100}
        assert (client.batcher.job.n_rows, client.batcher.job.summary()["scored"]) == (
            201,
            before.summary()["scored"],
        )


def test_the_window_of_keys_keeps_the_newest(monkeypatch):
    monkeypatch.setattr(retries, "WINDOW", 3)
    kept, keys = retries.Retries(), [retries.digest(str(n)) for n in range(9)]
    for n, key in enumerate(keys):
        kept = retries.Retries(kept.snapshot()) if n % 4 == 3 else kept
        kept.add(key, b"body", [n, 0, 0, 0])
    assert [key in kept for key in keys] == [False] * 6 + [True] * 3
    assert kept.counts(keys[6], b"body") == [6, 0, 0, 0]


def test_requests_in_one_group_are_judged_apart():
    bodies = [{"a": 1, "y": "hi"}, {"a": 2, "y": "x" * 300}, {"a": 3, "y": "lo"}, {"a": 3, "y": "lo"}]
    keys = [None, None, b"k" * 16, b"k" * 16]

    async def together(batcher):
        calls = (
            batcher.submit(True, json.dumps(body).encode(), key)
            for body, key in zip(bodies, keys, strict=True)
        )
        return await asyncio.gather(*calls, return_exceptions=True)

    with batcher_of() as batcher:
        first, bad, keyed, retried = asyncio.run(together(batcher))
        assert first["learned"] == 1 and first == keyed == retried
        assert bad.row == 0 and batcher.job.n_rows == 2


GOOD = '{"id": "new", "a": 1, "fresh": 2, "y": "new class"}'


@pytest.mark.parametrize(
    ("body", "status", "cause", "row"),
    [
        (f'[{GOOD}, {{"id": 2, "a": 1}}]', 422, "label is missing", 1),
        (f'[{GOOD}, {{"id": 2, "a": 1, "y": NaN}}]', 422, "label is missing", 1),
        (f'[{GOOD}, {{"a": 1, "y": "hi"}}]', 422, "id is missing", 1),
        (f'[{GOOD}, {{"id": 2, "y": "{"x" * 300}"}}]', 422, "over 256", 1),
        (f'[{GOOD}, {{"id": ["p", "q"], "y": "hi"}}]', 422, "id is a list", 1),
        (f'[{GOOD}, {{"id": 2, "note": "new", "y": "hi"}}]', 422, "none of the model's features", 1),
        ('[{"a": 1, "y": "hi"}, {"tx": "T7", "y": "hi"}]', 422, "none of the model's features", 1),
        ('[{"a": 1, "y": "hi"}, {"y": "hi"}]', 422, "none of the model's features", 1),
        (f"[{GOOD}, 7]", 422, "not a JSON object", 1),
        (f"[{GOOD}," + '{"a":' * 40 + "1" + "}" * 40 + "]", 422, "nested", 1),
        ('{"a": 1, "y": 17.5}', 422, "class or an amount", 0),
        (f"[{GOOD}", 422, "not JSON", None),
        ("", 422, "not JSON", None),
        ("[" * 100_000, 422, "nested", None),
        (json.dumps({"k" * 300: [1], "y": "hi"}), 422, "name is over", None),
        (json.dumps([{f"c{n}": 1, "y": "hi"} for n in range(2000)]), 422, "distinct fields", None),
        (json.dumps({"wide": [0] * 20_001, "y": "hi"}), 422, "columns", None),
        ("[" + "{}," * 2_100_000 + "{}]", 422, "values", None),
        (json.dumps([{"a": 1, "y": "hi"}] * 10_001), 413, "10,000 rows", None),
        (" " * 16_000_001, 413, "bytes", None),
        (iter([b" " * 1_000_000] * 17), 413, "bytes", None),
    ],
    ids=lambda value: str(value)[:12] if isinstance(value, str | int | None) else "chunked",
)
def test_a_bad_batch_is_refused_whole(body, status, cause, row):
    with inside(model={"model": "majority"}) as client:
        learn(client, plain_records(20))
        before = state(client.batcher.job), client.batcher.journal.size
        response = client.post("/learn", content=body, headers=JSON)
        assert (response.status_code, response.json()["error"]["row"]) == (status, row)
        assert cause in response.json()["error"]["cause"]
        assert (state(client.batcher.job), client.batcher.journal.size) == before


def test_json_as_programs_write_it():
    name = "2" + "0" * 30
    body = (
        '\ufeff[\r\n\t{"user": {"age": NaN, "tags": ["é"]}, "size": 1e999, "id": ' + name + ', "y": "Yes"}\n]'
    )
    with inside(kill=True) as client:
        assert client.post("/learn", content=body.encode(), headers=JSON).json()["learned"] == 1
    with inside() as client:
        assert client.batcher.job.columns.names == ["user.age", "user.tags", "size"]
        assert learn(client, {"id": name, "y": "yes "}) == {"duplicate": 1}


def test_a_row_of_missing_values_is_still_a_row():
    with inside(model={"model": "majority"}) as client:
        assert learn(client, [{"a": 1, "y": "hi"}, {"a": None, "y": "lo"}]) == {"learned": 2}


def test_a_sparse_row_may_consist_of_new_columns():
    with inside(model={"model": "majority"}) as client:
        for n in range(30):
            assert learn(client, {f"word{n}": 1, "y": "hi"}) == {"learned": 1}
        assert "none of the model's features" in post(client, "/learn", {"y": "hi"}, status=422)["cause"]


def test_long_batches_give_the_same_job_as_short_ones():
    records = [r | {"id": n, "kind": {"of": "abc"[n % 3]}} for n, r in enumerate(plain_records())]
    jobs = []
    for size in (50, 1000):
        shutil.rmtree("state", ignore_errors=True)
        with inside(kill=True) as client:
            for start in range(0, 2000, size):
                learn(client, records[start : start + size])
        with inside() as client:
            jobs.append((client.batcher.job.summary(), client.batcher.job.columns.describe()))
    assert jobs[0] == jobs[1]


def test_numbers_in_quotes_are_numbers():
    with inside() as client:
        learn(client, [{name: str(cell) for name, cell in record.items()} for record in plain_records(400)])
        assert client.get("/summary").json()["accuracy"] > 0.85


def test_amounts_need_the_task_and_then_get_intervals():
    records = plain_records(500, amounts=True)
    with inside() as client:
        post(client, "/learn", records, status=422)
    with inside(model={"task": "regression"}) as client:
        learn(client, records)
        assert post(client, "/learn", [records[0], {"a": 1, "y": "off"}], status=422)["row"] == 1
    with inside() as client:
        answer = post(client, "/predict", {"id": 1, "a": 0.5, "b": 0.5})
        assert answer["lower"] < answer["prediction"] == pytest.approx(10.5, abs=0.1)
    with pytest.raises(UsageError, match="new checkpoint folder"), inside(model={"task": "classification"}):
        pass


def test_silence_becomes_the_default_label_by_the_journalled_clock():
    with inside(label_timeout="50ms", default_label="ok", kill=True) as client:
        post(client, "/predict", {"id": 1, "a": 1})
        time.sleep(0.06)
        assert post(client, "/predict", {"id": 2, "a": 1})["prediction"] == "ok"
        before = client.batcher.job.clock, client.batcher.job.summary()
    with inside() as client:
        assert (client.batcher.job.clock, client.batcher.job.summary()) == before


def test_a_time_far_ahead_cannot_end_every_wait():
    with inside(label_timeout="1d", time="at") as client:
        post(client, "/predict", {"id": 1, "at": "2020-01-01", "a": 1})
        assert post(client, "/predict", {"id": 2, "at": 1.6e10, "a": 1}, status=422)["column"] == "at"
        post(client, "/predict", {"id": 2, "at": "2020-01-03", "a": 1})
        assert learn(client, [{"id": n, "y": "hi"} for n in (1, 2)]) == {"learned": 1, "expired": 1}


def test_a_weight_counts_once():
    job = wych.Job(model="majority")
    job.replay([{"a": 1}, {"a": 2}], ["hi", "lo"], [3, 1])
    with inside(model={"model": "majority"}, weight="w") as client:
        post(client, "/predict", {"id": 1, "a": 1, "w": 3})
        learn(client, [{"id": 1, "a": 1, "w": 3, "y": "hi"}, {"id": 2, "a": 2, "y": "lo"}])
        assert client.batcher.job.predict_proba_one({"a": 1}) == job.predict_proba_one({"a": 1})


def test_a_loaded_model_brings_its_target_and_goes_on_learning():
    write("history.csv", [record | {"y": int(record["y"] == "hi")} for record in plain_records(500)])
    command("run history.csv --target y --save model.wych")
    for rows in (501, 502):
        with inside(model={"load": Path("model.wych")}, target=None) as client:
            learn(client, {"a": 0.9, "b": 0.1, "y": 1})
            assert str(post(client, "/predict", {"a": 0.9, "b": 0.1})["prediction"]) == "1"
            assert (client.batcher.job.n_rows, len(client.batcher.job.classes)) == (rows, 2)


@pytest.mark.parametrize("saved", ["model.wych", "folder"])
def test_a_loaded_model_keeps_its_id_time_and_weight_fields(saved):
    write("history.csv", [r | {"tx": f"T{n}", "at": n, "w": 2} for n, r in enumerate(plain_records(200))])
    command("run history.csv --target y --id tx --time at --weight w --save model.wych --checkpoint folder")
    with inside(model={"load": Path(saved)}, target=None, label_timeout="1h") as client:
        post(client, "/predict", [{"tx": name, "at": 300, "w": 3, "a": 0.9} for name in "pq"])
        assert learn(client, {"tx": "p", "y": "hi"}) == {"learned": 1}
        post(client, "/predict", {"tx": "r", "at": 9000, "a": 0.9})
        assert learn(client, {"tx": "q", "y": "hi"}) == {"expired": 1}
        assert client.batcher.job.n_rows == 203 and not {"tx", "w"} & {*client.batcher.job.columns.names}


@pytest.mark.parametrize("amounts", [False, True])
def test_the_examples_fit_the_model_and_teach_it_nothing_new(amounts):
    records = plain_records(300, amounts=amounts)
    rows = [
        r | {"id": n, "at": f"2020-01-01 00:{n // 10:02}", "shop": "pq"[n % 2]} for n, r in enumerate(records)
    ]
    model = {"task": "regression" if amounts else "classification"}
    with inside(model=model, time="at", label_timeout="1h") as client:
        learn(client, rows)
        post(client, "/predict", rows[-1] | {"id": "waits"})
        job, paths = client.batcher.job, client.get("/openapi.json").json()["paths"]
        before = job.classes, job.columns.names, job.clock
        for path in ("/predict", "/learn"):
            operation = paths[path]["post"]
            shown = operation["responses"]["200"]["content"]["application/json"]["example"]
            (example,) = operation["requestBody"]["content"]["application/json"]["examples"].values()
            assert post(client, path, example["value"]).keys() - {"id"} == shown.keys()
        assert (job.classes, job.columns.names, job.clock) == before
        assert job.summary()["labels"]["joined"] == job.summary()["labels"]["waiting_rows"] == 1


def test_a_new_service_s_example_makes_no_class_up():
    with inside() as client:
        body = client.get("/openapi.json").json()["paths"]["/learn"]["post"]["requestBody"]
        for example in body["content"]["application/json"]["examples"].values():
            assert "label is missing" in post(client, "/learn", example["value"], status=422)["cause"]


def test_without_a_target_every_row_is_watched_until_a_label_comes():
    rows = [{"a": r["a"] + 5 * (n >= 1500), "b": r["b"]} for n, r in enumerate(plain_records(3000))]
    with inside(target=None, kill=True) as client:
        post(client, "/predict", rows)
    with inside(target=None) as client:
        assert client.get("/events").json()["events"][0]["columns"] == ["a"]
        assert client.get("/").status_code == 200
        learn(client, rows[0] | {"label": "hi"})
        assert post(client, "/predict", rows[1])["prediction"] == "hi" and client.batcher.job.n_rows == 3001


def test_records_that_the_options_do_not_fit_are_refused_with_the_cure():
    with inside(model={"model": "majority", "threshold": 0.2}) as client:
        assert "--positive" in post(client, "/learn", plain_records(50), status=422)["cure"]
        assert client.batcher.job.n_rows == client.batcher.journal.size == 0


def test_reasons_are_given_on_request_and_change_nothing():
    rows = [{"a": 0.9, "b": 0.1}, {"id": "p", "a": 0.9, "b": 0.1}]
    with inside(kill=True) as client:
        learn(client, plain_records(400))
        for row in rows:
            assert len(post(client, "/predict?explain=1", row)["reasons"]) == 1
            assert "reasons" not in post(client, "/predict", row)
        post(client, "/predict?explain=100000", rows[0], status=422)
        learn(client, plain_records(100, seed=1))
        before = client.get("/summary").json()
    with inside() as client:  # The journal is replayed without reasons.
        assert client.get("/summary").json() == before


def test_a_reference_is_read_once():
    write("train.csv", plain_records(seed=1))
    rows = [{"a": r["a"] + 1, "b": r["b"]} for r in plain_records(1000)]
    for _ in range(2):
        with inside(model={"reference": Path("train.csv")}, kill=True) as client:
            post(
                client,
                "/predict",
                [row | {"id": client.batcher.job.n_rows + n} for n, row in enumerate(rows)],
            )
            assert [event["columns"] for event in client.get("/events").json()["events"]] == [["a"]]
        Path("train.csv").unlink(missing_ok=True)


def test_every_refusal_has_one_form():
    with inside() as client:
        for path, status in ("/events?after=-1", 422), ("/nothing", 404), ("/learn", 405):
            response = client.get(path)
            assert (response.status_code, response.json()["error"]["cure"]) == (status, "See /docs.")


def scrape(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_recent_scores_show_a_change_that_the_totals_hide():
    steady = [{"a": n % 7, "y": int(n % 4 == 0)} for n in range(500)]
    with inside(model={"model": "majority"}) as client:
        for _ in range(12):
            learn(client, steady)
        for _ in range(2):
            learn(client, [record | {"y": 1} for record in steady])
        samples = scrape(client)
    assert samples["wych_recent_scored_rows",] == 1000
    assert samples["wych_recent_score", "accuracy", "wych"] == 0
    assert samples["wych_score", "accuracy", "wych"] == pytest.approx(0.75 * 6 / 7, abs=0.01)
    assert ("wych_score", "average_precision", "wych") in samples
    assert 0.6 < samples["wych_expected_accuracy",] < 0.8


def test_alerts_are_decided_for_rows_without_ids_too_and_survive_a_kill():
    records = [r | {"y": int(r["a"] > 0.9), "theirs": r["a"]} for r in plain_records(3000)]
    with inside(model={"alerts": "5%", "baseline": "theirs"}, kill=True) as client:
        learn(client, records[:2000])
        answers = post(client, "/predict", records[2000:])
        before = client.get("/summary").json()
    flagged = [record["y"] for record, answer in zip(records[2000:], answers, strict=True) if answer["alert"]]
    assert abs(len(flagged) - 50) <= 25 and all(flagged)  # A budget may be some 20 alerts off.
    with inside() as client:
        assert client.get("/summary").json() == before and "theirs" not in client.batcher.job.columns.names
        assert scrape(client)["wych_score", "roc_auc", "theirs"] > 0.99


@pytest.mark.parametrize(("classes", "stray"), [((), "fraud"), (("0,1",), 2)])
def test_a_stray_label_is_refused(classes, stray):
    records = [record | {"y": int(record["y"] == "hi")} for record in plain_records(100)]
    with inside(model={"model": "majority", "classes": classes}) as client:
        learn(client, records)
        assert post(client, "/learn", [records[0], records[1] | {"y": stray}], status=422)["row"] == 1
        assert post(client, "/predict", {"a": 1})["prediction"] in (0, 1)


def test_events_metrics_and_pages():
    records = plain_records()
    swapped = [record | {"y": {"hi": "lo", "lo": "<b>hi"}[record["y"]]} for record in records[1000:]]
    with inside() as client:
        assert client.get("/").status_code == client.get("/metrics").status_code == 200
        learn(client, records[:1000] + swapped)
    with inside() as client:
        learn(client, records[0])
        listed = client.get("/events").json()
        assert "drift" in [event["kind"] for event in listed["events"]]
        assert [event["number"] for event in listed["events"]] == list(range(1, listed["last"] + 1))
        assert client.get("/events", params={"after": listed["last"]}).json()["events"] == []
        samples = scrape(client)
        assert samples["wych_rows_total",] == 2001
        assert samples["wych_score", "accuracy", "wych"] == client.batcher.job.summary()["accuracy"]
        assert samples["wych_request_seconds_count", "/learn", "200"] == 1
        assert "2,001" in (page := client.get("/").text) and "<b>hi" not in page
        assert {"/predict", "/learn"} <= client.get("/openapi.json").json()["paths"].keys()
        assert "://" not in client.get("/docs").text
