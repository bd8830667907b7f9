"""The station's database: queries, schema, damage detection, snapshots and recovery."""
