"""Convert a text to a CSV table that has no input columns, and one label for each character.

Usage: python characters.py TEXT_FILE > TABLE.csv
"""

import csv
import sys
from pathlib import Path

writer = csv.writer(sys.stdout, lineterminator="\n")
writer.writerow(["label"])
writer.writerows([ascii(character)] for character in Path(sys.argv[1]).read_text(encoding="utf-8"))
