"""A lab on real GPUs: kubeadm over SSH, then the GPU Operator. Copy this file and list your hosts.

gpulab doctor -i my-nodes.py    # reads each host, and changes nothing
gpulab up -i my-nodes.py
"""

lab = [
    (
        "@local",
        {
            "target": "gpu_nodes",
            "lab": "gpus",
            "components": ["gpu-operator", "kueue", "kai", "volcano", "lws", "grove"],
            # Who installs the driver: "operator", or "host" where the hosts have their own.
            # "driver": "operator",
            # "older" for the stack from before Run:ai v3.0, as the start of an upgrade.
            "stack": "current",
        },
    )
]

# The first is the control plane. All of them take workloads.
nodes = (
    [
        # ("gpu-1.example.com", {"block": "block-1", "rack": "rack-1"}),
        # ("gpu-2.example.com", {"block": "block-1", "rack": "rack-2"}),
    ],
    {"ssh_user": "ubuntu", "ssh_strict_host_key_checking": "yes"},
)
