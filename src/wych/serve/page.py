"""The report as a page that keeps itself up to date."""

import asyncio
import base64
import hashlib
import re
import time

from starlette.responses import Response

from wych.report import render
from wych.runtime.notes import job_notes
from wych.serve.batcher import RequestBatcher

_FRESH_SECONDS = 5

# Reloading would fold shut what the reader has opened. So swap the body, and carry each fold's state over.
_SCRIPT = """
setInterval(async () => {
  if (document.hidden || !getSelection().isCollapsed) return;
  const reply = await fetch(location.origin + location.pathname).catch(() => null);
  if (!reply?.ok) return;
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  const focused = document.activeElement.closest("details")?.id;
  for (const fold of page.querySelectorAll("details[id]"))
    fold.open = (document.getElementById(fold.id) ?? fold).open;
  document.body.replaceWith(page.body);
  document.getElementById(focused)?.querySelector("summary").focus({preventScroll: true});
}, 10000);
"""


class LivePage:
    """Renders on another thread, and at most once in a few seconds."""

    def __init__(self, batcher: RequestBatcher) -> None:
        self._batcher = batcher
        self._rendering: asyncio.Task[str] | None = None
        self._stale_at = 0.0
        digest = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
        self._policy = (
            f"default-src 'none'; script-src 'sha256-{digest}'; connect-src 'self'; "
            "style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
        )

    async def respond(self) -> Response:
        if self._rendering is None or time.monotonic() > self._stale_at:
            batcher, result = self._batcher, self._batcher.job.result()
            target = batcher.reader.target if batcher.reader.expects_labels else None
            result.summary |= batcher.summary() | {"target": target, "notes": job_notes(batcher.job)}
            self._rendering = asyncio.create_task(asyncio.to_thread(render, result, "wych serve"))
            self._stale_at = time.monotonic() + _FRESH_SECONDS
        # The report's own policy forbids every script. The header takes its place, and allows this one.
        page = await asyncio.shield(self._rendering)
        text = re.sub(
            '<meta http-equiv="Content-Security-Policy".*?>', f"<script>{_SCRIPT}</script>", page, count=1
        )
        headers = {"Content-Security-Policy": self._policy}
        return Response(text.encode(errors="replace"), headers=headers, media_type="text/html")
