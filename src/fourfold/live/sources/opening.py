"""From what a user names to the source that reads it."""

import os
from functools import partial
from pathlib import Path

from fourfold.errors import FourfoldError
from fourfold.live.sources.base import EventSource, FieldSelection
from fourfold.live.sources.decoding import StreamDecoder
from fourfold.live.sources.followed import FileSource, PipeSource
from fourfold.live.sources.kafka_topic import KafkaSource
from fourfold.live.sources.redis_stream import RedisSource
from fourfold.live.sources.table_files import TableSource, is_finished_table

_BROKERS: dict[str, type[KafkaSource | RedisSource]] = {
    "kafka": KafkaSource,
    "redis": RedisSource,
    "rediss": RedisSource,
}


def open_source(name: str, wanted: FieldSelection, follow: bool) -> EventSource:
    """Without `follow`, a file or a broker ends where it ended at the first read."""
    if name == "-":
        return PipeSource("standard input", os.dup(0), StreamDecoder("standard input", wanted))
    scheme, is_address, _ = name.partition("://")
    if is_address:
        if scheme not in _BROKERS:
            raise FourfoldError(
                f"{scheme}:// cannot be followed. Name a file, - for standard input, "
                "kafka://HOST:PORT/TOPIC or redis://HOST:PORT/STREAM."
            )
        return _BROKERS[scheme](name, wanted, follow)
    path = Path(name).expanduser()
    if is_finished_table(path):
        return TableSource(path, wanted)
    if path.is_dir():
        raise FourfoldError(f"{name} is a folder. Name the one file that is being written.")
    if path.exists() and not path.is_file():
        return PipeSource(name, os.open(path, os.O_RDONLY), StreamDecoder(name, wanted))
    return FileSource(path, partial(StreamDecoder, wanted=wanted), follow)
