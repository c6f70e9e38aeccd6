"""A live monitor of a simulated fraud model, which starts to miss frauds halfway through.

python examples/live_monitor.py                 # watch two hours of payments in 30 seconds
python examples/live_monitor.py --write FILE    # only write the events, as JSON Lines
"""

import argparse
import contextlib
import datetime
import heapq
import importlib.util
import json
import random
import subprocess
import sys
import time

START = datetime.datetime(2026, 1, 5, 9, tzinfo=datetime.UTC)
SECONDS = 7200
WATCH = [
    *("--truth", "truth", "--pred", "pred", "--id", "id", "--time", "time", "--by", "region"),
    *("--positive", "fraud", "--window", "20m", "--step", "1m", "--label-wait", "10m"),
    *("--alert", "recall < 0.7 for 5m", "--alert", "accuracy drops below 0.92"),
]


def events(payments):
    """Each event and its second. A label follows its prediction by up to five minutes."""
    chance, labels = random.Random(0), []
    for number in range(payments):
        second = number * SECONDS // payments
        while labels and labels[0][0] <= second:
            _, key, truth = heapq.heappop(labels)
            yield second, {"id": key, "truth": truth}
        fraud = chance.random() < 0.25
        recall = 0.9 if second < SECONDS / 2 else 0.5
        flagged = chance.random() < (recall if fraud else 0.04)
        moment = START + datetime.timedelta(seconds=second)
        prediction = {"id": number, "time": f"{moment:%Y-%m-%dT%H:%M:%SZ}"}
        prediction |= {"region": chance.choice(["EU", "US"]), "pred": "fraud" if flagged else "ok"}
        yield second, prediction
        heapq.heappush(labels, (second + chance.randrange(300), number, "fraud" if fraud else "ok"))


def play(seconds):
    command = [sys.executable, "-m", "fourfold", "watch", "-", *WATCH]
    if importlib.util.find_spec("prometheus_client"):
        command += ["--serve", "127.0.0.1:0"]
    began = time.monotonic()
    with (
        contextlib.suppress(KeyboardInterrupt, BrokenPipeError),
        subprocess.Popen(command, stdin=subprocess.PIPE, text=True, bufsize=1) as watch,
    ):
        for second, event in events(20_000):
            time.sleep(max(began + seconds * second / SECONDS - time.monotonic(), 0))
            print(json.dumps(event), file=watch.stdin)
    return watch.wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=30, help="how long the replay takes")
    parser.add_argument("--write", metavar="FILE", help="write a smaller stream there, and stop")
    options = parser.parse_args()
    if options.write is None:
        sys.exit(play(options.seconds))
    with open(options.write, "w", encoding="utf-8") as file:
        for _, event in events(1200):
            print(json.dumps(event, separators=(",", ":")), file=file)
