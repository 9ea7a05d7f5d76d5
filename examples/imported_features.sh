#!/bin/sh
# Trains on features from CLAM, TRIDENT or STAMP, with no slides. Run this in a folder that holds labels.csv:
#
#     sh imported_features.sh FOLDER NAME [options of wsimil train]
#
# FOLDER is the tool's output, and NAME is what to call the features. Of several sets in FOLDER, NAME picks one.
set -eu
folder=${1:?name the folder of features} encoder=${2:?name the encoder that made them}
shift 2

wsimil import "$folder" --encoder "$encoder"
wsimil train --encoder "$encoder" --cia random "$@"
wsimil evaluate --perturb
