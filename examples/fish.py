"""Generate 5,000 synthetic fish measurements as CSV.

Usage: python fish.py > fish.csv
"""

import csv
import random
import sys

# For each species: its prior, then (mean, standard deviation) of its lightness and of its width in cm.
SPECIES = {"salmon": (2 / 3, (4.0, 1.3), (16.5, 1.2)), "sea_bass": (1 / 3, (6.3, 1.6), (18.5, 1.5))}

rng = random.Random(0)
writer = csv.writer(sys.stdout, lineterminator="\n")
writer.writerow(["lightness", "width", "label"])
priors = [prior for prior, _, _ in SPECIES.values()]
for species in rng.choices(list(SPECIES), priors, k=5000):
    _, lightness, width = SPECIES[species]
    writer.writerow([round(rng.gauss(*lightness), 2), round(rng.gauss(*width), 2), species])
