"""CIA in your own attention model and your own training loop. All that comes from wsimil is `CounterfactualLoss`.

Run it in a folder with labels.csv (slide_id, case_id, label), after `wsimil extract` or `wsimil import`:

    python own_attention_model.py work/features/resnet50
"""

import argparse
import csv
import random
from pathlib import Path

import h5py
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from wsimil.models.cia import CounterfactualLoss


class MyModel(nn.Module):
    def __init__(self, features, classes):
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(features, 128), nn.ReLU())
        self.attend = nn.Sequential(nn.Linear(128, 64), nn.Tanh(), nn.Linear(64, 1))
        self.classify = nn.Linear(128, classes)

    def forward(self, bag):
        """Besides the logits, CIA needs the attention weights and a way to predict from other weights."""
        tiles = self.embed(bag)  # (N, 128)
        weights = self.attend(tiles).squeeze(-1).softmax(-1)  # (N,)

        def predict(weights):
            return self.classify(weights @ tiles)

        return predict(weights), weights, predict


def train(model, slides, epochs):
    cia = CounterfactualLoss("random", weight=0.2)
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-3)
    for _ in range(epochs):
        for bag, label in random.sample(slides, len(slides)):
            logits, weights, predict = model(bag)
            loss = cross_entropy(logits, label) + cia(logits, weights, predict, label)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()


def read_cohort(folder):
    """Training and test slides, as (bag, label). Every third patient is for testing."""
    with Path("labels.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    classes = sorted({row["label"] for row in rows})
    held_out = set(sorted({row["case_id"] for row in rows})[::3])
    training, test = [], []
    for row in rows:
        with h5py.File(folder / f"{row['slide_id']}.h5") as file:
            bag = torch.from_numpy(file["features"][:]).float()  # (N, D)
        (test if row["case_id"] in held_out else training).append((bag, torch.tensor(classes.index(row["label"]))))
    # Features share a mean that can dwarf their differences, and hold the loss at chance.
    mean = torch.stack([bag.mean(0) for bag, _ in training]).mean(0)
    for bag, _ in training + test:
        bag -= mean
    return training, test, classes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train an attention model with CIA's loss.")
    parser.add_argument("features", type=Path, help="a folder in work/features/")
    parser.add_argument("--epochs", type=int, default=30)
    options = parser.parse_args()
    random.seed(0)
    torch.manual_seed(0)

    training, test, classes = read_cohort(options.features)
    model = MyModel(training[0][0].shape[1], len(classes))
    train(model, training, options.epochs)
    with torch.no_grad():
        right = sum(int(model(bag)[0].argmax() == label) for bag, label in test)
    print(f"{right} of {len(test)} held-out slides are classified rightly.")
