"""Named columns -> the terms of a model: numbers, categories and their products."""
