#!/usr/bin/env bash
# Usage: PROJECT_DIRECTORY=DIRECTORY serve.sh VERSION PORT   (DIRECTORY: the maintainers' suite, which has the demos)
# Each page gets its own session, so there is nothing to reset.
export GRADIO_ANALYTICS_ENABLED=False GRADIO_SSR_MODE=False HF_HUB_OFFLINE=1 HF_HUB_DISABLE_TELEMETRY=1
unset RESET_SCRIPT
exec "$(dirname "$0")/../serve-python-site.sh" "$(dirname "$0")" "$1" "$2" server.py "$PROJECT_DIRECTORY/demo" "$2"
