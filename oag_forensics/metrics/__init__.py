"""Operational metrics. Each table is defined once, in `sql/tables.sql`."""
