#!/usr/bin/env bash
# Usage: PROJECT_DIRECTORY=DIRECTORY serve.sh VERSION PORT   (DIRECTORY: the maintainers' suite, which has the notebook)
# Each page gets its own kernel, so there is nothing to reset.
export MARIMO_SKIP_UPDATE_CHECK=1
unset RESET_SCRIPT
# In some Python 3.11 releases, a garbage collection while two kernel threads parse code crashes one of them.
exec "$(dirname "$0")/../serve-python-site.sh" "$(dirname "$0")" "$1" "$2" \
  -c 'import gc; gc.disable(); from marimo._cli.cli import main; main()' -q run "$PROJECT_DIRECTORY/e2e-tests/py/components.py" --headless --host 127.0.0.1 --port "$2"
