"""A model service that may run on any number of workers. The Procfile beside it starts it all.

No worker keeps a monitor, since a label seldom reaches the worker that made its prediction. Each
appends its events to one Redis stream, and one `fourfold watch` reads that.
"""

import json
import os
import time

import redis
from fastapi import FastAPI

app = FastAPI()
events = redis.Redis.from_url("redis://127.0.0.1:6379")


def record(**event: object) -> None:
    # Should Redis trim events before they are read, watch counts them as lost.
    events.xadd("events", {"data": json.dumps(event)}, maxlen=10_000_000)


@app.post("/predict")
def predict(payment: str, amount: float) -> dict[str, object]:
    verdict = "fraud" if amount > 700 else "ok"  # Your model goes here.
    record(id=payment, time=time.time(), pred=verdict)
    return {"verdict": verdict, "worker": os.getpid()}


@app.post("/label")
def label(payment: str, truth: str) -> None:
    # A client may retry either call: an id that comes twice counts once.
    record(id=payment, truth=truth)
