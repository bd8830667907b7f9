#!/bin/sh
# Teach a new skill, and export it to TFLite and ONNX: examples/train_and_export.sh OUTPUT_DIRECTORY [TRAIN_OPTION...]
# It needs: pip install ".[all]"
set -eu
output=$1
shift
mkdir -p "$output"
poseclock train "$(dirname "$0")/../docs/examples/dragon_flag.toml" -o "$output/gym.poseclock" "$@"
poseclock export "$output/gym.poseclock" -o "$output/export"
