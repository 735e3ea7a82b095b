#!/usr/bin/env bash
# Usage: dist.sh FOLDER VERSION OS/ARCH...
# Writes an archive for each platform, and their checksums, to FOLDER.
set -euo pipefail
mkdir -p "$1"
out=$(realpath "$1") version=$2
shift 2
cd "$(dirname "$0")/.."

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
archives=()
for platform; do
	name=heddle-$version-${platform/\//-}
	mkdir -p "$stage/$name/configs"
	CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} "${GO:-go}" build -trimpath -o "$stage/$name/heddle" \
		-ldflags "-s -w -X $("${GO:-go}" list -m)/internal/base/version.stamp=$version" ./cmd/heddle
	cp configs/*.yaml configs/*.xml "$stage/$name/configs"
	cp -R README.md CHANGELOG.md docs examples "$stage/$name"
	[[ $platform != linux/* ]] || cp packaging/heddle.service "$stage/$name"
	tar --create --gzip --file "$out/$name.tar.gz" --directory "$stage" \
		--sort=name --owner=0 --group=0 --numeric-owner --mode=go-w,a+rX --exclude=__pycache__ "$name"
	archives+=("$name.tar.gz")
done
cd "$out"
sha256sum "${archives[@]}" | tee SHA256SUMS
