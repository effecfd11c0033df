"""Turns the variable `RUNAI_GPU_MEMORY_LIMIT` into the annotation that Run:ai v3.0 reads.

`migrate_text` is the core: text in, text out. `migrate` runs it over files, folders or a stream.
"""

from gpulab.fractions.migrate.batch import BatchReport, migrate
from gpulab.fractions.migrate.findings import Level
from gpulab.fractions.migrate.rewrite import migrate_text
from gpulab.fractions.migrate.rules import Form

__all__ = ["BatchReport", "Form", "Level", "migrate", "migrate_text"]
