#!/usr/bin/env bash
# Runs a task of the embedded cluster in the network namespace of a test cluster's
# node, as if node 127.0.0.N were that cluster's Nth.
# Usage: in_namespace.sh NET COMMAND
set -eu
node=${CONTAINER_IP##*.}
for name in MASTER_ADDR PET_MASTER_ADDR PET_RDZV_ENDPOINT PET_LOCAL_ADDR JAX_COORDINATOR_ADDRESS TF_CONFIG; do
	[ ! -v $name ] || export "$name=${!name//127.0.0./198.18.$1.1}"
done
export GLOO_SOCKET_IFNAME=eth0
exec ip netns exec "rig$1-nm$node" bash -c "$2"
