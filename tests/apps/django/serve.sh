#!/usr/bin/env bash
# Usage: serve.sh VERSION PORT
# Serves http://127.0.0.1:PORT/admin/ (admin / demo-pass), freshly seeded.
export DJANGO_SETTINGS_MODULE=settings
exec "$(dirname "$0")/../serve-python-site.sh" "$(dirname "$0")" "$1" "$2" -m django runserver --noreload "127.0.0.1:$2"
