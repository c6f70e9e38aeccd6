"""Simulated populations. Each takes a generator and a size, and gives the arguments of `update`."""

import numpy as np
from scipy.special import expit

TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]


def two_classes(rows_a_cluster=1, prevalence=0.3, sigma=0.0, ids=True, models=1):
    """Its size is in clusters, each of which has its own difficulty. Weights are lognormal."""

    def draw(random, size):
        cluster = np.arange(size).repeat(rows_a_cluster)
        truth = random.random(len(cluster)) < prevalence
        common, columns = random.normal(size=len(truth)), {"truth": truth}
        for model, name in enumerate(["scores"] if models == 1 else ["scores_a", "scores_b"]):
            skill = 0.8 + 0.1 * model + random.normal(0, 0.4 * (rows_a_cluster > 1), size)[cluster]
            noise = 0.9 * common + 0.44 * random.normal(size=len(truth))
            columns[name] = expit(1.5 * (skill * (2 * truth - 1) + noise) - 0.4)
        if sigma:
            columns["weights"] = random.lognormal(0, sigma, len(truth))
        if rows_a_cluster > 1 and ids:
            columns["cluster"] = cluster + random.integers(1 << 40)
        return columns

    return draw


def many_classes(classes, skill=2.0, sigma=0.0):
    """Logits. Some rows are easier than others, and some classes three times as common."""
    shares = np.geomspace(1, 3, classes)

    def draw(random, size):
        truth = random.choice(classes, size, p=shares / shares.sum())
        scores = random.normal(size=(size, classes))
        scores[np.arange(size), truth] += skill * random.lognormal(0, 0.5, size)
        weights = {"weights": random.lognormal(0, sigma, size)} if sigma else {}
        return {"truth": truth, "scores": scores} | weights

    return draw


def label_sets(labels, shared, sigma=0.0):
    """`shared` is how much a row's labels have in common, both in occurring and in being hard."""

    def draw(random, size):
        busy, skill = random.normal(0, shared, (2, size, 1))
        truth = random.random((size, labels)) < expit(busy + np.linspace(-3, -0.5, labels))
        scores = expit((1 + skill / 2) * (2 * truth - 1) + random.normal(size=truth.shape) - 0.3)
        weights = {"weights": random.lognormal(0, sigma, size)} if sigma else {}
        return {"truth": truth, "scores": scores} | weights

    return draw


def items(length, classes, sigma=0.0):
    """Sentences or images, each of which has its own rate of mistakes."""

    def draw(random, size):
        truth, other = random.integers(0, classes, (2, size, length))
        pred = np.where(random.random(truth.shape) < random.beta(0.6, 2, (size, 1)), other, truth)
        weights = {"weights": random.lognormal(0, sigma, size)} if sigma else {}
        return {"truth": truth, "pred": pred} | weights

    return draw


def profiles(random, rows, planted, rows_a_user=1):
    """Ten columns and 10% errors. One value may have 5 points more, and one pair 12 more."""
    users = rows // rows_a_user
    columns = {f"c{at}": random.integers(0, 5 + at % 6, users) for at in range(10)}
    rate = np.full(users, 0.1) if rows_a_user == 1 else random.beta(1, 9, users)
    if planted:
        rate += 0.05 * (columns["c1"] == 0) + 0.12 * ((columns["c2"] == 1) & (columns["c6"] == 2))
    columns |= {"user": np.arange(users), "rate": rate}
    columns = {name: column.repeat(rows_a_user) for name, column in columns.items()}
    truth, is_wrong = random.integers(0, 2, rows), random.random(rows) < columns.pop("rate")
    return columns | {"y": truth, "p": truth ^ is_wrong}
