#!/usr/bin/env bash
# Usage: serve.sh VERSION PORT   (VERSION: a release of @actual-app/web)
# Serves Actual Budget on http://127.0.0.1:PORT/. Its data stays in the browser, so there is nothing to reset.
set -euo pipefail
package_directory=$("$(dirname "$0")/../install-npm-package.sh" actual @actual-app/web "$1")
exec node "$(dirname "$0")/server.mjs" "$package_directory/build" "$2"
