"""scikit-learn's default random forest, on every core."""

import pandas as pd
from sklearn.ensemble import RandomForestClassifier


def train(samples: str, test: str) -> float:
    """Its accuracy on `test`."""
    learnt, held = pd.read_csv(samples), pd.read_csv(test)
    forest = RandomForestClassifier(n_jobs=-1, random_state=0)
    forest.fit(learnt.drop(columns="label"), learnt["label"])
    return forest.score(held.drop(columns="label"), held["label"])
