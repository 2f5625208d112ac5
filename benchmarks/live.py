"""What the benchmarks of `wych serve` and `wych kafka` share: the process, its rows, an HTTP client."""

import asyncio
import json
import subprocess
import time
from contextlib import contextmanager, suppress

import pyarrow.parquet as pq
import uvloop

from benchmarks.timed_command import COMMAND, measure, stream


@contextmanager
def started(*arguments):
    """Give the process once it is ready, with its `port` if it has one, and kill it afterwards."""
    with subprocess.Popen([*COMMAND, *map(str, arguments)], stderr=subprocess.PIPE, text=True) as process:
        try:
            while "Listening" not in (line := process.stderr.readline()) and "Reading" not in line:
                assert line, "it did not start"
            process.port = int(line.rpartition(":")[2]) if "Listening" in line else None
            yield process
        finally:
            process.kill()


def serving(folder, *more):
    return started("serve", "--checkpoint", folder, "--port", 0, "--target", "target", *more)


def records(name):
    return pq.read_table(stream(name)).to_pylist()


def run_speed(name):
    """The rows per second of `wych run` on the Parquet file, without start-up."""
    arguments = "run", stream(name), "--target", "target", "--json"
    return max(measure(*arguments).summary["rows_per_second"] for _ in range(2))


def request(path, body=None, key=None):
    data = b"" if body is None else body if isinstance(body, bytes) else json.dumps(body).encode()
    head = f"{'POST' if data else 'GET'} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n"
    head += "Content-Type: application/json\r\n" + (f"Idempotency-Key: {key}\r\n" if key else "")
    return f"{head}Content-Length: {len(data)}\r\n\r\n".encode() + data


def send(port, requests, connections=1):
    """Each connection waits for a reply before its next request. Give {request's index: (seconds, reply)}."""
    replies, numbered = {}, enumerate(requests)

    async def talk():
        with suppress(ConnectionError, asyncio.IncompleteReadError):  # The service was killed.
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            for at, data in numbered:
                began = time.perf_counter()
                writer.write(data)
                head = await reader.readuntil(b"\r\n\r\n")
                body = await reader.readexactly(
                    int(head.partition(b"content-length: ")[2].partition(b"\r")[0])
                )
                assert head.startswith(b"HTTP/1.1 200"), body
                replies[at] = time.perf_counter() - began, body
            writer.close()

    async def together():
        await asyncio.gather(*(talk() for _ in range(connections)))

    uvloop.run(together())
    return replies


def summary(port):
    return json.loads(send(port, [request("/summary")])[0][1])
