"""Convert inputs to codes, in three stages: `Extractor` (stateless), `Tracker` (ordered), and each shard's `Coder`."""
