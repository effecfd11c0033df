"""A lab on a cluster that you already have. gpulab shows its plan and asks before each change.

Set the two variables below, or copy this file and write the values in.
"""

import os

lab = [
    (
        "@local",
        {
            "target": "existing",
            "kubeconfig": os.environ.get("GPULAB_KUBECONFIG"),
            "context": os.environ.get("GPULAB_CONTEXT"),
            # The node labels that mean block and rack there.
            "levels": {"block": "gpulab.dev/block", "rack": "gpulab.dev/rack"},
            "components": ["kueue"],
        },
    )
]
