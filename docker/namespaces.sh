#!/bin/sh
# Gives the Temporal at TEMPORAL_ADDRESS each namespace named, with moorage's search attributes.
# Safe to repeat.
set -eu

# A server that has just started, or just made a namespace, refuses for a few seconds.
patiently() {
    tries=0
    until "$@"; do
        tries=$((tries + 1))
        [ "$tries" -lt 60 ] || return 1
        sleep 1
    done
}

make_namespace() {
    temporal operator namespace describe --namespace "$1" >/dev/null 2>&1 ||
        temporal operator namespace create --namespace "$1" --retention 720h
}

for namespace in "$@"; do
    patiently make_namespace "$namespace"
    patiently temporal operator search-attribute create --namespace "$namespace" \
        --name MoorageStack --type Keyword \
        --name MoorageKind --type Keyword \
        --name MoorageState --type Keyword
done
