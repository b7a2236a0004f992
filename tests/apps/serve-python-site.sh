#!/usr/bin/env bash
# Usage: serve-python-site.sh DIRECTORY VERSION PORT PYTHON_ARGUMENT...   (VERSION: a file in DIRECTORY/locks, without .txt)
# Seeds a copy of DIRECTORY/site with its seed.py, then runs Python there with the PYTHON_ARGUMENTs.
# Runs in the foreground; SIGTERM or SIGINT stops it and deletes its state.
set -euo pipefail
here=$(cd "$1" && pwd)
version=${2:-} port=${3:-}
lock=$here/locks/$version.txt
if [[ ! -f $lock || ! $port =~ ^[0-9]+$ ]]; then
  echo "usage: serve.sh VERSION PORT; versions:" $(ls "$here/locks" | sed 's/\.txt$//') >&2
  exit 2
fi
cache=${E2E_APPS_CACHE:-$HOME/.cache/e2e-apps}
mkdir -p "$cache"
cache=$(cd "$cache" && pwd)
venv=$cache/$(basename "$here")-$version
python=$venv/bin/python

exec 9>"$venv.lock"
flock 9
if ! cmp -s "$lock" "$venv/installed.txt"; then
  rm -rf "$venv"
  python3 -m venv "$venv"
  "$python" -m pip install -q --no-compile --disable-pip-version-check --no-deps -r "$lock" >&2
  cp "$lock" "$venv/installed.txt"
fi
# Migrating is slow, so the seeded site is built once and copied on each start.
seeded=$venv/seeded-$(cd "$here/site" && find . -name "*.py" | sort | xargs cat | cksum | cut -d' ' -f1)
if [[ ! -d $seeded ]]; then
  rm -rf "$seeded.part"
  cp -r "$here/site" "$seeded.part"
  (cd "$seeded.part" && SITE_STATE=$PWD "$python" seed.py >&2)
  mv "$seeded.part" "$seeded"
fi
exec 9>&-

state=$(mktemp -d)
server=
stop() {
  if [[ -n $server ]]; then kill "$server" 2>/dev/null || true; wait "$server" || true; fi
  rm -rf "$state"
}
trap stop EXIT
trap 'exit 0' TERM INT
cp -r "$seeded/." "$state"
cd "$state"
# A script that seeds the running site again, for the config's `reset`.
if [[ -n ${RESET_SCRIPT:-} ]]; then printf 'cp %q/*.sqlite3 %q\n' "$seeded" "$state" >"$RESET_SCRIPT"; fi
SITE_STATE=$state "$python" "${@:4}" &
server=$!
wait "$server"
