#!/usr/bin/env bash
# Usage: serve.sh VERSION PORT   (VERSION: a release of node-red)
# Serves the editor on http://127.0.0.1:PORT/. Each test deploys its own flows first, so a reset restores only the grid size.
set -euo pipefail
package_directory=$("$(dirname "$0")/../install-npm-package.sh" node-red node-red "$1")
user_directory=$package_directory/../../user-$2
rm -rf "$user_directory"
mkdir "$user_directory"
if [[ -n ${RESET_SCRIPT:-} ]]; then
  echo "curl -sf -H 'content-type: application/json' -d '{\"editor\":{\"view\":{\"view-grid-size\":20}}}' http://127.0.0.1:$2/settings/user" >"$RESET_SCRIPT"
fi
exec node "$package_directory/red.js" --settings "$(cd "$(dirname "$0")" && pwd)/settings.cjs" --userDir "$user_directory" --port "$2"
