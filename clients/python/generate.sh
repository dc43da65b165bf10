#!/bin/sh
# Writes the Python messages of the API to DIR/postern/v1. Needs grpcio-tools.
# Usage: generate.sh [DIR]
set -eu
here=$(dirname "$0")
out=${1:-$here/src}
python3 -m grpc_tools.protoc --proto_path="$here/../../proto" --python_out="$out" --pyi_out="$out" \
  postern/v1/tool.proto postern/v1/approval.proto postern/v1/contract.proto
