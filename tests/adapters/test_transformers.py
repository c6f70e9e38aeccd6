import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score
from support.ranks import run_example

import fourfold as ff

pytestmark = [pytest.mark.integration, pytest.mark.filterwarnings("ignore:.*pin_memory")]

MODES = {
    "streaming": {"batch_eval_metrics": True},
    "whole": {},
    "lists of batches": {"eval_do_concat_batches": False},
}


@pytest.fixture(scope="module")
def hf():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_OFFLINE", "1")
        yield pytest.importorskip("transformers")


@pytest.fixture(scope="module")
def compute_metrics(hf):
    from fourfold.transformers import ComputeMetrics

    return ComputeMetrics


def evaluate(hf, folder, task, labels, metrics, arguments, preprocess=None, **config):
    """Trainer's second result, and the logits of the tiny model."""
    import torch

    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = hf.BertConfig(
        vocab_size=20, intermediate_size=8, num_labels=3, initializer_range=1.0, **sizes, **config
    )
    model = getattr(hf, f"BertFor{task}Classification")(config).eval()
    tokens = torch.randint(0, 20, (len(labels), 6))
    trainer = hf.Trainer(
        model,
        hf.TrainingArguments(
            folder, report_to="none", use_cpu=True, disable_tqdm=True, **arguments
        ),
        eval_dataset=[
            {"input_ids": ids, "labels": each}
            for ids, each in zip(tokens, torch.tensor(labels), strict=True)
        ],
        compute_metrics=metrics,
        preprocess_logits_for_metrics=preprocess,
    )
    trainer.evaluate()
    return trainer.evaluate(), model(tokens).logits.detach().numpy()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("task", ["Sequence", "Token"])
@pytest.mark.parametrize("outputs", ["logits", "argmax", "with hidden states"])
def test_trainer_gives_sklearns_values(hf, compute_metrics, tmp_path, task, mode, outputs):
    rng = np.random.default_rng(0)
    labels = rng.choice([0, 1, 2, -100], (37, 6) if task == "Token" else 37)
    metrics = compute_metrics()
    argmax = (lambda logits, _: logits.argmax(-1)) if outputs == "argmax" else None
    hidden = {"output_hidden_states": outputs == "with hidden states"}
    got, logits = evaluate(hf, tmp_path, task, labels, metrics, MODES[mode], argmax, **hidden)
    truth, pred = labels[labels != -100], logits.argmax(-1)[labels != -100]
    assert len(set(pred)) > 1
    assert got["eval_accuracy"] == pytest.approx(accuracy_score(truth, pred), rel=1e-12)
    assert got["eval_f1.macro"] == pytest.approx(f1_score(truth, pred, average="macro"), rel=1e-12)
    assert metrics.last_snapshot.rows == len(truth)
    assert metrics.last_snapshot.skipped == {"ignored": labels.size - len(truth)}


def test_multilabel(hf, compute_metrics, tmp_path):
    labels = np.random.default_rng(0).integers(0, 2, (21, 3)).astype(np.float32)
    metrics = compute_metrics("f1.micro", multilabel=True)
    got, logits = evaluate(hf, tmp_path, "Sequence", labels, metrics, MODES["streaming"])
    assert got["eval_f1.micro"] == pytest.approx(f1_score(labels, logits >= 0, average="micro"))


def test_a_refused_batch_leaves_nothing_for_the_next_evaluation(hf, compute_metrics):
    metrics = compute_metrics("accuracy")
    assert metrics(hf.EvalPrediction(np.eye(2), np.array([1, 0])), compute_result=False) == {}
    with pytest.raises(ff.FourfoldError, match="is 7"):
        metrics(hf.EvalPrediction(np.eye(2), np.array([7, 0])))
    assert metrics(hf.EvalPrediction(np.eye(2), np.array([0, 1]))) == {"accuracy": 1}


def test_what_cannot_be_told_apart_is_refused(hf, compute_metrics):
    with pytest.raises(ff.FourfoldError, match="EvalPrediction"):
        compute_metrics()((np.array([0]), np.array([1])))
    with pytest.raises(ff.FourfoldError, match="label_names"):
        compute_metrics()(hf.EvalPrediction((np.eye(2),) * 2, (np.array([0, 1]),) * 2))


def test_the_example(hf, tmp_path):
    assert "eval_f1.macro" in run_example("transformers_tokens.py", tmp_path)
