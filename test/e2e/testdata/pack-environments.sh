#!/usr/bin/env bash
# Packs a conda environment and a venv into the folder $1, with the real tools, for
# HEDDLE_TEST_ENVIRONMENTS. It needs micromamba, python3 and their registries.
set -euo pipefail

out=$(realpath -m "$1")
[ -f "$out/conda.tar.gz" ] && exit
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$out"
cd "$work"

python3 -m venv tools
tools/bin/pip install --quiet conda-pack venv-pack 'setuptools<80'
python3 -m venv venv
tools/bin/venv-pack --quiet --force --prefix venv --output "$out/venv.tar.gz"

micromamba create --yes --quiet --prefix "$work/conda" --channel conda-forge python=3.12 pip
mkdir -p conda/etc/conda/activate.d
echo 'export FROM_SCRIPT="$CONDA_PREFIX/share"' >conda/etc/conda/activate.d/test.sh
echo '{"env_vars": {"FROM_STATE": "set"}}' >conda/conda-meta/state
tools/bin/conda-pack --quiet --compress-level 1 --prefix conda --output "$out/conda.tar.gz"
