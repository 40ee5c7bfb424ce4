"""Types that every other package shares: columns, events, changes, options and errors."""
