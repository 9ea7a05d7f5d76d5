#!/bin/sh
# Run this in a folder that holds slides/, labels.csv and, optionally, annotations/.
# The one argument is the encoder. UNI's weights are gated; resnet50 needs no account.
set -eu
encoder=${1:-uni}

wsimil tile
wsimil extract --encoder "$encoder"
wsimil train --encoder "$encoder" --cia random
wsimil evaluate --perturb
