"""Prints the seconds of CLAM-SB's epoch in CLAM's own loops. Run it in CLAM's checkout. Arguments: FOLDER EPOCHS."""

import statistics
import sys
import time
from pathlib import Path

import pandas as pd
import torch
from dataset_modules.dataset_generic import Generic_Split
from models.model_clam import CLAM_SB
from utils.core_utils import train_loop_clam, validate_clam
from utils.utils import device, get_split_loader

folder, epochs = Path(sys.argv[1]), int(sys.argv[2])
table = pd.read_csv(folder / "labels.csv")
table["label"] = (table["label"] == "tumor").astype(int)
sides = {name: Generic_Split(rows.reset_index(), str(folder / "clam")) for name, rows in table.groupby("split")}
model, loss = CLAM_SB(dropout=0.25).to(device), torch.nn.CrossEntropyLoss()
optimiser = torch.optim.Adam(model.parameters(), lr=2e-4, weight_decay=1e-5)
times = []
for epoch in range(epochs):
    started = time.perf_counter()
    train_loop_clam(epoch, model, get_split_loader(sides["train"], training=True), optimiser, 2, 0.7, loss_fn=loss)
    validate_clam(0, epoch, model, get_split_loader(sides["val"]), 2, loss_fn=loss)
    times.append(time.perf_counter() - started)
print(statistics.median(times[1:]))
