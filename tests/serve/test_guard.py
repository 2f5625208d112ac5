from pathlib import Path

import pytest

from tests.cli.command import refusal
from tests.serve.service import inside
from wych.serve.guard import read_token

ROW, TOKEN = {"a": 1, "y": "hi"}, "correct-horse-battery"


@pytest.fixture(autouse=True)
def _without_a_token(monkeypatch):
    monkeypatch.delenv("WYCH_TOKEN", raising=False)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://127.0.0.1:8000"}, 200),
        ({"Host": "LOCALHOST:1"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Origin": "https://site.example"}, 403),
        ({"Origin": "http://127.0.0.1:3000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "rebound.example:8000", "Origin": "http://rebound.example:8000"}, 403),
        ({"Host": "127.0.0.1.rebound.example"}, 403),
        ({"Content-Type": "text/plain"}, 415),
    ],
)
def test_other_sites_can_neither_train_nor_read(headers, status):
    with inside(model={"model": "majority"}) as client:
        assert client.post("/learn", json=ROW, headers=headers).status_code == status
        assert client.batcher.job.n_rows == (status == 200)
        read = client.get("/summary", headers=headers)
        assert (read.status_code == 403) == (status == 403)
        assert "access-control-allow-origin" not in read.headers


def test_a_token_guards_all_but_health():
    with inside(model={"model": "majority"}, token=TOKEN.encode()) as client:
        for wrong in ("", "Bearer", f"Bearer {TOKEN}x", TOKEN, "Basic ?", "Basic é".encode()):
            assert client.post("/learn", json=ROW, headers={"Authorization": wrong}).status_code == 401
        assert {client.get(path).status_code for path in ("/", "/events", "/metrics", "/docs")} == {401}
        assert client.get("/health").json() == {"status": "ok"}
        right = {"Authorization": f"Bearer {TOKEN}", "Host": "wych.example"}
        assert client.post("/learn", json=ROW, headers=right).status_code == 200
        assert client.get("/", auth=("anyone", TOKEN)).status_code == 200
        assert client.post("/learn", json=ROW, headers=right | {"Origin": "null"}).status_code == 403


def test_any_address_but_loopback_needs_a_token(monkeypatch):
    for host in ("0.0.0.0", "::", "", "wych.example"):
        with pytest.raises(ValueError, match="needs a bearer token"):
            read_token(None, host)
    Path("token").write_text(f"\ufeff{TOKEN}\r\n")
    assert read_token(Path("token"), "0.0.0.0") == TOKEN.encode()
    monkeypatch.setenv("WYCH_TOKEN", TOKEN)
    assert read_token(None, "0.0.0.0") == TOKEN.encode()
    monkeypatch.setenv("WYCH_TOKEN", "")
    assert "16 or more" in refusal("serve --checkpoint state --port 0")
    assert not Path("state").exists()
