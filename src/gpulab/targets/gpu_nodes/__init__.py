"""The `gpu_nodes` target: kubeadm over SSH, on hosts with real GPUs."""
