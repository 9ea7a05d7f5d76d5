"""ABMIL beside CIA-MIL, on the same folds. Run this in a folder that holds slides/ and labels.csv."""

import wsimil

wsimil.tile("slides")
wsimil.extract(encoder="resnet50")
for cia in ("none", "random"):
    wsimil.train(labels="labels.csv", encoder="resnet50", cia=cia)

for name, metrics in wsimil.evaluate(perturb=True).items():
    auc = metrics["classification"]["auc"]["mean"]
    aopcr = metrics["faithfulness"]["attention"]["aopcr"]["mean"]
    print(f"{name:30} AUC {auc:5.1f}   AOPCR of attention {aopcr:5.1f}")
