"""The documented set-ups, on real servers: FastAPI, uvicorn, Redis, Prometheus and Alertmanager."""

import gc
import json
import os
import random
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import pytest
from support.commands import run, run_json
from support.servers import MockKafka, program, running
from support.watching import START, free_port, get, wait_for, watch

import fourfold as ff
from fourfold.live.alerting import outbox

pytestmark = pytest.mark.integration
EXAMPLES = Path(__file__).parents[2] / "examples"


def query(port, expression):
    status, body = get(f"http://127.0.0.1:{port}/api/v1/query?query={quote(expression)}")
    return (
        [float(x["value"][1]) for x in json.loads(body)["data"]["result"]] if status == 200 else []
    )


@contextmanager
def with_its_workers(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": folder, "env": os.environ | {"PATH": path}, "start_new_session": True}
    with running(*shlex.split(command), **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_the_service_ends_with_the_exact_f1_after_a_worker_and_watch_are_killed(tmp_path):
    for module in ("fastapi", "uvicorn", "redis", "prometheus_client"):
        pytest.importorskip(module)
    program("redis-server"), program("prometheus")
    folder = shutil.copytree(EXAMPLES, tmp_path / "examples") / "service"
    ports = {usual: str(free_port()) for usual in ("6379", "8000", "9108", "9090")}
    for path in filter(Path.is_file, folder.iterdir()):
        words = re.split(r"\b(6379|8000|9108|9090|15s)\b", path.read_text())
        path.write_text("".join((ports | {"15s": "1s"}).get(word, word) for word in words))
    commands = dict(line.split(": ") for line in (folder / "Procfile").read_text().splitlines())
    chance, counter, workers = random.Random(0), ff.ConfusionCounter(positive="fraud"), set()

    def post(path):
        """As a client would, again and again until it is answered."""
        url = f"http://127.0.0.1:{ports['8000']}/{path}"
        return json.loads(wait_for(lambda: (x := get(url, "POST"))[0] == 200 and x[1]))

    def pay(payments):
        amounts = {payment: chance.randrange(1000) for payment in payments}
        answers = {x: post(f"predict?payment={x}&amount={amounts[x]}") for x in amounts}
        workers.update(answer["worker"] for answer in answers.values())
        return {x: (amounts[x] + chance.randrange(300) > 850, answers[x]) for x in amounts}

    def label(paid):
        for payment, (is_fraud, answer) in paid.items():
            post(f"label?payment={payment}&truth={'fraud' if is_fraud else 'ok'}")
            counter.add("fraud" if is_fraud else "ok", answer["verdict"])

    with ExitStack() as stack:
        started = {x: stack.enter_context(with_its_workers(commands[x], folder)) for x in commands}
        wait_for(lambda: label(pay([f"warm-{counter.snapshot().rows}"])) or len(workers) == 2)
        waiting = pay(range(100))
        worker = waiting[99][1]["worker"]
        assert os.getpgid(worker) == started["service"].pid
        os.kill(worker, signal.SIGKILL)
        label(waiting)
        waiting = pay(range(100, 200))
        wait_for(lambda: query(ports["9090"], "fourfold_pending_predictions") == [100])
        started["watch"].kill()
        label(waiting)
        label(pay(range(200, 300)))
        stack.enter_context(with_its_workers(commands["watch"], folder))
        exact, series = counter.snapshot(), '{monitor="fraud-v7", span="total", label="fraud"}'
        wait_for(lambda: query(ports["9090"], "fourfold_rows_total") == [exact.rows])
        wait_for(lambda: query(ports["9090"], f"fourfold:f1{series}") == [exact.f1()])
        assert 0.6 < exact.f1() < 0.95
        assert query(ports["9090"], "fourfold_labels_unmatched") == [0]


def test_two_watches_share_a_topic_and_the_rules_give_the_fleets_exact_metrics(tmp_path):
    pytest.importorskip("prometheus_client")
    chance, counter, port = random.Random(0), ff.ConfusionCounter(), free_port()
    flags = ["--truth", "y", "--pred", "p", "--time", "t", "--name", "fraud-v7"]
    with closing(MockKafka(4)) as kafka, ExitStack() as stack:
        for partition in range(4):
            # The workers differ in size and in quality, so that a mean of their metrics is wrong.
            rows = [
                (int(chance.random() < 0.5), chance.random())
                for _ in range(50 + 200 * (partition % 2))
            ]
            rows = [(y, y if luck > 0.4 * (partition % 2) + 0.05 else 1 - y) for y, luck in rows]
            kafka.send([json.dumps({"y": y, "p": p, "t": START}) for y, p in rows], partition)
            counter.update(*zip(*rows, strict=True))
        targets, exact = [], counter.snapshot()
        for share in ("1/2", "1,3"):
            source, state = f"{kafka.url}?partitions={share}", tmp_path / f"{len(targets)}.state"
            serving = ["--state", state, "--serve", "127.0.0.1:0"]
            process = stack.enter_context(
                watch(source, *flags, *serving, stdout=subprocess.DEVNULL)
            )
            targets.append(process.stderr.readline().split()[2][7:-1])
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(EXAMPLES / "prometheus_fleet.yml")],
            "scrape_configs": [{"job_name": "model", "static_configs": [{"targets": targets}]}],
        }
        (tmp_path / "prometheus.yml").write_text(json.dumps(config))
        server = [
            f"--config.file={tmp_path / 'prometheus.yml'}",
            f"--web.listen-address=127.0.0.1:{port}",
        ]
        stack.enter_context(
            running(program("prometheus"), *server, "--storage.tsdb.path=data", cwd=tmp_path)
        )
        wait_for(lambda: sorted(query(port, "fourfold_rows_total")) == [100, 500])
        for metric in ("precision", "recall", "f1"):
            wanted = pytest.approx([exact.metric(metric)] * 3, rel=1e-12)
            wait_for(lambda: query(port, f'fourfold:{metric}{{label="1"}}') == wanted)  # noqa: B023
        assert abs(query(port, 'avg(fourfold_window_metric{metric="f1"})')[0] - exact.f1()) > 0.05
        for span in ("window", "labelled"):
            wait_for(lambda: query(port, f"fourfold:{span}_spread_seconds") == [0])  # noqa: B023
        wait_for(lambda: query(port, 'ALERTS{alertname="FleetF1Low"}'))
        assert run_json("report", tmp_path / "*.state")["total"]["matrix"] == exact.matrix.tolist()
        process.kill()
        wait_for(lambda: not query(port, "fourfold:f1"))
        wait_for(lambda: query(port, 'ALERTS{alertname="FleetIncomplete"}'))
        for share, message in (("5/5", "do not cover"), ("0/2", "Write 1/3")):
            refused = run("watch", f"{kafka.url}?partitions={share}", *flags, "--until-end")
            assert (refused.exit_code, message in refused.stderr) == (2, True)


def test_alertmanager_holds_an_alert_for_as_long_as_it_fires(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "_REPEAT_SECONDS", 0.2)
    route = {"route": {"receiver": "none"}, "receivers": [{"name": "none"}]}
    (tmp_path / "config.yml").write_text(json.dumps(route | {"global": {"resolve_timeout": "3s"}}))
    address = f"127.0.0.1:{free_port()}"
    flags = ["--config.file=config.yml", "--storage.path=.", "--cluster.listen-address="]
    sending = {"webhook": f"http://{address}", "webhook_format": "alertmanager"}

    def active():
        return json.loads(get(f"http://{address}/api/v2/alerts")[1])

    server = program("prometheus-alertmanager")
    with running(server, *flags, f"--web.listen-address={address}", cwd=tmp_path):
        wait_for(lambda: get(f"http://{address}/-/ready")[0] == 200)
        rule = "accuracy < 0.8 for each group"
        monitor = ff.Monitor(window=50, step=50, alerts=rule, name="fraud-v7", **sending)
        monitor.update([1] * 50, [0] * 50, by={"region": ["EU"] * 50})
        (first,) = wait_for(active)
        labels = {"rule": rule, "monitor": "fraud-v7", "group": "region=EU"}
        assert first["labels"] == {"alertname": "FourfoldAlert"} | labels
        assert "0.0000 over 50 rows" in first["annotations"]["summary"]
        wait_for(lambda: active()[0]["updatedAt"] > first["endsAt"])
        monitor.save(tmp_path / "state")
        del monitor
        wait_for(lambda: gc.collect() >= 0 and not active())
        monitor = ff.Monitor.load(tmp_path / "state", **sending)
        monitor.status()
        wait_for(active)
        monkeypatch.setattr(outbox, "_REPEAT_SECONDS", 60)
        monitor.update([1] * 100, [1] * 100, by={"region": ["EU"] * 100})
        monitor.finish()
        assert active() == []
