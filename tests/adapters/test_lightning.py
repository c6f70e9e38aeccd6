import math
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, f1_score
from support.ranks import run_example, run_ranks

import fourfold as ff

pytestmark = [
    pytest.mark.integration,
    pytest.mark.filterwarnings("ignore:.*(many workers|resuming from|LeafSpec|Skipping|Be aware)"),
]


@pytest.fixture(scope="module")
def runs():
    pytest.importorskip("lightning")
    from support import lightning_runs

    return lightning_runs


@pytest.fixture(scope="module")
def ranks(runs, tmp_path_factory):
    return run_ranks("support.lightning_runs", tmp_path_factory.mktemp("ranks"))


def macro_f1(data):
    truth, logits = data.tensors
    return pytest.approx(f1_score(truth, logits.argmax(1), average="macro"), rel=1e-6)


def matrix_of_epoch(trained, epoch):
    _, truth, pred = np.array([row for row in trained if row[0] == epoch]).T
    return confusion_matrix(truth, pred).tolist()


def test_epochs_stages_and_loaders_stay_apart(runs):
    data = {"train": runs.rows(50, 0), "val/0": runs.rows(31, 1), "val/1": runs.rows(17, 2)}
    data["test"] = runs.rows(23, 3)
    train, *val, test = (runs.DataLoader(each, batch_size=8) for each in data.values())
    metrics = runs.LogMetrics(["f1.macro", "recall[2]"])
    trainer = runs.trainer(metrics, max_epochs=3)
    trainer.fit(runs.Echo(), train, val)
    logged = dict(trainer.callback_metrics)
    logged |= trainer.test(runs.Echo(), test, verbose=False)[0]
    assert set(logged) == {f"{name}/{key}" for name in data for key in ("f1.macro", "recall/2")}
    for name, each in data.items():
        assert metrics.last_snapshots[name].rows == len(each)
        assert float(logged[f"{name}/f1.macro"]) == macro_f1(each)


@pytest.mark.parametrize(("step", "epochs"), [(4, 1), (10, 2), (14, 2), (4, 2)])
def test_a_checkpoint_within_an_epoch(runs, tmp_path, step, epochs):
    snapshot, trained = runs.interrupted_and_resumed(tmp_path, step, epochs)
    assert snapshot.rows == 100
    assert snapshot.matrix.tolist() == matrix_of_epoch(trained, epochs - 1)


def test_two_ranks_are_exact_with_the_sampler(runs, ranks):
    data = runs.rows(1001, 1)
    truth, logits = data.tensors
    for report in ranks:
        snapshot, logged, said = report["exact"]
        assert snapshot.matrix.tolist() == confusion_matrix(truth, logits.argmax(1)).tolist()
        assert logged["val/f1.macro"] == macro_f1(data)
        assert said == []


def test_two_ranks_say_when_rows_were_padded(ranks):
    for report in ranks:
        snapshot, _, (said,) = report["padded"]
        assert snapshot.rows == 1002
        assert "padded 1,001 rows to 1,002" in said
        assert "EvalSampler" in said


def test_a_checkpoint_holds_the_rows_of_both_ranks(ranks):
    trained = ranks[0]["resumed"][1] + ranks[1]["resumed"][1]
    for report in ranks:
        assert report["resumed"][0].rows == 100
        assert report["resumed"][0].matrix.tolist() == matrix_of_epoch(trained, 0)


def test_an_undefined_metric_is_logged_as_nan(runs):
    (logged,) = runs.validate(runs.LogMetrics("precision"), truth=[0, 1], pred=[0, 0])
    assert math.isnan(logged["val/precision"])


def test_multilabel_with_a_prefix(runs):
    metrics = runs.LogMetrics("recall.micro", prefix="tags/", multilabel=True)
    logged = runs.validate(metrics, truth=np.array([[1, 1]]), pred=np.array([[1, 0]]))
    assert logged == [{"tags/val/recall.micro": 0.5}]


def test_a_step_that_returns_too_little(runs):
    with pytest.warns(ff.FourfoldWarning, match="counted no val rows"):
        runs.validate(runs.LogMetrics(), target=[0], preds=[0])
    with pytest.raises(ff.FourfoldError, match='no "truth"'):
        runs.validate(runs.LogMetrics(), target=[0], pred=[0])


@pytest.mark.parametrize(
    ("metrics", "settings", "message"),
    [
        ("f1.marco", {}, "macro"),
        ("roc_auc", {}, "score_type"),
        ("recall[2]", {"labels": 2}, "no label '2'"),
        ([], {}, "at least one"),
        ("f1", {"missing": "drop"}, "missing"),
    ],
)
def test_mistakes_are_refused_before_training(runs, metrics, settings, message):
    with pytest.raises(ff.FourfoldError, match=message):
        runs.LogMetrics(metrics, **settings)


def test_the_example(runs, tmp_path):
    assert "val/f1.macro: 0.9" in run_example("lightning_digits.py", tmp_path)


def test_ranks_that_each_had_every_row_are_warned_of(ranks):
    for report in ranks:
        snapshot, _, (said,) = report["undealt"]
        assert snapshot.rows == 2002
        assert "each row 2 times" in said
        assert "EvalSampler" in said


def test_keys_that_would_coincide_are_numbered(runs):
    metrics = runs.LogMetrics(["recall[a/b]", "recall[a+b]"])
    with pytest.warns(ff.FourfoldWarning, match="NaN"):
        (logged,) = runs.validate(metrics, truth=["a+b"], pred=["a+b"])
    assert logged == pytest.approx({"val/recall/a_b": math.nan, "val/recall/a_b_2": 1}, nan_ok=True)


def test_a_port_of_a_metric_collection(runs):
    import torchmetrics as tm

    class Original(runs.Echo):
        def __init__(self):
            super().__init__()
            task = {"task": "multiclass", "num_classes": 3, "average": "macro"}
            metrics = {"f1.macro": tm.F1Score(**task), "roc_auc.macro": tm.AUROC(**task)}
            self.theirs = tm.MetricCollection({x.replace(".", "_"): metrics[x] for x in metrics})
            self.steps = []

        def training_step(self, batch):
            self.steps.append(self.theirs(batch[1].softmax(1), batch[0]))
            return super().training_step(batch)

    class Reader(runs.lightning.Callback):
        def on_train_batch_end(self, trainer, *_):
            steps.append(float(trainer.callback_metrics["train/f1.macro_step"]))

    names, steps, module = ["f1.macro", "roc_auc.macro"], [], Original()
    metrics = runs.LogMetrics(names, on_step=True, prog_bar=True, score_type="logit")
    trainer = runs.trainer(metrics, Reader(), max_epochs=1)
    trainer.fit(module, runs.DataLoader(runs.rows(96, 0), batch_size=32))
    assert steps == pytest.approx([float(each["f1_macro"]) for each in module.steps])
    for name, value in module.theirs.compute().items():
        key = "train/" + name.replace("_macro", ".macro")
        assert trainer.progress_bar_metrics[key] == pytest.approx(float(value))


def test_several_heads_with_names_and_groups(runs):
    class Heads(runs.Echo):
        def validation_step(self, batch, batch_idx):
            first = {"truth": [0, 1, 1], "pred": [0, 1, 1], "by": {"os": ["a", "a", "b"]}}
            return first | {"age": [0, 0, 1], "age_logits": np.eye(2)[[0, 1, 0]]}

    keys = {"truth": "age", "scores": "age_logits"}
    age = runs.LogMetrics(
        "recall[*]", prefix="age/", keys=keys, names=["young", "old"], zero_division=0
    )
    trainer = runs.trainer(runs.LogMetrics("accuracy"), age)
    (logged,) = trainer.validate(Heads(), runs.DataLoader([0]), verbose=False)
    assert (logged["val/accuracy"], logged["val/os/b/accuracy"]) == (1, 1)
    assert (logged["age/val/recall/young"], logged["age/val/os/b/recall/young"]) == (0.5, 0)


def test_named_loaders_keep_their_numbers_too(runs):
    data = {"clean": runs.rows(9, 0), "noisy": runs.rows(7, 1)}
    trainer = runs.trainer(metrics := runs.LogMetrics("f1.macro", on_step=True))
    loaders = {name: runs.DataLoader(each, batch_size=4) for name, each in data.items()}
    logged = trainer.validate(runs.Echo(), loaders, verbose=False)[0]
    assert logged["val/noisy/f1.macro"] == logged["val/1/f1.macro"] == macro_f1(data["noisy"])
    assert metrics.last_snapshots["val/clean"].rows == 9


def test_an_undefined_epoch_that_would_stop_early(runs):
    class Silent(runs.Echo):
        def training_step(self, batch):
            return self.bias.sum()

        def validation_step(self, batch, batch_idx):
            return {"truth": [0, 1], "pred": [0, 0]}

    def epochs(**options):
        stopper = runs.lightning.pytorch.callbacks.EarlyStopping("val/precision", mode="max")
        trainer = runs.trainer(runs.LogMetrics("precision", **options), stopper, max_epochs=2)
        trainer.fit(Silent(), *[runs.DataLoader(runs.rows(2, 0), batch_size=2)] * 2)
        return trainer.current_epoch

    with pytest.warns(ff.FourfoldWarning, match="zero_division=0"):
        assert epochs() == 1
    assert epochs(zero_division=0) == 2


def test_zero_division_reaches_averages(runs):
    metrics = runs.LogMetrics("precision.macro", zero_division=1)
    assert runs.validate(metrics, truth=[0, 1], pred=[0, 0]) == [{"val/precision.macro": 0.75}]


def test_entities_and_masks(runs):
    tags = runs.LogMetrics("f1.micro", spans=True)
    assert runs.validate(tags, truth=[["B-X", "O"]], pred=[["B-X", "O"]]) == [{"val/f1.micro": 1}]
    masks = runs.LogMetrics("image_dice[1]", segmentation=True)
    logged = runs.validate(masks, truth=[[1, 1], [1, 0]], pred=[[1, 1], [0, 0]])
    assert logged == [{"val/image_dice/1": 0.5}]


def test_the_older_import(runs, tmp_path):
    import pytorch_lightning as pl

    class Module(pl.LightningModule):
        def validation_step(self, batch):
            return {"truth": [0, 1], "pred": [0, 0]}

    quiet = {"logger": False, "enable_progress_bar": False, "default_root_dir": tmp_path}
    trainer = pl.Trainer(callbacks=[runs.LogMetrics("accuracy")], accelerator="cpu", **quiet)
    assert trainer.validate(Module(), runs.DataLoader([0]), verbose=False) == [
        {"val/accuracy": 0.5}
    ]


@pytest.mark.parametrize(("settings", "key"), [({}, "scores"), ({"labels": 5}, "pred")])
def test_a_step_has_the_values_of_its_batch_alone(runs, settings, key):
    names = ["f1.macro", "recall[*]", "balanced_accuracy", "mcc", "rows"]
    settings, random, logged = settings | {"ignore": -1}, np.random.default_rng(0), {}
    metrics = runs.LogMetrics(names, on_step=True, **settings)
    trainer = SimpleNamespace(sanity_checking=False, training=True)
    module = SimpleNamespace(log=lambda key, value, **_: logged.update({key: value}))
    for at, size in enumerate([3, 40, 2, 1, 7, 40, 5, 5]):
        scores, truth = random.random((size, 5)), random.integers(-1, 5 * (size > 1), size)
        batch = {"truth": truth, key: scores if key == "scores" else scores.argmax(1)}
        batch |= {"weights": random.random(size)} if at == 6 else {}
        steps = []
        for callback in (metrics, runs.LogMetrics(names, on_step=True, **settings)):
            logged.clear()
            callback.on_train_batch_end(trainer, module, batch, None, at * (callback is metrics))
            steps.append({key: value for key, value in logged.items() if not math.isnan(value)})
        assert steps[0] == steps[1]


def test_a_step_may_name_its_clusters(runs):
    truth, pred = np.random.default_rng(0).integers(0, 2, (2, 200))
    given = {"truth": truth, "pred": pred, "cluster": np.arange(200) // 4}
    metrics, counter = runs.LogMetrics("accuracy", on_step=True), ff.ConfusionCounter()
    runs.validate(metrics, **{key: column.tolist() for key, column in given.items()})
    counter.update(**given)
    assert metrics.last_snapshots["val"].interval("accuracy") == counter.snapshot().interval(
        "accuracy"
    )
