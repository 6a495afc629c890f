#!/usr/bin/env bash
# check-install.sh ARCHIVE TOOLCHAIN MODEL
# Tries the archive, and an install from a fresh clone, while the checkout and its environment are out of sight.
# It needs git, user namespaces, and the system's own cmake and C++ compiler.
set -euo pipefail
archive=$(realpath "$1") toolchain=$(realpath "$2") model=$3
checkout=$(realpath "$(dirname "$0")/..")
clone=$checkout/build-clone
outside=$(mktemp -d --tmpdir "plimsoll é XXXXXX")
trap 'rm -rf "$outside" "$clone"' EXIT

mkdir "$outside/archive"
tar -C "$outside/archive" --strip-components=1 -xf "$archive"

rm -rf "$clone"
git clone --quiet "file://$checkout" "$clone"
make -C "$clone" TOOLCHAIN="$toolchain"
cmake --install "$clone/build" --prefix "$outside/installed" >/dev/null

check_libraries() { # PROGRAM PREFIX
  if ldd "$1" | grep '=>' | grep -vF "=> $2/" | grep -vE '^\s*lib(c|dl|m|pthread|resolv|rt)\.so'; then
    echo "$1 needs the libraries above, which are neither installed nor the C library" >&2
    return 1
  fi
}

check_search_path() { # PROGRAM
  local entries
  entries=$(readelf -d "$1") # a failure here must not read as "none found"
  if [[ $entries =~ \(R(UN)?PATH\)[^$'\n']*(\[|:)(/[^]:]*) ]]; then
    echo "$1 looks for libraries in ${BASH_REMATCH[3]}, so it cannot be moved" >&2
    return 1
  fi
}

check_prefix() {
  check_libraries "$1/bin/plimsoll" "$1"
  check_search_path "$1/bin/plimsoll"
  "$1/bin/plimsoll" run "$model" --memory 512MiB --temperature 0 --json "What is the capital of France?" >reply.json
  grep -o 'Paris' reply.json
  figure() { sed -nE "s/.*\"$1\": ?([0-9]+).*/\1/p" reply.json; }
  echo "peak $(figure peak_bytes) of $(figure planned_bytes) planned"
  test "$(figure peak_bytes)" -le "$(figure planned_bytes)"

  cmake -S "$1/share/doc/plimsoll/examples" -B "$1 examples" -DCMAKE_PREFIX_PATH="$1" >/dev/null
  cmake --build "$1 examples" >/dev/null
  check_libraries "$1 examples/generate" "$1"
  files=$("$1/bin/plimsoll" pull "$model")
  "$1 examples/plan" "$files" 512MiB | grep 'in all'
  "$1 examples/generate" "$model" 512MiB "What is the capital of France?" | grep Paris
  "$1 examples/fork" "$files" "The capital of France is" | grep Paris
}

check_unseen() {
  mount -t tmpfs none "$toolchain"
  mount -t tmpfs none "$checkout"
  check_prefix "$outside/archive"
  check_prefix "$outside/installed"
}

# The model is downloaded afresh, and with no help in finding certificates.
cd "$outside"
export archive toolchain model checkout outside
export -f check_libraries check_search_path check_prefix check_unseen
env -u CURL_CA_BUNDLE -u SSL_CERT_FILE -u SSL_CERT_DIR -u LD_LIBRARY_PATH HF_HUB_CACHE="$outside/models" \
  PATH=/usr/local/bin:/usr/bin:/bin unshare --map-root-user --mount bash -euo pipefail -c check_unseen
echo "The archive and the install both work by themselves."
