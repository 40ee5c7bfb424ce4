"""The count stores, which compute evidence from codes and values, and learn from each label."""
