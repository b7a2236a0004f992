#!/usr/bin/env bash
# Usage: serve.sh VERSION PORT   (VERSION: a release of tiddlywiki)
# Serves a French wiki on http://127.0.0.1:PORT/. The wiki has no filesystem plugin, so its edits stay in memory.
set -euo pipefail
app_directory=$(cd "$(dirname "$0")" && pwd)
package_directory=$("$app_directory/../install-npm-package.sh" tiddlywiki tiddlywiki "$1")
if [[ -n ${RESET_SCRIPT:-} ]]; then printf 'node %q http://127.0.0.1:%s\n' "$app_directory/reset.mjs" "$2" >"$RESET_SCRIPT"; fi
if [[ -f $package_directory/core/modules/commands/server.js ]]; then arguments=(--server "$2"); else arguments=(--listen "port=$2"); fi
exec node "$package_directory/tiddlywiki.js" "$app_directory/wiki" "${arguments[@]}"
