"""Models: the schema of a model file, the presets, and the planner that compiles both into a plan for the actors."""
