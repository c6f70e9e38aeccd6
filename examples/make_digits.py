"""Write digits.csv: a real model's predictions for the UCI handwritten digits.

The images and their labels are by E. Alpaydin and C. Kaynak (Optical Recognition of Handwritten
Digits, UCI Machine Learning Repository), in the copy that scikit-learn ships.
"""

import csv
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import MultinomialNB

images, digits = load_digits(return_X_y=True)
predicted = cross_val_predict(MultinomialNB(), images, digits, cv=5)

with Path(__file__).with_name("digits.csv").open("w", newline="") as file:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["image", "digit", "predicted"])
    writer.writerows(zip(range(len(digits)), digits, predicted, strict=True))
