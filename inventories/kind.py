"""A lab on kind: 1 control plane and 8 workers in Docker, each with 8 fake GPUs.

For a classroom or a closed network, copy this file and add the settings that you need:

    "node_image": "kindest/node:v1.34.3",
    "image_mirror": "https://mirror.example.com",
    "chart_source": "oci://mirror.example.com/charts",    # or a Helm repository, or a folder
    "kind_patches": {"networking": {"apiServerPort": 6443}},
"""

lab = [
    (
        "@local",
        {
            "target": "kind",
            "components": ["kueue", "kai", "volcano", "lws", "grove"],
        },
    )
]
