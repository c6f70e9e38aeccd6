"""A Kafka topic: all partitions, merged by timestamp, so that a backlog replays in one order."""

import heapq
import re
import time
import zlib
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl

from fourfold.errors import FourfoldError, listed, require, shown
from fourfold.live.sources.base import FieldSelection, Loss, Position, Records
from fourfold.live.sources.broker import BATCH, PATIENCE_SECONDS, Broker, BrokerAway

if TYPE_CHECKING:
    from confluent_kafka import KafkaError, Message

_DISCOVERY_SECONDS = 3.0
_ASK_SECONDS = 2.0
_POLL_SECONDS = 0.05
_MOST_BUFFERED = 50_000
_RESETS = {
    **dict.fromkeys(("earliest", "smallest", "beginning"), "earliest"),
    **dict.fromkeys(("latest", "largest", "end"), "latest"),
    "error": "error",
}
# Schema Registry puts a schema's number or its GUID before the JSON.
_SCHEMA_PREFIX = re.compile(rb"(?:\x00.{4}|\x01.{16})(?=\s*\{)", re.DOTALL)


@dataclass
class _Partition:
    next: int | None = None
    """The first offset that is not accounted for."""
    mark: list[int] | None = None
    """The offset and the checksum of the last message read."""
    is_new: bool = False
    """Whether it was there at the first start, and has yet to be given an offset."""
    end: int | None = None
    """Where to stop, unless the topic is followed."""
    buffer: "deque[Message]" = field(default_factory=deque)
    reached: int | None = None
    """The offset of its end, while all before that has been fetched."""
    is_fetching: bool = False
    is_paused: bool = False
    has_leader: bool = True
    waited: float = 0.0
    """How long it has been asked in vain."""

    @property
    def is_done(self) -> bool:
        return self.end is not None and self.reached is not None and self.reached >= self.end

    @property
    def is_awaited(self) -> bool:
        return not self.buffer and self.reached is None

    @property
    def is_away(self) -> bool:
        return not self.is_done and (not self.has_leader or self.waited > PATIENCE_SECONDS)


class _Share:
    """The partitions that this process reads: all, those listed, or every nth."""

    def __init__(self, text: str | None, topic: str) -> None:
        self._text, self._topic = text, topic
        self._listed: set[int] = set()
        self._place, self._readers = 0, 1
        if text is None:
            return
        if re.fullmatch(r"[0-9]{1,9}(,[0-9]{1,9})*", text):
            self._listed = set(map(int, text.split(",")))
            return
        share = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
        if not (share and 0 < int(share[1]) <= int(share[2])):
            raise FourfoldError(
                f"{topic}: partitions is {shown(text)}. Write 1/3 for the first of three "
                "processes, or list the partitions, as in 0,2."
            )
        self._place, self._readers = int(share[1]) - 1, int(share[2])

    def among(self, numbers: Collection[int]) -> list[int]:
        own = self._listed or {x for x in numbers if x % self._readers == self._place}
        if self._text is not None and not (own and own.issubset(numbers)):
            raise FourfoldError(
                f"{self._topic} has the partitions {listed(sorted(numbers))}, which do not cover "
                f"partitions={self._text}. Ask for those that there are, in fewer processes."
            )
        return sorted(own)


class KafkaSource(Broker):
    def __init__(self, url: str, wanted: FieldSelection, follow: bool) -> None:
        super().__init__(url, wanted, follow)
        self._kafka = require("confluent_kafka", "kafka", "Reading a Kafka topic")
        if "@" in self._parts.netloc:
            raise FourfoldError(
                f"{self.name} has a user in its address. Kafka takes one as settings, as in "
                "?security.protocol=sasl_ssl&sasl.mechanism=PLAIN&sasl.username=U&sasl.password=P."
            )
        given = dict(parse_qsl(self._parts.query, keep_blank_values=True))
        self._share = _Share(share := given.pop("partitions", None), self.name)
        if share is not None:
            self.identity += f"?partitions={share}"
        reset = given.get("auto.offset.reset", "earliest")
        if reset.lower() not in _RESETS:
            raise FourfoldError(
                f"{self.name}: auto.offset.reset is {shown(reset)}. Use earliest, latest or error."
            )
        self._reset = _RESETS[reset.lower()]
        self._error: KafkaError | None = None
        self._reason: str | None = None
        settings = {
            "bootstrap.servers": self._parts.netloc,
            "group.id": "fourfold",
            "reconnect.backoff.max.ms": 2000,
            "fetch.wait.max.ms": 100,
            "fetch.queue.backoff.ms": 10,
            "log_level": 0,
            **given,
            # The client would skip what retention has taken, and say nothing.
            "auto.offset.reset": "error",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "error_cb": self._note_error,
        }
        try:
            self._consumer = self._kafka.Consumer(settings)
        except self._kafka.KafkaException as error:
            raise FourfoldError(f"{self.name}: {error.args[0].str()}.") from None
        self._partitions: dict[int, _Partition] = {}
        self._cluster: str | None = None
        self._discover_at = 0.0

    def _note_error(self, error: "KafkaError") -> None:
        if error.name() != "_ALL_BROKERS_DOWN":
            self._reason = error.str()
        # The client mends the loss of one connection by itself.
        if error.name() != "_TRANSPORT":
            self._error = error
        self._discover_at = min(self._discover_at, time.monotonic() + 1)

    def _fetch(self) -> Records | None:
        try:
            if not self.connected or time.monotonic() > self._discover_at:
                self._discover()
            self._start_partitions()
            self._poll()
        except self._kafka.KafkaException as error:
            raise BrokerAway(self._explained(error.args[0])) from None
        messages = self._in_order()
        self._judge_partitions()
        events = [message for message in messages if message.value() is not None]
        records = self._decoded(
            [_payload(message.value() or b"") for message in events],
            lambda row: (
                f"{self.name}, partition {events[row].partition()}, offset {events[row].offset()}"
            ),
        )
        if tombstones := len(messages) - len(events):
            return replace(records or Records(), skipped={"tombstone": tombstones})
        return records

    def _explained(self, error: "KafkaError") -> str:
        """Why a connection failed is told only to the callback, which a poll runs."""
        for number, partition in self._partitions.items():
            self._stop(number, partition)
        self._consumer.poll(0)
        is_vague = error.name() in ("_TRANSPORT", "_TIMED_OUT", "_ALL_BROKERS_DOWN")
        return self._reason if is_vague and self._reason else str(error.str())

    def _discover(self) -> None:
        cluster = self._consumer.list_topics(self._key, timeout=_ASK_SECONDS)
        topic = cluster.topics[self._key]
        if topic.error:
            raise self._kafka.KafkaException(topic.error)
        is_first = not self._partitions
        if self._cluster not in (None, cluster.cluster_id):
            cause = f"{self.name} is on another cluster than before. Reading it from its start."
            self._losses.append(Loss(cause))
            for number, partition in self._partitions.items():
                self._stop(number, partition)
            self._partitions = {}
        self._cluster = cluster.cluster_id
        for number in self._partitions.keys() - topic.partitions.keys():
            self._stop(number, self._partitions.pop(number))
            self._losses.append(Loss(f"{self.name} no longer has partition {number}."))
        for number in self._share.among(topic.partitions):
            partition = self._partitions.setdefault(number, _Partition(is_new=is_first))
            partition.has_leader = topic.partitions[number].leader in cluster.brokers
        if not self.connected:
            self._consumer.poll(0)
            self._error = self._reason = None
        self._discover_at = time.monotonic() + _DISCOVERY_SECONDS

    def _stop(self, number: int, partition: _Partition) -> None:
        """It will be started again from the last message read, which is then checked."""
        if partition.is_fetching:
            where = [self._kafka.TopicPartition(self._key, number)]
            if partition.is_paused:
                self._consumer.resume(where)
            self._consumer.incremental_unassign(where)
        partition.is_fetching = partition.is_paused = False
        partition.reached = None

    def _start_partitions(self) -> None:
        began, starts = time.monotonic(), []
        # Those that have failed go last, so that they keep no other waiting.
        for number, partition in sorted(self._partitions.items(), key=lambda x: x[1].waited):
            if partition.is_fetching or partition.buffer or not partition.has_leader:
                continue
            if time.monotonic() > began + _ASK_SECONDS:
                break
            where = self._kafka.TopicPartition(self._key, number)
            try:
                offsets = self._consumer.get_watermark_offsets(where, timeout=_ASK_SECONDS)
            except self._kafka.KafkaException as error:
                self._reason, offsets = error.args[0].str(), None
            if offsets is None:
                partition.waited += time.monotonic() - began + _POLL_SECONDS
                continue
            where.offset = self._first_offset(number, partition, *offsets)
            partition.is_fetching = True
            starts.append(where)
        if starts:
            self._consumer.incremental_assign(starts)

    def _first_offset(self, number: int, partition: _Partition, low: int, high: int) -> int:
        if partition.end is None and not self._follow:
            partition.end = high
        if partition.next is None:
            partition.next = high if partition.is_new and self._reset == "latest" else low
        elif not low <= partition.next <= high and self._reset == "error":
            raise FourfoldError(
                f"{self.name} no longer has offset {partition.next} of partition {number}. To "
                "count the loss and read on, use auto.offset.reset=earliest."
            )
        elif partition.next > high:
            self._forget(number, partition)
            partition.next = low
        elif partition.next < low:
            start = high if self._reset == "latest" else low
            cause = f"{self.name} dropped them from partition {number} before they were read."
            self._losses.append(Loss(cause, start - partition.next))
            partition.next = start
        mark = partition.mark
        return mark[0] if mark and mark[0] >= low else partition.next

    def _forget(self, number: int, partition: _Partition) -> None:
        cause = (
            f"Partition {number} of {self.name} is not the one that was being read, as when a "
            "topic is made again. Reading it from its start."
        )
        self._losses.append(Loss(cause))
        partition.next = partition.mark = None
        partition.is_new = False

    def _poll(self) -> None:
        messages = self._consumer.consume(BATCH, timeout=_POLL_SECONDS)
        for message in messages:
            number, error, offset = message.partition(), message.error(), message.offset()
            partition = self._partitions.get(number)
            if error is not None and error.name() not in ("_PARTITION_EOF", "_AUTO_OFFSET_RESET"):
                self._error = error
            elif partition is None or not partition.is_fetching or partition.is_done:
                continue
            elif error is not None and error.name() == "_AUTO_OFFSET_RESET":
                self._stop(number, partition)
            elif error is not None:
                partition.reached = offset
                if partition.end is not None:
                    partition.reached = partition.end = min(offset, partition.end)
            elif partition.end is not None and offset >= partition.end:
                partition.reached = partition.end
            elif offset >= (partition.next or 0):
                partition.buffer.append(message)
                partition.reached = partition.end if offset + 1 == partition.end else None
            elif (mark := partition.mark) and mark[0] == offset and mark != _mark_of(message):
                self._forget(number, partition)
                self._stop(number, partition)
        for number, partition in self._partitions.items():
            is_in_vain = partition.is_awaited and len(messages) < BATCH
            partition.waited += _POLL_SECONDS * is_in_vain
            partition.waited *= partition.is_awaited
            is_full = partition.is_done or len(partition.buffer) > _MOST_BUFFERED
            if partition.is_fetching and is_full != partition.is_paused:
                switch = self._consumer.pause if is_full else self._consumer.resume
                switch([self._kafka.TopicPartition(self._key, number)])
                partition.is_paused = is_full
        error, self._error = self._error, None
        if error:
            raise self._kafka.KafkaException(error)

    def _in_order(self) -> "list[Message]":
        """Messages, oldest first, until a partition that has more to send runs dry."""
        partitions = self._partitions
        if any(each.is_awaited and not each.is_away for each in partitions.values()):
            return []
        heads = [
            (x.buffer[0].timestamp()[1], number) for number, x in partitions.items() if x.buffer
        ]
        heapq.heapify(heads)
        messages, lasts = [], {}
        while heads:
            _, number = heapq.heappop(heads)
            partition = partitions[number]
            lasts[number] = message = partition.buffer.popleft()
            messages.append(message)
            if partition.buffer:
                heapq.heappush(heads, (partition.buffer[0].timestamp()[1], number))
            elif partition.reached is None:
                break
        for number, message in lasts.items():
            partitions[number].mark = mark = _mark_of(message)
            partitions[number].next = mark[0] + 1
        for partition in partitions.values():
            # A transaction ends in an offset that is no message, and so can be no loss.
            if partition.reached is not None and not partition.buffer:
                partition.next = max(partition.next or 0, partition.reached)
        return messages

    def _judge_partitions(self) -> None:
        partitions = self._partitions.values()
        away = sorted(number for number, each in self._partitions.items() if each.is_away)
        self.trouble = None
        self.caught_up = all(
            not x.buffer and (x.reached is not None or x.is_away) for x in partitions
        )
        if not away:
            return
        has_leader = any(self._partitions[number].has_leader for number in away)
        cause = (self._reason or "no answer").rstrip(".") if has_leader else "no leader"
        which = f"{'Partitions' if away[1:] else 'Partition'} {listed(away)} of {self.name}"
        self.trouble = f"{which} cannot be read just now: {cause}. Any others are being read."
        if not self._follow and self.caught_up:
            self.caught_up = False
            if all(self._partitions[number].waited > PATIENCE_SECONDS for number in away):
                raise FourfoldError(f"{which} could not be read: {cause}.")

    def position(self) -> Position:
        partitions = self._partitions.items()
        position = {
            "next": [[number, x.next] for number, x in partitions if x.next is not None],
            "marks": [[number, *x.mark] for number, x in partitions if x.mark],
            "cluster": self._cluster,
        }
        return {key: value for key, value in position.items() if value or key == "next"}

    def seek(self, position: Position, saved_at: int) -> None:
        marks = {number: mark for number, *mark in position.get("marks", ())}
        self._partitions = {x: _Partition(offset, marks.get(x)) for x, offset in position["next"]}
        self._cluster = position.get("cluster")

    def close(self) -> None:
        self._consumer.close()


def _mark_of(message: "Message") -> list[int]:
    return [message.offset() or 0, zlib.crc32(message.value() or b"", message.timestamp()[1])]


def _payload(value: bytes) -> bytes:
    prefix = value < b"\x02" and _SCHEMA_PREFIX.match(value)
    return value[prefix.end() :] if prefix else value
