"""Writing YAML that gpulab and kubectl both read back as it was."""

import re

import yaml

from gpulab.documents import Obj

# PyYAML leaves these bare, and Kubernetes reads them as numbers or truth values: 1e3, 0o17, y.
AMBIGUOUS = re.compile(r"[-+]?\.?\d[\d_.]*[eE][-+]?\d+|[-+]?0[oOxXbB]?[\da-fA-F_]+|[yYnN]")


class _QuotingDumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = "'" if AMBIGUOUS.fullmatch(data) else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_QuotingDumper.add_representer(str, _QuotingDumper.represent_str)


def yaml_text(body: Obj) -> str:
    return yaml.dump(body, Dumper=_QuotingDumper, sort_keys=False)
