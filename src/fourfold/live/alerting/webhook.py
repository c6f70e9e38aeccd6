"""Alerts posted as JSON from a thread of their own, so that a slow server never stalls counting."""

import json
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from urllib.parse import unquote, urlsplit

from fourfold.errors import FourfoldError, option_name

_TIMEOUT = 5.0
_RETRIES, _BACKOFF, _LONGEST_PAUSE = 3, 2.0, 60
_PASSING = (408, 429, *range(500, 600))
_THREAD = "fourfold-webhook"
_MOST_WAITING = 1000


class Webhook:
    def __init__(self, url: str, notify: Callable[[str], None]) -> None:
        # The rest of such an address is often a secret, so messages give the host alone.
        try:
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except (ValueError, TypeError, AttributeError):
            usable = False
        if not usable or parts.username:
            raise FourfoldError(
                f"{option_name('webhook')} must be an address that begins with http:// or "
                "https://, with no user name in it."
            )
        self._url, self._host, self._notify = url, parts.hostname, notify
        self._waiting: deque[bytes] = deque()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._paused_until = 0.0
        self.failed = 0

    def send(self, alert: object) -> None:
        with self._lock:
            if len(self._waiting) == _MOST_WAITING:
                self._waiting.popleft()
                self.failed += 1
            self._waiting.append(json.dumps(alert, allow_nan=False).encode())
            if self._thread is None or not self._thread.is_alive():
                self._thread = threading.Thread(target=self._deliver, name=_THREAD, daemon=True)
                self._thread.start()

    def flush(self, seconds: float = 15.0, may_wait: Callable[[], bool] = lambda: False) -> None:
        """Wait a while for what has not gone yet and, while `may_wait`, as the server has asked."""
        began = time.monotonic()
        while (thread := self._thread) and thread.is_alive():
            asked = min(max(self._paused_until - began, 0), _RETRIES * _LONGEST_PAUSE)
            if time.monotonic() - began > seconds + (asked if may_wait() else 0):
                self._notify(f"Some alerts have not reached the webhook at {self._host}.")
                return
            thread.join(0.05)

    def _note_pause(self, seconds: float) -> None:
        self._paused_until = time.monotonic() + seconds

    def _deliver(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._thread = None
                    return
                body = self._waiting.popleft()
            if problem := _post(self._url, body, self._note_pause):
                with self._lock:
                    self.failed += 1
                self._notify(f"An alert did not reach the webhook at {self._host}: {problem}.")


def _post(url: str, body: bytes, note_pause: Callable[[float], None]) -> str | None:
    """What went wrong, if anything. With no redirects, an alert goes only where it was told to."""
    from urllib.request import getproxies, proxy_bypass

    import urllib3

    # These log the whole address.
    for name in ("connectionpool", "connection", "util.retry"):
        logging.getLogger(f"urllib3.{name}").addFilter(_is_from_another_thread)

    class Retry(urllib3.Retry):
        def parse_retry_after(self, retry_after: str) -> float:
            try:
                seconds = super().parse_retry_after(retry_after)
            except urllib3.exceptions.InvalidHeader:
                return 0  # The usual pause follows, where urllib3 would give up.
            note_pause(seconds)
            return seconds

    retries = Retry(
        _RETRIES,
        allowed_methods=["POST"],
        status_forcelist=_PASSING,
        backoff_factor=_BACKOFF,
        retry_after_max=_LONGEST_PAUSE,
        raise_on_status=False,
    )
    parts = urlsplit(url)
    try:
        pool = urllib3.PoolManager()
        if (proxy := getproxies().get(parts.scheme)) and not proxy_bypass(parts.netloc):
            proxy = proxy if "://" in proxy else f"http://{proxy}"
            login = urllib3.util.parse_url(proxy).auth
            headers = urllib3.make_headers(proxy_basic_auth=login and unquote(login))
            pool = urllib3.ProxyManager(proxy, proxy_headers=headers)
        with (
            pool,
            pool.request(
                "POST",
                url,
                body=body,
                headers={"Content-Type": "application/json"},
                timeout=_TIMEOUT,
                retries=retries,
                redirect=False,
                preload_content=False,
            ) as response,
        ):
            return None if 200 <= response.status < 300 else f"it answered {response.status}"
    except (urllib3.exceptions.HTTPError, ValueError) as error:
        # Only the system's own error is sure to leave out the address.
        reason = getattr(error, "reason", error)
        return (
            str(reason.__cause__)
            if isinstance(reason.__cause__, OSError)
            else type(reason).__name__
        )


def _is_from_another_thread(record: logging.LogRecord) -> bool:
    return threading.current_thread().name != _THREAD
