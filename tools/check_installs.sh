#!/usr/bin/env bash
# Runs the demo from each way of installing the last commit, in a clean environment outside the checkout.
# It needs python3.14, uv, micromamba and a C compiler, and takes about a quarter of an hour.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
git clone --quiet "$repository" clone
uv build --quiet --wheel --out-dir dist clone

demo() {
  NEUROSEM_CACHE=$scratch/out/cache env/bin/neurosem demo out >/dev/null
  test -s out/figures/category.png
  echo "The demo ran: $1"
  rm -rf env out
}

for source in dist/*.whl "git+file://$repository"; do
  python3.14 -m venv env && env/bin/pip install --quiet "$source"
  demo "pip install $source"
  uv venv --quiet --python 3.14 env && uv pip install --quiet --python env "$source"
  demo "uv pip install $source"
done

(cd clone && micromamba create --quiet --yes --prefix "$scratch/env" --file environment.yml >/dev/null)
env/bin/python -c "import gensim"
demo environment.yml
