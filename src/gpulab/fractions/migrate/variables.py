"""The variables that Run:ai v3.0 ignores."""

import re

VARIABLE = "RUNAI_GPU_MEMORY_LIMIT"
#: The migration guide gives this one no new form, so it is only ever reported.
PORTION_VARIABLE = "RUNAI_GPU_PORTION_LIMIT"

# Not as part of a longer name. A small letter may come first, as in "\nRUNAI_..." or -eRUNAI_...
MENTION = re.compile(r"RUNAI_GPU_(?<![A-Z0-9_]RUNAI_GPU_)(?:MEMORY|PORTION)_LIMIT(?![A-Za-z0-9_])")
