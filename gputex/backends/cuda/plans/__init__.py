"""Launch planning: pure functions of shapes and a card's limits, so it is tested with no card."""
