"""scikit-learn code in which only the import of the metrics has changed.

python examples/sklearn_swap.py
"""

from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.naive_bayes import GaussianNB

# This was: from sklearn.metrics import ...
from fourfold.sklearn import classification_report, f1_score, make_scorer

images, labels = load_digits(return_X_y=True)
scorer = make_scorer(f1_score, average="macro")
print("macro-F1 by fold:", cross_val_score(GaussianNB(), images, labels, scoring=scorer).round(3))
print(classification_report(labels, cross_val_predict(GaussianNB(), images, labels)))
