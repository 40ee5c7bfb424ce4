"""Generate every final board of tic-tac-toe as CSV, in shuffled order. The label says whether x won.

Usage: python tic_tac_toe.py > tic_tac_toe.csv
"""

import csv
import random
import sys
from functools import cache

CELLS = "nw", "n", "ne", "w", "centre", "e", "sw", "s", "se"
LINES = (0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)
BLANK = "b"


def has_line(board: str, player: str) -> bool:
    return any(all(board[cell] == player for cell in line) for line in LINES)


@cache
def find_final_boards(board: str = BLANK * 9, player: str = "x", opponent: str = "o") -> set[str]:
    """Return every final board that is reachable from `board` when `player` moves next."""
    if has_line(board, opponent) or BLANK not in board:
        return {board}
    next_boards = (board[:cell] + player + board[cell + 1 :] for cell, mark in enumerate(board) if mark == BLANK)
    return {final for next_board in next_boards for final in find_final_boards(next_board, opponent, player)}


if __name__ == "__main__":
    boards = sorted(find_final_boards())
    random.Random(0).shuffle(boards)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow([*CELLS, "label"])
    writer.writerows([*board, "won" if has_line(board, "x") else "not_won"] for board in boards)
