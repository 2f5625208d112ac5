"""The base learners. Each is fitted on the replay buffer, and writes meta-features of a row."""
