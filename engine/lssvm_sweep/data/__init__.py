"""Where samples come from: generated classes, a user's sampler, and real data."""
