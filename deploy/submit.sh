#!/usr/bin/env bash
# Submit a run to a Ray cluster whose nodes have postprob. The model and the plug-in in job/ go with it.
# Usage: RAY_API_SERVER_ADDRESS=http://HEAD:8265 RAY_AUTH_MODE=token RAY_AUTH_TOKEN=... deploy/submit.sh DATA RUN [OPTION...]
# DATA and RUN are on object storage, or absolute paths that every node shares.
set -euo pipefail
[[ $# -ge 2 ]] || { sed -n '2,4s/^# //p' "$0" >&2; exit 2; }

ray job submit --working-dir "$(dirname "$0")/job" -- \
  postprob run "$1" --out "$2" --resume --model model.toml --plugin plugin.py --engine ray --json "${@:3}"
