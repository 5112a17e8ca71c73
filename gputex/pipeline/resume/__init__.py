"""What lets a stopped run go on, and an old table be brought up to date."""
