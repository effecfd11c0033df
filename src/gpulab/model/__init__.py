"""Plain data that every layer shares: shapes, pins, results and errors."""
