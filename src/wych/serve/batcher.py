"""Take requests in groups: journal them, apply them, flush once, and only then reply.

Only the event loop touches the job, so it needs no lock. The requests that arrive while one
group is served form the next.
"""

import asyncio
import logging
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from pydantic_core import from_json

from wych.core.state import Tree
from wych.errors import DataError, WychError
from wych.runtime.durable import DurableJob
from wych.runtime.options import LiveOptions
from wych.runtime.records import FATES, Records
from wych.runtime.wire import dump, parse
from wych.serve.retries import Retries

MAX_ROWS = 10_000
_log = logging.getLogger("wych")


class Refusal(Exception):
    """A request that changed nothing, for another reason than its records."""

    def __init__(self, status: int, cause: str, cure: str) -> None:
        self.status, self.cause, self.cure = status, cause, cure


@dataclass(slots=True)
class Call:
    """One request."""

    learns: bool
    body: bytes
    key: bytes | None
    arrival: float
    records: Records
    single: bool
    reply: Any = None  # or an exception


class RequestBatcher(DurableJob):
    command = "serve"

    def __init__(self, options: LiveOptions) -> None:
        super().__init__(options)
        self.trouble: str | None = None  # why the folder cannot be written
        self._retries = Retries()
        self._queue: list[tuple[Call, asyncio.Future[None]]] = []

    def _front_state(self) -> tuple[Tree, Tree]:
        return {"retries": self._retries.snapshot()}, {}

    def _restore_front(self, undone: Tree, left: Tree) -> None:
        self._retries = Retries(undone["retries"])

    def _replay_entry(self, entry: bytes, rolled_back: bool) -> None:
        if rolled_back:
            return
        head, *bodies = entry.split(b"\t")
        learns, stamps = from_json(head)
        with suppress(DataError):  # It was killed before it could take a refused entry back.
            calls = [
                self._call(learns, body, key and bytes.fromhex(key), arrival, quickly=len(bodies) == 1)
                for body, (key, arrival) in zip(bodies, stamps, strict=True)
            ]
            self._apply(calls)

    def _call(
        self, learns: bool, body: bytes, key: bytes | None, arrival: float, quickly: bool = True
    ) -> Call:
        records, single = self.form.read_alike(self.job, body) if quickly else None, False
        if records is None:
            single = type(loaded := parse(body)) is dict
            records = self.form.take_apart(self.job, [loaded] if single else loaded)
        if (n_rows := len(records.rows)) > MAX_ROWS:
            raise Refusal(413, f"the batch has over {MAX_ROWS:,} rows", "Send smaller batches.")
        records = self.form.stamped(records, [arrival] * n_rows)
        if not learns:
            records = records._replace(labels=[None] * n_rows)
        elif None in records.labels:
            cure = "Send rows without one to /predict. If it has another name, start with --target NAME."
            raise DataError(
                "the label is missing", cure=cure, row=records.labels.index(None), column=self.form.target
            )
        line = body.replace(b"\n", b" ").replace(b"\t", b" ")  # In JSON these can only be white space.
        return Call(learns, line, key, arrival, records, single)

    async def submit(self, learns: bool, body: bytes, key: bytes | None = None) -> Any:
        """Return the reply to a request, once all that it changed is on disk."""
        call = self._call(learns, body, key, time.time())
        if not call.records.rows:
            return dict.fromkeys(FATES, 0) if learns else []
        loop = asyncio.get_running_loop()
        if not self._queue:
            loop.call_soon(self._serve_queue)
        self._queue.append((call, served := loop.create_future()))
        await served
        if isinstance(call.reply, Exception):
            raise call.reply
        return call.reply

    def _serve_queue(self) -> None:
        queue, self._queue = self._queue, []
        before = self.journal.size
        try:
            self._serve([call for call, _ in queue])
            self.journal.sync()
        except Exception as error:  # The job may be half changed, or ahead of the disk.
            foreseen = isinstance(error, OSError | WychError)
            _log.error("Undid a group of requests: %s", error, exc_info=not foreseen)
            for call, _ in queue:
                call.reply = Refusal(503, "the service failed, and undid this request", "Its log says why.")
            self._reload(before)
        for _, served in queue:
            if not served.cancelled():
                served.set_result(None)

    def _reload(self, journal_size: int) -> None:
        try:
            self.journal.cut(journal_size)
            self.load(self.checkpoints.latest() or {})
        except Exception as error:  # Only this kind of exception stops the event loop.
            raise SystemExit(f"error: cannot go back to the journal: {error}") from None

    def _serve(self, calls: list[Call]) -> None:
        alike: defaultdict[tuple[bool, bool, int], list[Call]] = defaultdict(list)
        keys, overlapping = set(), []
        for call in calls:
            if call.key and call.key in self._retries:
                counts = self._retries.counts(call.key, call.body)
                misuse = Refusal(409, "this Idempotency-Key came with another body", "Use a new key.")
                call.reply = misuse if counts is None else dict(zip(FATES, counts, strict=True))
            elif call.key and call.key in keys:
                overlapping.append(call)
            else:
                keys.add(call.key)
                alone = 0 if type(call.records.rows) is list else id(call)
                alike[call.learns, call.records.has_ids, alone].append(call)
        for (learns, has_ids, _), group in alike.items():
            self._commit(group, journalled=learns or has_ids)
        if overlapping:
            self._serve(overlapping)

    def _commit(self, group: list[Call], journalled: bool) -> None:
        before = self.journal.size
        try:
            if journalled:
                self._write(group)
            self._apply(group, journalled)
        except (DataError, Refusal) as error:
            if self.journal.size != before:
                self.journal.cut(before)
            for call in group:
                call.reply = error
                if len(group) > 1:
                    self._commit([call], journalled)

    def _write(self, group: list[Call]) -> None:
        head = [group[0].learns, [(call.key and call.key.hex(), call.arrival) for call in group]]
        try:
            self.journal.append(b"\t".join([dump(head), *(call.body for call in group)]))
        except OSError as error:
            self._complain(cause := f"cannot write the journal: {error.strerror}")
            raise Refusal(507, cause, "Make room on the disk, then retry.") from None
        self.trouble = None

    def _apply(self, group: list[Call], journalled: bool = True) -> None:
        records, probabilities = Records.joined([call.records for call in group]), self.options.probabilities
        results: list[Any]
        if group[0].learns:
            results = self.form.play(self.job, records, None).fates
        elif journalled:
            results = self.form.play(self.job, records, probabilities).replies()
        else:
            results = self.form.peek(self.job, records, probabilities)
        unclaimed = iter(results)
        for call in group:
            own = list(islice(unclaimed, len(call.records.rows)))
            if not call.learns:
                call.reply = own[0] if call.single else own
                continue
            call.reply = {fate: own.count(fate) for fate in FATES}
            if call.key:
                self._retries.add(call.key, call.body, list(call.reply.values()))

    async def keep_saving(self) -> None:
        """Save when it is due. Until that has worked, the journal holds everything."""
        while True:
            await asyncio.sleep(5 if self.trouble else 0.1)
            if self.trouble or (self.unsaved and self.checkpoints.due):
                try:
                    await asyncio.to_thread(self.begin_save())
                    self.trouble = None
                except (OSError, WychError) as error:
                    self._complain(str(error))

    def _complain(self, trouble: str) -> None:
        if not self.trouble:
            _log.error("%s", trouble)
        self.trouble = trouble
