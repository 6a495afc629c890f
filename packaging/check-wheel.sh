#!/usr/bin/env bash
# check-wheel.sh WHEEL TOOLCHAIN MODEL
# Tries the wheel in a fresh virtual environment while the checkout and its environment are out of sight, and then pip's
# own build from git in an environment made from environment.yml.
# It needs git and user namespaces.
set -euo pipefail
toolchain=$(realpath "$2") model=$3
checkout=$(realpath "$(dirname "$0")/..")
outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT
cp "$1" "$checkout/examples/ask.py" "$outside"
cd "$outside"
conda=$(command -v micromamba || command -v mamba || command -v conda)
"$conda" create --yes --quiet --prefix "$outside/python" --override-channels --channel conda-forge python=3.13

ask() { # PREFIX
  "$1/bin/plimsoll" run "$model" --memory 512MiB --temperature 0 "What is the capital of France?" </dev/null | grep Paris
  "$1/bin/python" ask.py | grep Paris
}

check_unseen() {
  mount -t tmpfs none "$toolchain"
  mount -t tmpfs none "$checkout"
  python/bin/python -m venv venv
  venv/bin/pip install --quiet ./*.whl
  HF_HUB_CACHE="$outside/for-the-script" venv/bin/python ask.py | grep Paris
  HF_HUB_CACHE="$outside/for-the-command" ask venv
}

export toolchain model checkout outside
export -f ask check_unseen
env -u LD_LIBRARY_PATH PATH=/usr/local/bin:/usr/bin:/bin unshare --map-root-user --mount bash -euo pipefail -c check_unseen

"$conda" env create --yes --quiet --prefix "$outside/tools" --file "$checkout/environment.yml"
PATH=/usr/local/bin:/usr/bin:/bin "$conda" run --prefix "$outside/tools" pip install --quiet "git+file://$checkout"
ask tools
echo "The wheel and the build from git both work."
