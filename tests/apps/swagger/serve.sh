#!/usr/bin/env bash
# Usage: serve.sh VERSION PORT   (VERSION: a release of swagger-ui-dist)
# Serves Swagger UI, and the small API that it describes, on http://127.0.0.1:PORT/.
set -euo pipefail
package_directory=$("$(dirname "$0")/../install-npm-package.sh" swagger swagger-ui-dist "$1")
exec node "$(dirname "$0")/server.mjs" "$package_directory" "$2"
