"""Take requests in groups: journal them, apply them, flush once, and only then reply.

Only the event loop touches the job, so it needs no lock. The requests that arrive while one
group is served form the next.
"""

import asyncio
import json
import logging
import reprlib
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

from wych.core.state import Tree
from wych.errors import DataError, UsageError, WychError
from wych.persist.migrations import FORMAT
from wych.read.json import JsonRows, Record, decode_list, load_records, tabulate
from wych.runtime.durable import DurableJob
from wych.runtime.options import LiveOptions
from wych.runtime.records import FATES, Received, apply_apart, dump
from wych.serve.retries import Retries

MAX_ROWS = 10_000
_SMALL_BYTES = 16_000  # Smaller requests are applied together.
_log = logging.getLogger("wych")


class Refusal(Exception):
    """A request that changed nothing, for another reason than its records."""

    def __init__(self, status: int, cause: str, cure: str) -> None:
        self.status, self.cause, self.cure = status, cause, cure


@dataclass(slots=True)
class Call:
    """One request. A small one holds `records`, to be joined with others, and a large one `rows`."""

    learns: bool
    body: bytes
    key: bytes | None
    arrival: float
    records: list[Record] | None = None
    rows: JsonRows | None = None
    single: bool = False
    explain: int = 0
    reply: Any = None  # or an exception

    def __len__(self) -> int:
        return len(self.rows.table if self.rows else self.records or ())

    def cells(self, name: str) -> list[Any]:
        """The values of a field that is no plain feature."""
        return self.rows.written[name] if self.rows else [record.get(name) for record in self.records or ()]

    def as_dicts(self) -> list[Record]:
        loaded = load_records(self.body) if self.records is None else self.records
        return [loaded] if isinstance(loaded, dict) else loaded


class RequestBatcher(DurableJob):
    """The service's job, behind a queue of requests."""

    command = "serve"

    def __init__(self, options: LiveOptions) -> None:
        super().__init__(options)
        self.trouble: str | None = None  # why the folder cannot be written
        self._retries = Retries()
        self._queue: list[tuple[Call, asyncio.Future[None]]] = []

    @property
    def observes_every_row(self) -> bool:
        """Whether a row without an id joins the stream too, where it would else change nothing."""
        return bool(self.job.settings.alerts or self.job.settings.ask or not self.reader.expects_labels)

    def _front_state(self) -> tuple[Tree, Tree]:
        return {"retries": self._retries.snapshot()}, {}

    def _restore_front(self, undone: Tree, left: Tree) -> None:
        self._retries = Retries(undone["retries"])

    def _replay_entry(self, entry: bytes, rolled_back: bool) -> None:
        if rolled_back:
            return
        head, *bodies = entry.split(b"\t")
        learns, stamps, *is_present_format = json.loads(head)
        calls = [
            self._call(learns, body, key and bytes.fromhex(key), arrival, alone=len(bodies) == 1)
            for body, (key, arrival) in zip(bodies, stamps, strict=True)
        ]
        try:
            self._apply(calls)
        except (DataError, UsageError):
            # Either it was killed before it could take a refused entry back, or the entry is from a release
            # that accepted more.
            for call in () if is_present_format else calls:
                apply_apart(call.as_dicts(), partial(self._apply_part, call), _warn_of_dropped)

    def _apply_part(self, call: Call, records: Sequence[Record]) -> None:
        self._apply([replace(call, records=list(records), rows=None)])

    def _call(self, learns: bool, body: bytes, key: bytes | None, arrival: float, alone: bool = True) -> Call:
        call = Call(learns, body, key, arrival)
        try:
            if alone and len(body) >= _SMALL_BYTES and body.lstrip()[:1] == b"[":
                call.rows = decode_list(body, self.reader.names)
            else:
                loaded = load_records(body)
                call.records, call.single = ([loaded], True) if isinstance(loaded, dict) else (loaded, False)
        except DataError as error:
            error.cure = error.cure or "Send an object or a list of objects."
            raise
        call.body = body.replace(b"\n", b" ").replace(b"\t", b" ")  # In sound JSON these are white space.
        return call

    async def submit(self, learns: bool, body: bytes, key: bytes | None = None, explain: int = 0) -> Any:
        """Return the reply to a request, once all that it changed is on disk.

        Parameters
        ----------
        learns
            Whether it came to /learn, or else to /predict.
        key
            The digest of its Idempotency-Key.
        explain
            How many reasons each answer gets.
        """
        call = self._call(learns, body, key, time.time())
        call.explain = explain
        if len(call) > MAX_ROWS:
            raise Refusal(413, f"the batch has over {MAX_ROWS:,} rows", "Send smaller batches.")
        if not len(call):
            return dict.fromkeys(FATES, 0) if learns else []
        if learns:
            cure = "Send rows without one to /predict."
            self.reader.require_labels(self.job, call.cells(self.reader.target), cure)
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
        alike: defaultdict[tuple[bool, bool, int, int], list[Call]] = defaultdict(list)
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
                has_ids = any(cell is not None for cell in call.cells(self.reader.id))
                alone = id(call) if len(call.body) >= _SMALL_BYTES else 0
                alike[call.learns, has_ids, call.explain, alone].append(call)
        for (learns, has_ids, *_), group in alike.items():
            self._commit(group, journalled=learns or has_ids or self.observes_every_row)
        if overlapping:
            self._serve(overlapping)

    def _commit(self, group: list[Call], journalled: bool) -> None:
        before = self.journal.size
        try:
            if journalled:
                self._write(group)
            self._apply(group, journalled)
        except (DataError, UsageError, Refusal) as error:  # None of these has changed the job.
            if self.journal.size != before:
                self.journal.cut(before)
            for call in group:
                call.reply = error
                if len(group) > 1:
                    self._commit([call], journalled)

    def _write(self, group: list[Call]) -> None:
        head = [group[0].learns, [(call.key and call.key.hex(), call.arrival) for call in group], FORMAT]
        try:
            self.journal.append(b"\t".join([dump(head), *(call.body for call in group)]))
        except OSError as error:
            self._complain(cause := f"cannot write the journal: {error.strerror}")
            raise Refusal(507, cause, "Make room on the disk, then retry.") from None
        self.trouble = None

    def _apply(self, group: list[Call], journalled: bool = True) -> None:
        learns, explain, probabilities = group[0].learns, group[0].explain, self.options.probabilities

        def as_dicts() -> list[Record]:
            return [record for call in group for record in call.as_dicts()]

        rows = group[0].rows or tabulate(as_dicts(), self.reader.names)
        results: list[Any]
        if journalled:
            received = Received(rows, [call.arrival for call in group for _ in range(len(call))], as_dicts)
            replies, fates = self.reader.process(
                self.job,
                received,
                learns=learns,
                probabilities=None if learns else probabilities,
                explain=explain,
            )
            results = fates if learns else replies
        else:
            results = self.reader.predict(self.job, rows, probabilities, explain)
        unclaimed = iter(results)
        for call in group:
            own = list(islice(unclaimed, len(call)))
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


def _warn_of_dropped(record: Record, error: DataError) -> None:
    _log.warning("Left a record of the journal out, as %s: %s", error.cause, reprlib.repr(record))
