"""Fuzz `wych serve` on loopback from its OpenAPI description, with schemathesis.

The arguments are the seconds for each of two services (default 30) and a seed. No reply may be a server
error or differ from the description. Each service is then killed, and must come back as it was.
"""

import random
import subprocess
import sys
from tempfile import TemporaryDirectory

from benchmarks.live import request, send, serving, summary

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
SERVICES = {
    "classification": ("--weight", "weight", "--probabilities"),
    "regression": ("--time", "at", "--label-timeout", "1h", "--default-label", "0"),
}


def history(task):
    """Rows with a column of each role, so that the description names them all."""
    draw = random.Random(0)
    for n in range(500):
        amount = draw.expovariate(0.01)
        yield {
            "id": n,
            "at": f"2020-01-01 {n // 60:02}:{n % 60:02}",
            "amount": amount,
            "shop": draw.choice(["books", "food"]),
            "remark": " ".join(draw.choices(["paid", "late", "by", "card", "online", "gift"], k=8)),
            "tags": draw.sample(["new", "mobile", "abroad"], 2),
            "target": amount if task == "regression" else "high" if amount > 100 else "low",
        }


def fuzz(task, seconds, seed):
    with TemporaryDirectory() as folder:
        with serving(f"{folder}/state", "--task", task, *SERVICES[task]) as server:
            send(server.port, [request("/learn", list(history(task)))])
            address = f"http://127.0.0.1:{server.port}/openapi.json"
            command = [sys.executable, "-m", "schemathesis.cli", "run", address, "--checks", CHECKS]
            limits = ["--max-time", seconds, "--seed", seed, "--max-redirects", "0", "--warnings", "off"]
            status = subprocess.run([*command, *limits], cwd=folder).returncode
            before = summary(server.port)
            assert len(send(server.port, map(request, ["/", "/metrics", "/events", "/openapi.json"]))) == 4
        with serving(f"{folder}/state") as server:
            assert summary(server.port) == before
    return status


if __name__ == "__main__":
    seconds, seed = [*sys.argv[1:], *["30", "0"][len(sys.argv) - 1 :]]
    sys.exit(max(fuzz(task, seconds, seed) for task in SERVICES))
