"""Evaluate a token classifier in Trainer batch by batch. The model is tiny, and built here.

python examples/transformers_tokens.py
"""

import tempfile

import torch
from transformers import BertConfig, BertForTokenClassification, Trainer, TrainingArguments

from fourfold.transformers import ComputeMetrics


def sentences(count):
    """Made-up sentences, whose tags follow from their tokens. Padding has the label -100."""
    tokens = torch.randint(1, 30, (count, 12))
    real = torch.arange(12) < torch.randint(4, 13, (count, 1))
    tags = torch.where(real, tokens % 3, -100)
    return [
        {"input_ids": ids, "attention_mask": mask, "labels": labels}
        for ids, mask, labels in zip(tokens * real, real.long(), tags, strict=True)
    ]


def main():
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=30,
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        num_labels=3,
    )
    metrics = ComputeMetrics(["accuracy", "f1.macro"])
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder,
            batch_eval_metrics=True,
            learning_rate=0.01,
            num_train_epochs=1,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        trainer = Trainer(
            BertForTokenClassification(config),
            arguments,
            train_dataset=sentences(160),
            eval_dataset=sentences(101),
            compute_metrics=metrics,
        )
        trainer.train()
        trainer.evaluate()
    print(metrics.last_snapshot.report())


if __name__ == "__main__":
    main()
