#!/usr/bin/env bash
# Usage: install-npm-package.sh APP PACKAGE VERSION
# Installs PACKAGE@VERSION under $E2E_APPS_CACHE unless it is there, and prints the package's directory.
set -euo pipefail
prefix=${E2E_APPS_CACHE:-$HOME/.cache/e2e-apps}/$1-$3
if [[ ! -f $prefix/package-lock.json ]]; then
  mkdir -p "$prefix"
  npm install --prefix "$prefix" --ignore-scripts --no-audit --no-fund --silent "$2@$3" >&2
fi
echo "$prefix/node_modules/$2"
