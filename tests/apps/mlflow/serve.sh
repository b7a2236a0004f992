#!/usr/bin/env bash
# Usage: serve.sh VERSION PORT
export MLFLOW_DISABLE_TELEMETRY=true DO_NOT_TRACK=true
exec "$(dirname "$0")/../serve-python-site.sh" "$(dirname "$0")" "$1" "$2" server.py "$2"
