#!/bin/sh
# Makes Temporal's two databases, or brings them up to date. Safe to repeat.
set -eu

migrate() {
    sql="temporal-sql-tool --plugin postgres12 --ep 127.0.0.1 -p 5432 -u temporal --db $1"
    $sql create
    $sql setup-schema -v 0.0
    $sql update-schema -d "/etc/temporal/schema/postgresql/v12/$2/versioned"
}

migrate temporal temporal
migrate temporal_visibility visibility
