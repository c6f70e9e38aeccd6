"""Should a support vector machine replace logistic regression on handwritten digits?

Run it from anywhere: it needs scikit-learn, and writes two pages into the current folder.
It exits with 0 if the new model may ship, 1 if not, and 3 if the rows cannot tell.
"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

import fourfold as ff

images, digits = load_digits(return_X_y=True)
images = images / 16
ink = images.sum(axis=1)
strokes = np.array(["light", "medium", "heavy"])[np.digitize(ink, np.quantile(ink, [1 / 3, 2 / 3]))]

both = ff.PairedCounter(labels=10)
current = ff.ConfusionCounter(labels=10, score_type="probability")
for train, test in StratifiedKFold(5).split(images, digits):
    old = LogisticRegression(max_iter=1000).fit(images[train], digits[train])
    new = SVC().fit(images[train], digits[train])
    batch, by = images[test], {"strokes": strokes[test]}
    both.update(digits[test], old.predict(batch), new.predict(batch), by=by)
    current.update(digits[test], scores=old.predict_proba(batch), by=by)

comparison = both.snapshot()
print(comparison.report(), end="\n\n")

# Better on the whole, and nowhere worse by more than two points.
gates = comparison.check("f1.macro > 0", "accuracy >= -0.02 for each group", level=0.95)
print(gates)

current.snapshot().to_html("current.html", title="Digits: logistic regression")
comparison.to_html("comparison.html", gates=gates, title="Digits: logistic regression (A), SVM (B)")
print("\nWrote current.html and comparison.html")
raise SystemExit(gates.exit_status)
