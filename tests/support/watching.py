"""`fourfold watch` as a real process, and a stream with late labels to give it."""

import json
import random
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib import error, request

import fourfold as ff

START = 1_700_000_040
JOINED = ["--truth", "y", "--pred", "p", "--id", "id", "--time", "t", "--format", "json"]
JOINED += ["--window", "10m", "--step", "5m", "--label-wait", "5m", "--alert", "accuracy < 0.8"]


def late_events(count, seed=0):
    """JSON texts: ten predictions a second, labels up to 50 events later, and some faults."""
    chance, events = random.Random(seed), []
    for number in range(count):
        truth = chance.randrange(3)
        pred = (
            truth if chance.random() < (0.9 if number < count / 5 else 0.3) else chance.randrange(3)
        )
        events.append(
            (number, json.dumps({"id": f"r{number}", "t": START + number / 10, "p": pred}))
        )
        for _ in range(chance.choices([0, 1, 2], [2, 96, 2])[0]):
            events.append(
                (number + chance.randrange(-5, 50), f'{{"id": "r{number}", "y": {truth}}}')
            )
        if number % 5000 == 4999:
            events.append((number, '{"id": "cut'))
    return [text for _, text in sorted(events, key=lambda event: event[0])]


@contextmanager
def watch(*arguments, **options):
    command = [sys.executable, "-m", "fourfold", "watch", *map(str, arguments)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


def last_line(process):
    """What it prints at its orderly end, but for the wall clock's part."""
    output, messages = process.communicate(timeout=600)
    assert process.returncode == 0, messages
    return comparable(json.loads(output.splitlines()[-1]))


def comparable(line):
    return {key: x for key, x in line.items() if key not in ("idle_seconds", "stale", "changes")}


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def saved_rows(state):
    return ff.Monitor.load(state).total().rows if state.exists() else 0


def killed_again_and_again(arguments, state, send, events, kills=3):
    """Send the events in parts, and kill the monitor soon after each part begins to be saved."""
    chance, size = random.Random(1), -(-len(events) // (2 * kills))
    parts = [events[at : at + size] for at in range(0, len(events), size)]
    for first, second in zip(parts[::2], parts[1::2], strict=True):
        before = saved_rows(state)
        send(first)
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with watch(*arguments, "--state", state, "--save-every", "0", **quiet) as process:
            wait_for(lambda: saved_rows(state) > before or process.poll() is not None)  # noqa: B023
            send(second)
            time.sleep(chance.random() * 0.08)
            assert process.poll() is None
    with watch(*arguments, "--state", state, "--until-end") as process:
        return last_line(process)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def get(url, method="GET"):
    """The status and the text, which are 0 and nothing while the server is not there."""
    opener = request.build_opener(request.ProxyHandler({}))
    try:
        with opener.open(request.Request(url, method=method), timeout=120) as response:
            return response.status, response.read().decode()
    except error.HTTPError as refusal:
        with refusal:
            return refusal.code, refusal.read().decode()
    except OSError:
        return 0, ""
