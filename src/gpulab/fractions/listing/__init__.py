"""Lists every manifest that asks for a GPU fraction, and what it needs for Run:ai v3.0."""

from gpulab.fractions.listing.files import Listing, list_fractions
from gpulab.fractions.listing.rows import FractionRow, Need

__all__ = ["FractionRow", "Listing", "Need", "list_fractions"]
